//! The code that names a call's entry: its key, its type parameters, its tags and its Bloom id.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Result};

use super::options::{Options, items};
use crate::function::{Function, Parameter};
use crate::paths::{at, generated};
use crate::rewrite::mentions;
use crate::tag;

pub(super) fn is_keyed(name: &Ident, options: &Options) -> bool {
    match &options.key {
        Some(key) => {
            key.value.iter().any(|part| mentions(part, &name.to_string()))
                || options.secrets().any(|secret| secret == name)
        }
        None => options.skipped().all(|skipped| skipped != name),
    }
}

/// The expressions that make up the key, after the scope.
fn parts(options: &Options, function: &Function) -> Vec<TokenStream> {
    let Some(key) = &options.key else {
        return function
            .bindings()
            .filter(|name| is_keyed(name, options))
            .map(Ident::to_token_stream)
            .collect();
    };
    let unmentioned = options
        .secrets()
        .filter(|secret| !key.value.iter().any(|part| mentions(part, &secret.to_string())));
    key.value
        .iter()
        .map(ToTokens::to_token_stream)
        .chain(unmentioned.map(Ident::to_token_stream))
        .collect()
}

fn is_secret(part: &TokenStream, options: &Options) -> bool {
    options.secrets().any(|secret| mentions(part, &secret.to_string()))
}

/// A bit for each part that is a digest. The lowest is the last part's.
pub(super) fn secrets(options: &Options, function: &Function) -> u64 {
    let parts = parts(options, function);
    parts.iter().fold(0, |bits, part| bits << 1 | u64::from(is_secret(part, options)))
}

/// An argument that `key(..)` leaves out, and the type parameter that would go with it unasked.
pub(super) fn dropped_type<'a>(
    options: &Options,
    function: &'a Function,
) -> Option<(&'a Ident, &'a Parameter)> {
    let skipped = |name: &Ident| options.skipped().any(|skipped| skipped == name);
    function.item.sig.generics.type_params().map(|param| &param.ident).find_map(|ident| {
        let name = ident.to_string();
        let named = items(&options.key).iter().any(|part| mentions(part, &name));
        let mut users = function.parameters.iter().filter(|user| mentions(&user.ty, &name));
        let unasked = users.find(|user| !user.bindings.iter().any(skipped))?;
        (options.key.is_some() && !named && !counts(ident, options, function))
            .then_some((ident, unasked))
    })
}

/// Statements that write the key to `__key`.
pub(super) fn write(options: &Options, function: &Function) -> TokenStream {
    let receiver =
        function.receiver.as_ref().filter(|_| options.skipped().all(|name| name != "self"));
    let scope = receiver.map(|(this, _)| {
        let span = at(this.span());
        let public = function.runtime.public(span);
        quote_spanned!(span=> __key.scope(&<Self as #public::CacheScope>::scope(&#this));)
    });
    let constants = function.item.sig.generics.const_params().map(|constant| &constant.ident);
    let parts = parts(options, function).into_iter().map(|part| {
        let span = at(part.span());
        match is_secret(&part, options) {
            true => quote_spanned!(span=> __key.secret(&(#part));),
            false => quote_spanned!(span=> __key.arg(&(#part));),
        }
    });
    generated!(#scope #(__key.arg(&#constants);)* #(#parts)*)
}

fn has_keyed_binding(parameter: &Parameter, options: &Options) -> bool {
    parameter.bindings.iter().any(|name| is_keyed(name, options))
}

/// A type parameter is in the key unless only unkeyed arguments use it.
fn counts(ident: &Ident, options: &Options, function: &Function) -> bool {
    let name = ident.to_string();
    let mut users = function.parameters.iter().filter(|user| mentions(&user.ty, &name)).peekable();
    mentions(&function.output, &name)
        || users.peek().is_none()
        || users.any(|user| has_keyed_binding(user, options))
}

/// The names of the function's own type parameters that count.
pub(super) fn type_args(options: &Options, function: &Function) -> Vec<TokenStream> {
    let named = function.item.sig.generics.type_params().map(|param| &param.ident);
    let named = named.filter(|ident| counts(ident, options, function));
    let anonymous = function.parameters.iter().filter(|parameter| {
        mentions(&parameter.ty, "impl") && has_keyed_binding(parameter, options)
    });
    let anonymous = anonymous.flat_map(|parameter| &parameter.bindings);
    named
        .map(|ident| generated!(::core::any::type_name::<#ident>()))
        .chain(anonymous.map(|name| generated!(::core::any::type_name_of_val(&#name))))
        .collect()
}

/// Statements that give `__details` the tags and the Bloom id.
pub(super) fn details(options: &Options, function: &Function) -> Result<TokenStream> {
    let tags = items(&options.tags).iter().map(tag::display).collect::<Result<Vec<_>>>()?;
    let id =
        options.bloom.as_ref().map(|bloom| bloom_id(options, function, bloom.span)).transpose()?;
    let id = id.map(|id| quote_spanned!(at(id.span())=> __details.bloom(&(#id));));
    Ok(generated!(#(__details.tag(#tags);)* #id))
}

fn bloom_id(options: &Options, function: &Function, span: Span) -> Result<TokenStream> {
    match (&options.bloom_key, options.batch(), &parts(options, function)[..]) {
        (Some(id), _, _) => Ok(id.value.to_token_stream()),
        (None, Some(id), _) if options.key.is_none() => Ok(id.to_token_stream()),
        (None, _, [id]) => Ok(id.clone()),
        _ => Err(Error::new(span, "say which id to ask the filter about: add `bloom_key = ..`")),
    }
}
