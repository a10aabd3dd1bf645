//! `#[cfg]` on a part of a signature.
//!
//! An attribute sees such a part whether or not it is switched on, and cannot evaluate the
//! condition. So the function is emitted twice with the attribute still on it, once for each
//! answer, and the compiler expands only the copy that applies.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, FnArg, GenericParam, ItemFn, Meta, MetaList, Signature, Token, parse_quote};

use crate::paths::Runtime;
use crate::rewrite;

/// `None` if the signature has no condition left to decide.
pub(crate) fn split(
    attribute: &str,
    arguments: TokenStream,
    item: TokenStream,
) -> Option<TokenStream> {
    let item: ItemFn = syn::parse2(item).ok()?;
    let copy = |holds| {
        let (mut item, mut decide) = (item.clone(), DecideFirst { holds, condition: None });
        decide.visit_signature_mut(&mut item.sig);
        Some((decide.condition?, item))
    };
    let ((condition, on), (_, off)) = (copy(true)?, copy(false)?);
    let (runtime, attribute) =
        (Runtime::find().public(Span::call_site()), format_ident!("{attribute}"));
    Some(quote! {
        #[cfg(#condition)] #[#runtime::#attribute(#arguments)] #on
        #[cfg(not(#condition))] #[#runtime::#attribute(#arguments)] #off
    })
}

/// Replaces the first condition that it meets by `true` or `false`.
struct DecideFirst {
    holds: bool,
    condition: Option<TokenStream>,
}

impl VisitMut for DecideFirst {
    fn visit_attribute_mut(&mut self, attribute: &mut Attribute) {
        if self.condition.is_none()
            && !is_decided(attribute, true)
            && !is_decided(attribute, false)
            && let Some(condition) = condition(&attribute.meta)
        {
            (self.condition, *attribute) = (Some(condition), decided(self.holds));
        }
    }
}

/// When the part that carries this attribute exists. `None` if the attribute has no say in that.
fn condition(meta: &Meta) -> Option<TokenStream> {
    let Meta::List(MetaList { path, tokens, .. }) = meta else { return None };
    if path.is_ident("cfg") {
        // `all` also takes the trailing comma that a condition may have.
        return Some(quote!(all(#tokens)));
    }
    let mut tokens = path.is_ident("cfg_attr").then(|| tokens.clone().into_iter())?;
    let is_comma = |token: &TokenTree| matches!(token, TokenTree::Punct(it) if it.as_char() == ',');
    let applies: TokenStream = tokens.by_ref().take_while(|token| !is_comma(token)).collect();
    let inner = Punctuated::<Meta, Token![,]>::parse_terminated.parse2(tokens.collect()).ok()?;
    let inner: Vec<_> = inner.iter().filter_map(condition).collect();
    (!inner.is_empty()).then(|| quote!(any(not(#applies), all(#(#inner),*))))
}

fn decided(holds: bool) -> Attribute {
    parse_quote!(#[cfg(#holds)])
}

fn is_decided(attribute: &Attribute, holds: bool) -> bool {
    attribute.to_token_stream().to_string() == decided(holds).to_token_stream().to_string()
}

/// Removes the parts that are switched off, and returns the variables that they would have bound.
pub(crate) fn remove_disabled(signature: &mut Signature) -> Vec<Ident> {
    let mut remove = RemoveDisabled(Vec::new());
    remove.visit_signature_mut(signature);
    remove.0
}

struct RemoveDisabled(Vec<Ident>);

impl VisitMut for RemoveDisabled {
    fn visit_signature_mut(&mut self, signature: &mut Signature) {
        for input in remove_from(&mut signature.inputs, |input| match input {
            FnArg::Receiver(receiver) => &receiver.attrs,
            FnArg::Typed(typed) => &typed.attrs,
        }) {
            if let FnArg::Typed(typed) = input {
                self.0.extend(rewrite::bindings(&typed.pat));
            }
        }
        remove_from(&mut signature.generics.params, |param| match param {
            GenericParam::Lifetime(param) => &param.attrs,
            GenericParam::Type(param) => &param.attrs,
            GenericParam::Const(param) => &param.attrs,
        });
        visit_mut::visit_signature_mut(self, signature);
    }

    fn visit_pat_struct_mut(&mut self, pattern: &mut syn::PatStruct) {
        let fields = remove_from(&mut pattern.fields, |field| &field.attrs);
        self.0.extend(fields.iter().flat_map(|field| rewrite::bindings(&field.pat)));
        visit_mut::visit_pat_struct_mut(self, pattern);
    }
}

fn remove_from<T>(
    list: &mut Punctuated<T, Token![,]>,
    attributes: fn(&T) -> &[Attribute],
) -> Vec<T> {
    let (removed, kept): (Vec<_>, Vec<_>) = std::mem::take(list)
        .into_iter()
        .partition(|part| attributes(part).iter().any(|it| is_decided(it, false)));
    // A struct pattern's `..` needs the comma before it.
    list.extend(
        kept.into_iter().map(|part| syn::punctuated::Pair::Punctuated(part, Default::default())),
    );
    removed
}
