//! `#[cached]`. A function becomes, in outline:
//!
//! ```text
//! static SITE: Site = Site::new(policy);
//! if let Some(output) = near_hit(request, key) { return output; }    // under `near`
//! let mut call = Single::new(..);                                    // or Batch
//! call.begin(request, key, details);
//! if !call.look().await { return call.answer(); }
//! call.load(body).await
//! ```

mod key;
mod logical;
mod options;
mod policy;
mod signature;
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
    let (policy, begin) = (policy::policy(options, function), begin(options, function)?);

    let never = || generated!(#private::never());
    let fallback = options.fallback.as_ref().map(|Given { value, .. }| {
        let output = &function.output;
        quote_spanned!(at(value.span())=> #private::fall_back::<#output>(__why, #value))
    });
    let after_timeout =
        fallback.clone().filter(|_| options.load_timeout.is_some()).unwrap_or_else(never);
    let fallback = fallback.unwrap_or_else(never);
    let absent = options.null_if.as_ref().zip(options.null_as.as_ref());
    let absent = absent.map_or_else(never, |(null_if, Given { value, .. })| {
        let errors = errors(function, null_if.span);
        quote_spanned!(at(value.span())=> #errors.make(#value))
    });

    let (mut definition, mut refresh) = (None, None);
    let body = match logical {
        None => function.body_future(options.load_timeout.is_some()),
        Some(logical) => {
            let (copies, load) =
                (logical.copies, load(options, function, &logical.call_on_copies)?);
            refresh = Some(generated! {
                if let ::core::option::Option::Some(mut __call) = __call.background_refresh() {
                    #copies
                    #private::spawn(async move {
                        if __call.look().await {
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
        let mut __call;
        #[allow(clippy::used_underscore_binding)]
        let () = #begin;
        if !__call.look().await {
            #refresh
            return match __call.answer() {
                ::core::result::Result::Ok(__output) => __output,
                ::core::result::Result::Err(#private::Unanswered::Absent) => #absent,
                ::core::result::Result::Err(#private::Unanswered::Shed(__why)) => #fallback,
            };
        }
        #[allow(clippy::used_underscore_binding)]
        let __loaded = #load;
        match __loaded {
            ::core::result::Result::Ok(__output) => __output,
            ::core::result::Result::Err(__why) => #after_timeout,
        }
    })
}

/// An expression for the `Single` or the `Batch`.
fn new_call(options: &Options, function: &Function) -> TokenStream {
    let (private, detect) = (function.runtime.private(Span::mixed_site()), function.detect());
    let mut values = {
        let span = at(function.output.span());
        let private = function.runtime.private(span);
        quote_spanned!(span=> let __values = #private::Values::new(&__value, __value.equality());)
    };
    // A statement each, so that an error points at the argument that caused it.
    let mut set = |span, method| {
        values.extend(quote_spanned!(at(span)=> let __values = __values.#method;));
    };
    if let Some(Given { span, value }) = &options.store_if {
        set(*span, quote_spanned!(at(*span)=> store_if(#value)));
    }
    if let Some(Given { span, value }) = &options.ttl_from {
        set(*span, quote_spanned!(at(*span)=> ttl_from(#value)));
    }
    if let Some(Given { span, .. }) = &options.near {
        set(*span, quote_spanned!(at(*span)=> near()));
    }

    if let Some(ids) = options.batch() {
        let layout = layout(options, function);
        let private = function.runtime.private(at(ids.span()));
        let new = quote_spanned!(at(ids.span())=> #private::Batch::new(__returns, #detect.hold(), __values, __layout, #ids.iter()));
        return generated!({
            let __returns = #detect.returns();
            let __layout = #layout;
            let __value = __layout.row();
            #values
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
        quote_spanned!(at(span)=> #private::require_absent(__returns);)
    });
    let null_if = quote_option(options.null_if.as_ref().map(|Given { span, value }| {
        let errors = errors(function, *span);
        quote_spanned!(at(*span)=> |__output| #errors.matches(__output, #value))
    }));
    let near_hit = options.near.as_ref().map(|_| {
        let key = key::write(options, function);
        generated! {
            if let ::core::option::Option::Some(__output) =
                #private::near_hit(__returns, &__values, __request, |__key| { #key })
            {
                return __output;
            }
        }
    });
    generated!({
        let __returns = #detect.returns();
        #absent_check
        let __value = #private::Detect::value_of(__returns);
        #values
        #near_hit
        #private::Single::new(__returns, #detect.hold(), __values, #null_if)
    })
}

/// An `Errors` for the output type. Every use has the one span, so a mistake is reported once.
fn errors(function: &Function, null_if: Span) -> TokenStream {
    let (private, detect) = (function.runtime.private(at(null_if)), function.detect());
    quote_spanned!(at(null_if)=> { let __returns = #detect.returns(); #private::Errors::of(__returns) })
}

/// How a batch's rows are matched to its ids.
fn layout(options: &Options, function: &Function) -> TokenStream {
    let Some(Given { span, value }) = &options.batch_key else {
        let span = at(function.output.span());
        let private = function.runtime.private(span);
        return quote_spanned!(span=> #private::Layout::by_map_key(__returns));
    };
    let write_id = match value {
        // Taken apart, so that `|row| row.slug` borrows the field rather than moving it.
        Expr::Closure(syn::ExprClosure { inputs, body, .. }) => {
            quote_spanned!(at(body.span())=> |_, #inputs, __key| __key.arg(&(#body)))
        }
        id_of => quote_spanned!(at(id_of.span())=> |_, __row, __key| __key.arg(&#id_of(__row))),
    };
    let private = function.runtime.private(at(*span));
    quote_spanned!(at(*span)=> #private::Layout::by_row(__returns, #write_id))
}

/// An expression that sets `__call` and starts it.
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
    let new_call = new_call(options, function);
    let request = generated! {
        #private::Request {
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
        }
    };
    // Unlike a `let`, this keeps the temporaries that `cache = ..` borrows.
    Ok(generated!(match &(#request) {
        __request => {
            __call = #new_call;
            __call.begin(__request, &|#entry, __key| { #key }, &|#entry, __details| { #details })
        }
    }))
}

/// An expression that runs `body` as the load of `call`. A batch's body sees only the missing ids.
fn load(options: &Options, function: &Function, body: &TokenStream) -> Result<TokenStream> {
    let Some(ids) = options.batch() else { return Ok(generated!(__call.load(#body).await)) };
    let parameter = function.parameter(ids)?;
    let (pattern, ty) = (
        &parameter.pattern,
        rewrite::with_any_lifetimes(&parameter.ty, &function.item.sig.generics),
    );
    let (owned, lend) = match rewrite::ungroup(&ty) {
        Type::Reference(syn::TypeReference { elem, mutability, .. }) => {
            match rewrite::ungroup(elem) {
                Type::Slice(_) => {
                    (generated!(::std::vec::Vec<_>), generated!(&#mutability __missing[..]))
                }
                collection => (generated!(#collection), generated!(&#mutability __missing)),
            }
        }
        collection => (generated!(#collection), generated!(__missing)),
    };
    Ok(generated!({
        #[allow(unused_mut)]
        let mut __missing: #owned = __call.missing();
        #[allow(unused_mut, unused_variables)]
        let #pattern = #lend;
        __call.load(#body).await
    }))
}
