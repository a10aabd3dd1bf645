//! `guard = "logical"`: the body becomes a closure that captures no data, so that it can run on the
//! caller's arguments or, in the background, on copies of them.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::Type;
use syn::spanned::Spanned;

use crate::function::Function;
use crate::paths::{at, generated, local};
use crate::rewrite;

const THIS: &str = "__cached_self";

pub(super) struct Logical {
    /// Defines `__body`.
    pub(super) definition: TokenStream,
    /// Calls it on the arguments.
    pub(super) call: TokenStream,
    /// Makes the copies.
    pub(super) copies: TokenStream,
    /// Calls it on the copies.
    pub(super) call_on_copies: TokenStream,
}

/// The `batch` argument is not copied: each load is handed its own.
pub(super) fn logical(function: &Function, batch: Option<&Ident>) -> Logical {
    let receiver = function.receiver.iter().map(|(this, ty)| {
        let renamed = Ident::new(THIS, this.span());
        (generated!(#[allow(unused_mut, unused_variables)] mut #renamed), this, ty)
    });
    let parameters = function.parameters.iter().filter_map(|parameter| {
        Some((parameter.pattern.to_token_stream(), parameter.name()?, &parameter.ty))
    });

    let (mut inputs, mut names, mut copies, mut lent) =
        (Vec::new(), Vec::new(), TokenStream::new(), Vec::new());
    let (mut witnesses, mut hints) = (TokenStream::new(), TokenStream::new());
    let private = function.runtime.private(Span::mixed_site());
    for (index, (pattern, name, ty)) in receiver.chain(parameters).enumerate() {
        let open = rewrite::with_any_lifetimes(ty, &function.item.sig.generics);
        inputs.push(generated!(#[allow(unused_variables)] #pattern: #open));
        names.push(name);
        // A closure cannot name an `impl Trait`, so its argument is tied to the function's.
        if rewrite::mentions(ty, "impl") {
            let witness = local(&format!("__type{index}"));
            let star = matches!(rewrite::ungroup(ty), Type::Reference(_)).then(|| generated!(*));
            witnesses.extend(generated!(let #witness = #private::type_of(&#star #name);));
            hints.extend(generated!(#witness(&#star #name);));
        }
        if Some(name) == batch {
            lent.push(name.to_token_stream());
            continue;
        }
        let copy = local(&format!("__copy{index}"));
        let (own, lend) = copy_of(function, name, ty, &copy);
        copies.extend(
            generated!(#[allow(unused_mut, clippy::used_underscore_binding)] let mut #copy = #own;),
        );
        lent.push(lend);
    }

    let (mut statements, output) = (function.body.clone(), &function.output);
    rewrite::rename(&mut statements, "self", THIS);
    Logical {
        definition: generated! {
            #witnesses
            let __body = async move |#(#inputs),*| -> #output { #hints #(#statements)* };
        },
        call: generated!(__body(#(#names),*)),
        copies,
        call_on_copies: generated!(__body(#(#lent),*)),
    }
}

/// How to make an owned copy of an argument, and how to pass that in its place.
fn copy_of(
    function: &Function,
    name: &Ident,
    ty: &Type,
    copy: &Ident,
) -> (TokenStream, TokenStream) {
    let span: Span = at(ty.span());
    let private = function.runtime.private(span);
    let is_borrowed = |ty: &Type| matches!(rewrite::ungroup(ty), Type::Reference(to) if to.lifetime.as_ref().is_none_or(|life| life.ident != "static"));
    match rewrite::ungroup(ty) {
        Type::Reference(reference) if reference.mutability.is_some() => {
            (quote_spanned!(span=> #private::Own::own(&*#name)), generated!(&mut #copy))
        }
        ty if is_borrowed(ty) => {
            (quote_spanned!(span=> #private::Lent::of(#name)), generated!(#copy.lend()))
        }
        ty if rewrite::content_of(ty, &["Option"]).is_some_and(is_borrowed) => (
            quote_spanned!(span=> #name.map(#private::Lent::of)),
            generated!(#copy.as_ref().map(#private::Lent::lend)),
        ),
        _ => (quote_spanned!(span=> #private::Own::own(&#name)), copy.to_token_stream()),
    }
}
