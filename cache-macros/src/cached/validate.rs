//! The mistakes that show without knowing any types.

use proc_macro2::{Ident, Span};
use syn::spanned::Spanned;
use syn::{Error, Lit, Result};

use super::key::{dropped_type, is_keyed};
use super::options::{Options, items};
use super::signature;
use crate::arguments::{Given, literal};
use crate::function::Function;
use crate::rewrite::mentions;

pub(super) fn validate(options: &Options, function: &Function) -> Result<()> {
    if options.ttl.is_none() {
        return Err(Error::new(
            Span::call_site(),
            "say how long a value is fresh, like `#[cached(ttl = \"5m\")]`",
        ));
    }
    combinations(options)?;
    names(options, function)?;
    signature::validate(options, function)
}

/// Refuses the argument, if it is given and `wrong` holds.
fn refuse<T>(argument: &Option<Given<T>>, wrong: bool, message: &str) -> Result<()> {
    argument
        .as_ref()
        .filter(|_| wrong)
        .map_or(Ok(()), |argument| Err(Error::new(argument.span, message)))
}

fn combinations(options: &Options) -> Result<()> {
    let no_fallback = options.fallback.is_none();
    let needs_fallback =
        |name| format!("`{name}` sheds calls, so it needs their result: add `fallback = |why| ..`");
    refuse(&options.load_timeout, no_fallback, &needs_fallback("load_timeout"))?;
    refuse(&options.breaker, no_fallback, &needs_fallback("breaker"))?;
    refuse(&options.error_ttl, no_fallback, &needs_fallback("error_ttl"))?;
    refuse(&options.on_outage, no_fallback, &needs_fallback("on_outage"))?;
    refuse(
        &options.max_wait,
        options.guard() == "none" && no_fallback && options.stale.is_none(),
        "`max_wait` has no effect here: under `guard = \"none\"` a call only waits in a queue, and leaves it only for `stale` or `fallback`",
    )?;
    refuse(
        &options.null_if,
        options.batch.is_some(),
        "`null_if` has no effect on a batch: leave absent ids out of the result",
    )?;
    refuse(
        &options.null_if,
        options.null_as.is_none(),
        "`null_if` needs a way to make the error again: add `null_as = || ..`",
    )?;
    refuse(
        &options.null_as,
        options.null_if.is_none(),
        "`null_as` needs a way to recognise the error: add `null_if = |error| ..`",
    )?;
    refuse(
        &options.batch_key,
        options.batch.is_none(),
        "`batch_key` has no effect without `batch = ..`",
    )?;
    refuse(
        &options.bloom_key,
        options.bloom.is_none(),
        "`bloom_key` has no effect without `bloom = ..`",
    )?;
    refuse(
        &options.tags,
        items(&options.tags).is_empty(),
        "name at least one tag, like `tags(\"user:{id}\")`",
    )?;
    refuse(
        &options.skip,
        items(&options.skip).is_empty(),
        "name the arguments to leave out, like `skip(pool)`",
    )?;
    refuse(
        &options.secret,
        items(&options.secret).is_empty(),
        "name the arguments to digest, like `secret(token)`",
    )
}

fn names(options: &Options, function: &Function) -> Result<()> {
    for name in options.skipped() {
        if name == "self" && function.receiver.is_some() {
            continue;
        }
        let generics = function.item.sig.generics.type_params();
        let ty = &function.parameter(name)?.ty;
        let is_generic = generics.into_iter().any(|param| mentions(ty, &param.ident.to_string()));
        if options.key.is_some() && (!is_generic || is_keyed(name, options)) {
            return Err(Error::new(
                name.span(),
                format!("`skip({name})` has no effect, since `key(..)` replaces the arguments"),
            ));
        }
    }
    if let Some((ident, user)) = dropped_type(options, function) {
        return Err(Error::new(
            user.ty.span(),
            format!(
                "`key(..)` leaves this out, so every `{ident}` would share one entry: add `std::any::type_name::<{ident}>()` to it, or `skip(..)` the argument if the result does not depend on its type"
            ),
        ));
    }
    if let Some(Given { span, value }) = &options.name
        && let Some(name) = function.bindings().find(|name| value.contains(&format!("{{{name}}}")))
    {
        return Err(Error::new(
            *span,
            format!(
                "a name is not a format string: remove `{{{name}}}`, which the key gets anyway"
            ),
        ));
    }
    for part in items(&options.key) {
        let Some(Lit::Str(text)) = literal(part) else { continue };
        let is_meant = |name: &Ident| *name == text.value() || mentions(text, &name.to_string());
        if let Some(name) = function.bindings().find(|name| is_meant(name)) {
            return Err(Error::new(
                text.span(),
                format!("a string is the same key for every call: write `key({name})`"),
            ));
        }
    }
    for name in options.secrets() {
        function.parameter(name)?;
        if options.skipped().any(|skipped| skipped == name) {
            return Err(Error::new(
                name.span(),
                format!("`{name}` is skipped, so it is not in the key to be kept secret"),
            ));
        }
        if let Some(tag) = items(&options.tags).iter().find(|tag| mentions(tag, &name.to_string()))
        {
            return Err(Error::new(
                tag.span(),
                format!("this tag would show the secret `{name}` in a key"),
            ));
        }
    }
    if let Some(name) = options.batch() {
        if !function.parameter(name)?.is_named(name) {
            return Err(Error::new(
                name.span(),
                format!("`{name}` must be an argument of its own, not part of a pattern"),
            ));
        }
        if !is_keyed(name, options) {
            return Err(Error::new(
                name.span(),
                format!("`{name}` must be in the key, or every id would share one entry"),
            ));
        }
    }
    Ok(())
}
