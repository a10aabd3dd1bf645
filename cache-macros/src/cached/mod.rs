//! `#[cached]`. A function becomes, in outline:
//!
//! ```text
//! static SITE: Site = Site::new(policy);
//! let mut call = Single::new(..);           // or Batch
//! call.begin(request, key, details);
//! if !call.look().await { return call.answer(); }
//! call.load(body).await
//! ```

mod key;
mod logical;
mod options;
mod policy;
mod validate;

use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;
use syn::spanned::Spanned;
use syn::{Expr, Result, Type};

use self::options::{Options, Ttl};
use crate::arguments::{Given, quote_duration, quote_option};
use crate::function::Function;
use crate::paths::{at, generated};
use crate::rewrite;

pub(crate) fn expand(options: Options, function: &mut Function) -> Result<TokenStream> {
    validate::validate(&options, function)?;
    let logical =
        (options.guard() == "logical").then(|| logical::logical(function, options.batch()));
    if logical.is_some() || options.batch.is_some() {
        function.allow_unused_mut();
    }
    let (options, function) = (&options, &*function);
    let private = function.runtime.private(Span::mixed_site());
    let (policy, new_call, begin) =
        (policy::policy(options, function), new_call(options, function), begin(options, function)?);

    let never = || generated!(#private::never());
    let fallback = options.fallback.as_ref().map(|Given { value, .. }| {
        let output = &function.output;
        quote_spanned!(at(value.span())=> #private::fall_back::<#output>(why, #value))
    });
    let after_timeout =
        fallback.clone().filter(|_| options.load_timeout.is_some()).unwrap_or_else(never);
    let fallback = fallback.unwrap_or_else(never);
    let absent = options.null_as.as_ref().map_or_else(never, |Given { value, .. }| {
        quote_spanned!(at(value.span())=> ::core::result::Result::Err((#value)()))
    });

    let (mut definition, mut refresh) = (None, None);
    let body = match logical {
        None => function.body_future(options.load_timeout.is_some()),
        Some(logical) => {
            let (copies, load) =
                (logical.copies, load(options, function, &logical.call_on_copies)?);
            refresh = Some(generated! {
                if let ::core::option::Option::Some(mut call) = call.background_refresh() {
                    #copies
                    #private::spawn(async move {
                        if call.look().await {
                            let _ = #load;
                        }
                    });
                }
            });
            definition = Some(logical.definition);
            logical.call
        }
    };
    let load = load(options, function, &body)?;

    Ok(generated! {
        static __CACHED_SITE: #private::Site = #private::Site::new(#policy);
        fn __cached_here() {}
        #definition
        let mut call = #new_call;
        #[allow(clippy::used_underscore_binding)]
        let () = #begin;
        if !call.look().await {
            #refresh
            return match call.answer() {
                ::core::result::Result::Ok(output) => output,
                ::core::result::Result::Err(#private::Unanswered::Absent) => #absent,
                ::core::result::Result::Err(#private::Unanswered::Shed(why)) => #fallback,
            };
        }
        #[allow(clippy::used_underscore_binding)]
        let loaded = #load;
        match loaded {
            ::core::result::Result::Ok(output) => output,
            ::core::result::Result::Err(why) => #after_timeout,
        }
    })
}

/// An expression for the `Single` or the `Batch`.
fn new_call(options: &Options, function: &Function) -> TokenStream {
    let (private, detect) = (function.runtime.private(Span::mixed_site()), function.detect());
    let store_if = options
        .store_if
        .as_ref()
        .map(|Given { span, value }| quote_spanned!(at(*span)=> .store_if(#value)));
    let ttl_from = options
        .ttl_from
        .as_ref()
        .map(|Given { span, value }| quote_spanned!(at(*span)=> .ttl_from(#value)));
    let near = options.near.as_ref().map(|near| quote_spanned!(at(near.span)=> .near()));
    let values = {
        let span = at(function.item.sig.output.span());
        let private = function.runtime.private(span);
        quote_spanned!(span=> #private::Values::new(&value, value.equality()) #store_if #ttl_from #near)
    };

    if let Some(ids) = options.batch() {
        let layout = layout(options, function);
        let new = quote_spanned!(at(ids.span())=> #private::Batch::new(#detect.returns(), #detect.hold(), #values, layout, #ids.iter()));
        return generated!({
            let layout = #layout;
            let value = layout.row();
            #new
        });
    }
    let needs_absent = options
        .null_ttl
        .as_ref()
        .map(|given| given.span)
        .or(options.bloom.as_ref().map(|given| given.span));
    let absent_check = needs_absent.filter(|_| options.null_if.is_none()).map(|span| {
        let private = function.runtime.private(at(span));
        quote_spanned!(at(span)=> #private::require_absent(returns);)
    });
    let null_if = quote_option(options.null_if.as_ref().map(|Given { span, value }| {
        let private = function.runtime.private(at(*span));
        quote_spanned!(at(*span)=> |output| {
            let returns = #detect.returns();
            #private::error_matches(returns, output, #value)
        })
    }));
    generated!({
        let returns = #detect.returns();
        #absent_check
        let value = #private::Detect::value_of(returns);
        #private::Single::new(returns, #detect.hold(), #values, #null_if)
    })
}

/// How a batch's rows are matched to its ids.
fn layout(options: &Options, function: &Function) -> TokenStream {
    let span = at(function.item.sig.output.span());
    let (private, detect) = (function.runtime.private(span), function.detect());
    let write_id = match options.batch_key.as_ref().map(|given| &given.value) {
        None => return quote_spanned!(span=> #private::Layout::by_map_key(#detect.returns())),
        // Taken apart, so that `|row| row.slug` borrows the field rather than moving it.
        Some(Expr::Closure(syn::ExprClosure { inputs, body, .. })) => {
            quote_spanned!(at(body.span())=> |_, #inputs, key| key.arg(&(#body)))
        }
        Some(id_of) => quote_spanned!(at(id_of.span())=> |_, row, key| key.arg(&#id_of(row))),
    };
    quote_spanned!(span=> #private::Layout::by_row(#detect.returns(), #write_id))
}

fn begin(options: &Options, function: &Function) -> Result<TokenStream> {
    let (private, output) = (function.runtime.private(Span::mixed_site()), &function.output);
    let (key, details, type_args) = (
        key::write(options, function),
        key::details(options, function)?,
        key::type_args(options, function),
    );
    let cache = function.cache(options.cache.as_ref());
    let wanted = options
        .when
        .as_ref()
        .map_or_else(|| generated!(true), |Given { value, .. }| generated!(#value));
    let ttl = options.ttl.as_ref().map(|ttl| match &ttl.value {
        Ttl::Fixed(ttl) => quote_duration(*ttl),
        Ttl::Computed(ttl) => generated!(#ttl),
    });
    // In a batch's key and tags, the name of the ids stands for one of them.
    let entry = options
        .batch()
        .map_or_else(|| generated!(_), |ids| generated!(#[allow(unused_variables)] #ids));
    Ok(generated! {
        call.begin(
            &#private::Request {
                site: &__CACHED_SITE,
                names: #private::Names {
                    item: ::core::any::type_name_of_val(&__cached_here),
                    closure: ::core::any::type_name_of_val(&|| {}),
                    type_args: &[#(#type_args),*],
                    output: ::core::any::type_name::<#output>(),
                },
                cache: #cache,
                wanted: #wanted,
                ttl: #ttl,
            },
            &|#entry, key| { #key },
            &|#entry, details| { #details },
        )
    })
}

/// An expression that runs `body` as the load of `call`. A batch's body sees only the missing ids.
fn load(options: &Options, function: &Function, body: &TokenStream) -> Result<TokenStream> {
    let Some(ids) = options.batch() else { return Ok(generated!(call.load(#body).await)) };
    let parameter = function.parameter(ids)?;
    let (pattern, ty) = (
        &parameter.pattern,
        rewrite::with_any_lifetimes(&parameter.ty, &function.item.sig.generics),
    );
    let (owned, lend) = match rewrite::ungroup(&ty) {
        Type::Reference(syn::TypeReference { elem, mutability, .. }) => {
            match rewrite::ungroup(elem) {
                Type::Slice(_) => {
                    (generated!(::std::vec::Vec<_>), generated!(&#mutability missing[..]))
                }
                collection => (generated!(#collection), generated!(&#mutability missing)),
            }
        }
        collection => (generated!(#collection), generated!(missing)),
    };
    Ok(generated!({
        #[allow(unused_mut)]
        let mut missing: #owned = call.missing();
        #[allow(unused_mut, unused_variables)]
        let #pattern = #lend;
        call.load(#body).await
    }))
}
