//! The `Policy` constant.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote_spanned};
use syn::spanned::Spanned;

use super::options::Options;
use crate::arguments::{Given, quote_duration};
use crate::function::Function;
use crate::paths::{at, generated};

pub(super) fn policy(options: &Options, function: &Function) -> TokenStream {
    let private = function.runtime.private(Span::mixed_site());
    let (initial, rest) = options.guard().split_at(1);
    let guard = format_ident!("{}{rest}", initial.to_uppercase());
    let (tagged, breaker) = (options.tags.is_some(), options.breaker.is_some());
    let (shed_on_outage, has_fallback) = (options.on_outage.is_some(), options.fallback.is_some());
    let near = options.near.is_some();
    let version = options.version.as_ref().map_or(0, |version| version.value);
    let secrets = super::key::secrets(options, function);
    let max_wait = options
        .max_wait
        .as_ref()
        .map(|wait| quote_duration(wait.value))
        .map(|wait| generated!(max_wait: #wait,));
    let optional = [
        field("name", &options.name, ToTokens::to_token_stream),
        field("jitter", &options.jitter, |&(least, most)| {
            let (least, most) = (quote_duration(least), quote_duration(most));
            generated!((#least, #most))
        }),
        field("null_ttl", &options.null_ttl, |span| quote_duration(*span)),
        field("stale", &options.stale, |span| quote_duration(*span)),
        field("settle", &options.settle, |span| quote_duration(*span)),
        field("load_timeout", &options.load_timeout, |span| quote_duration(*span)),
        field("error_ttl", &options.error_ttl, |span| quote_duration(*span)),
        field("max_loads", &options.max_loads, ToTokens::to_token_stream),
        field("rate", &options.rate, |&(loads, period)| {
            let period = quote_duration(period);
            generated!((#loads, #period))
        }),
        field("bloom", &options.bloom, |bloom| {
            let span = at(bloom.span());
            let public = function.runtime.public(span);
            quote_spanned!(span=> { let __filter: &#public::Bloom = &#bloom; &__filter.0 })
        }),
    ];
    generated! {
        #private::Policy {
            guard: #private::Guard::#guard,
            version: #version,
            tagged: #tagged,
            near: #near,
            secrets: #secrets,
            breaker: #breaker,
            shed_on_outage: #shed_on_outage,
            has_fallback: #has_fallback,
            #max_wait
            #(#optional)*
            ..#private::Policy::DEFAULT
        }
    }
}

fn field<T>(
    name: &str,
    given: &Option<Given<T>>,
    quote: impl FnOnce(&T) -> TokenStream,
) -> Option<TokenStream> {
    let (name, value) = (format_ident!("{name}"), quote(&given.as_ref()?.value));
    Some(generated!(#name: ::core::option::Option::Some(#value),))
}
