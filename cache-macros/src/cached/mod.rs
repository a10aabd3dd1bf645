//! `#[cached]`. A function becomes, in outline:
//!
//! ```text
//! static SITE: Site = Site::new(policy);
//! let mut single = Single::new(rules);                            // or a batch's rows
//! if single.find_near(invocation, key) { return single.assemble(); }  // under `near`
//! let mut call = single.start(invocation, key, details);
//! if !call.look_up().await { return call.answer(); }                // where the body has to wait
//! call.run(pin!(body)).await
//! ```

mod key;
mod logical;
mod options;
mod policy;
mod signature;
mod validate;

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote_spanned;
use syn::spanned::Spanned;
use syn::{Expr, Result, Type};

use self::options::{Options, Ttl};
use crate::arguments::{Given, quote_duration, quote_option};
use crate::function::Function;
use crate::paths::{at, generated};
use crate::rewrite;

pub(crate) fn expand(mut options: Options, function: &mut Function) -> Result<TokenStream> {
    options.forget(&function.disabled);
    validate::validate(&options, function)?;
    let logical =
        (options.guard() == "logical").then(|| logical::logical(function, options.batch()));
    if logical.is_some() || options.batch.is_some() {
        function.allow_unused_mut();
    }
    let (options, function) = (&options, &*function);
    let private = function.runtime.private(Span::mixed_site());
    let (policy, start) = (policy::policy(options, function), start(options, function)?);

    let fallback = options.fallback.as_ref().map(|Given { value, .. }| {
        let output = &function.output;
        let fallback =
            quote_spanned!(at(value.span())=> #private::fall_back::<#output>(__why, #value));
        generated!(::core::result::Result::Err(#private::Unanswered::Shed(__why)) => #fallback,)
    });
    // Only `load_timeout` leaves the arguments to a fallback, which the body otherwise owns.
    let after_timeout = fallback.clone().filter(|_| options.load_timeout.is_some());
    let null_as = null_as(options, function);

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
                        if __call.look_up().await {
                            let _ = { #load };
                        }
                    });
                }
            });
            definition = Some(logical.definition);
            logical.call
        }
    };
    let load = load(options, function, &body)?;

    // Making the body takes the arguments, so whatever else needs them has to come first.
    let looks_up =
        fallback.is_some() || null_as.is_some() || refresh.is_some() || options.batch.is_some();
    let look_up = looks_up.then(|| {
        let answer = answer(function, generated!(__call.answer()), generated!(#null_as #fallback));
        generated!(if !__call.look_up().await { #refresh return #answer; })
    });
    let answer = answer(function, generated!(__answer), after_timeout.unwrap_or_default());
    Ok(generated! {
        static __CACHED_SITE: #private::Site = #private::Site::new(#policy);
        fn __cached_here() {}
        #definition
        #[allow(clippy::used_underscore_binding)]
        let mut __call = #start;
        #look_up
        #[allow(clippy::used_underscore_binding)]
        let __answer = { #load };
        #answer
    })
}

/// An expression for the output in `answer`. `arms` match the reasons why it may have none.
fn answer(function: &Function, answer: TokenStream, arms: TokenStream) -> TokenStream {
    let private = function.runtime.private(Span::mixed_site());
    generated!(match #answer {
        ::core::result::Result::Ok(__output) => __output,
        #arms
        #[allow(unreachable_patterns)]
        ::core::result::Result::Err(_) => #private::never(),
    })
}

/// An expression that starts the call, or returns a near copy from the function.
fn start(options: &Options, function: &Function) -> Result<TokenStream> {
    let (private, detect) = (function.runtime.private(Span::mixed_site()), function.detect());
    let (key, details) = (key::write(options, function), key::details(options, function)?);
    let (invocation, rules) = (invocation(options, function), rules(options, function));
    let (prepare, start) = if let Some(ids) = options.batch() {
        let rows = rows(options, function, ids);
        // In the key and the tags, the name of the ids stands for one of them.
        let id = generated!(#[allow(unused_variables)] #ids);
        (
            generated!(let __rows = #rows; let __value = __rows.row();),
            generated!(__rows.start(#detect.hold(), __rules, __invocation, &|#id, __key| { #key }, &|#id, __details| { #details })),
        )
    } else {
        let details = match details.is_empty() {
            true => generated!(#private::no_details),
            false => generated!(|_, __details| { #details }),
        };
        let (absent_check, single) = (absent_check(options, function), single(options, function));
        (
            generated!(#absent_check let __value = #private::Detect::value_of(&__returns);),
            generated!(#single __single.start(#detect.hold(), __invocation, &|_, __key| { #key }, &#details)),
        )
    };
    // Unlike a `let`, this keeps the temporaries that `cache = ..` borrows.
    Ok(generated!({
        let __returns = #detect.returns();
        #prepare
        let __started = match &(#invocation) {
            __invocation => { #rules #start }
        };
        __started
    }))
}

fn invocation(options: &Options, function: &Function) -> TokenStream {
    let (private, output) = (function.runtime.private(Span::mixed_site()), &function.output);
    let (type_args, engine) =
        (key::type_args(options, function), function.engine(options.cache.as_ref()));
    let wanted = options
        .when
        .as_ref()
        .map_or_else(|| generated!(true), |Given { value, .. }| generated!(#value));
    let ttl = options.ttl.as_ref().map(|ttl| match &ttl.value {
        Ttl::Fixed(ttl) => quote_duration(*ttl),
        Ttl::Computed(ttl) => generated!(#ttl),
    });
    generated! {
        #private::Invocation {
            site: &__CACHED_SITE,
            names: #private::TypeNames {
                item: ::core::any::type_name_of_val(&__cached_here),
                closure: ::core::any::type_name_of_val(&|| {}),
                type_args: &[#(#type_args),*],
                output: ::core::any::type_name::<#output>(),
                value: __value.name(),
            },
            engine: #engine,
            wanted: #wanted,
            ttl: #ttl,
        }
    }
}

/// Statements that define `__rules`: one each, so that an error points at the argument at fault.
fn rules(options: &Options, function: &Function) -> TokenStream {
    let span = at(function.output.span());
    let private = function.runtime.private(span);
    let mut rules =
        quote_spanned!(span=> let __rules = #private::Rules::new(&__value, __value.equality()););
    let mut set =
        |span, method| rules.extend(quote_spanned!(at(span)=> let __rules = __rules.#method;));
    if let Some(Given { span, value }) = &options.store_if {
        set(*span, quote_spanned!(at(*span)=> store_if(#value)));
    }
    if let Some(Given { span, value }) = &options.ttl_from {
        set(*span, quote_spanned!(at(*span)=> ttl_from(#value)));
    }
    if let Some(Given { span, .. }) = &options.near {
        set(*span, quote_spanned!(at(*span)=> near(__value.heap_size())));
    }
    rules
}

/// Statements that define `__single`, or return a near copy.
fn single(options: &Options, function: &Function) -> TokenStream {
    let private = function.runtime.private(Span::mixed_site());
    let null_if = quote_option(options.null_if.as_ref().map(|Given { span, value }| {
        let errors = errors(function, *span);
        quote_spanned!(at(*span)=> |__output| #errors.matches(__output, #value))
    }));
    let near_hit = options.near.as_ref().map(|_| {
        let key = key::write(options, function);
        let answer = answer(
            function,
            generated!(#private::Results::assemble(&mut __single)),
            null_as(options, function).unwrap_or_default(),
        );
        generated! {
            let mut __single = __single;
            if __single.find_near(__invocation, |__key| { #key }) {
                return #answer;
            }
        }
    });
    generated!(let __single = #private::Single::new(__returns, __rules, #null_if); #near_hit)
}

/// Makes it an error to give `null_ttl` or `bloom` to a function that cannot say "absent".
fn absent_check(options: &Options, function: &Function) -> Option<TokenStream> {
    let bloom = options.bloom.as_ref().map(|given| given.span);
    let span = at(options.null_ttl.as_ref().map(|given| given.span).or(bloom)?);
    let private = function.runtime.private(span);
    options.null_if.is_none().then(|| quote_spanned!(span=> #private::require_absent(&__returns);))
}

/// The match arm that answers an absence by `null_as`.
fn null_as(options: &Options, function: &Function) -> Option<TokenStream> {
    let (errors, Given { value, .. }) =
        (errors(function, options.null_if.as_ref()?.span), options.null_as.as_ref()?);
    let (private, output) = (
        function.runtime.private(Span::mixed_site()),
        quote_spanned!(at(value.span())=> #errors.make(#value)),
    );
    Some(generated!(::core::result::Result::Err(#private::Unanswered::Absent) => #output,))
}

/// An `Errors` for the output type. Every use has the one span, so a mistake is reported once.
fn errors(function: &Function, null_if: Span) -> TokenStream {
    let (private, detect) = (function.runtime.private(at(null_if)), function.detect());
    quote_spanned!(at(null_if)=> { let __returns = #detect.returns(); #private::Errors::of(__returns) })
}

/// An expression for a batch's ids, and how its rows are matched to them.
fn rows(options: &Options, function: &Function, ids: &Ident) -> TokenStream {
    let private = function.runtime.private(at(ids.span()));
    let ids = quote_spanned!(at(ids.span())=> #private::Ids(::core::iter::Iterator::collect(#ids.iter())));
    let Some(Given { span, value }) = &options.batch_key else {
        return quote_spanned!(at(function.output.span())=> #ids.by_map_key(__returns));
    };
    let write_id = match value {
        // Taken apart, so that `|row| row.slug` borrows the field rather than moving it.
        Expr::Closure(syn::ExprClosure { inputs, body, .. }) => {
            quote_spanned!(at(body.span())=> |_, #inputs, __key| __key.arg(&(#body)))
        }
        id_of => quote_spanned!(at(id_of.span())=> |_, __row, __key| __key.arg(&#id_of(__row))),
    };
    quote_spanned!(at(*span)=> #ids.by_row(__returns, #write_id))
}

/// Statements that run `body` as the load of `__call`. A batch's body sees only the missing ids.
fn load(options: &Options, function: &Function, body: &TokenStream) -> Result<TokenStream> {
    let load = generated!(let __body = ::core::pin::pin!(::core::option::Option::Some(#body)); __call.run(__body).await);
    let Some(ids) = options.batch() else { return Ok(load) };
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
    Ok(generated! {
        #[allow(unused_mut)]
        let mut __missing: #owned = __call.missing();
        #[allow(unused_mut, unused_variables)]
        let #pattern = #lend;
        #load
    })
}
