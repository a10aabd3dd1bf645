//! The attributes of `cache-runtime`, which re-exports them. Depend on that crate instead.
//!
//! Each attribute is parsed, validated and expanded into a policy and a few calls. The caching
//! itself is all in the runtime.

#![warn(missing_docs, unreachable_pub)]

mod arguments;
mod cached;
mod conditional;
mod function;
mod invalidates;
mod paths;
mod quantity;
mod rewrite;
mod tag;

use proc_macro::TokenStream;
use quote::ToTokens;

use crate::function::Function;

/// Puts the cache in front of an async function.
///
/// The crate `cache-runtime` documents the arguments.
#[proc_macro_attribute]
pub fn cached(arguments: TokenStream, item: TokenStream) -> TokenStream {
    apply("cached", arguments, item, |arguments, function| {
        cached::expand(syn::parse(arguments)?, function)
    })
}

/// Invalidates entries after an async function that writes.
///
/// The crate `cache-runtime` documents the arguments.
#[proc_macro_attribute]
pub fn invalidates(arguments: TokenStream, item: TokenStream) -> TokenStream {
    apply("invalidates", arguments, item, |arguments, function| {
        invalidates::expand(syn::parse(arguments)?, function)
    })
}

/// On a mistake the item is still emitted as it was, so that its users raise no errors of their own.
fn apply(
    attribute: &str,
    arguments: TokenStream,
    mut item: TokenStream,
    new_body: impl FnOnce(TokenStream, &mut Function) -> syn::Result<proc_macro2::TokenStream>,
) -> TokenStream {
    if let Some(copies) =
        conditional::split(attribute, arguments.clone().into(), item.clone().into())
    {
        return copies.into();
    }
    let expanded = Function::parse(attribute, item.clone().into()).and_then(|function| {
        let Some(mut function) = function else { return Ok(item.clone()) };
        let body = new_body(arguments, &mut function)?;
        Ok(function.with_body(body).into_token_stream().into())
    });
    expanded.unwrap_or_else(|error| {
        item.extend(TokenStream::from(error.into_compile_error()));
        item
    })
}
