//! Tags: format strings over the arguments, or any expression that displays.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Expr, Lit, LitStr, Result};

use crate::arguments::literal;
use crate::paths::at;

/// An expression of type `&dyn Display`. A placeholder may reach into fields, as `{user.id}` does.
pub(crate) fn display(tag: &Expr) -> Result<TokenStream> {
    let span = at(tag.span());
    let Some(Lit::Str(template)) = literal(tag) else { return Ok(quote_spanned!(span=> &(#tag))) };
    let text = template.value();
    if text.trim().is_empty() {
        return Err(Error::new(template.span(), "a tag cannot be empty"));
    }

    let (mut format, mut values, mut rest) = (String::new(), Vec::new(), &text[..]);
    while let Some((before, after)) = rest.split_once('{') {
        format.extend([before, "{"]);
        if let Some(after) = after.strip_prefix('{') {
            format.push('{');
            rest = after;
            continue;
        }
        let (path, after) = after.split_at(after.find(['}', ':']).unwrap_or(after.len()));
        let value: Expr = LitStr::new(path, template.span()).parse().map_err(|_| {
            Error::new(
                template.span(),
                "a placeholder in a tag names an argument or one of its fields, like \"user:{id}\"",
            )
        })?;
        let name: Ident = format_ident!("value{}", values.len(), span = template.span());
        format += &name.to_string();
        values.push(quote_spanned!(span=> #name = #value));
        rest = after;
    }
    let format = LitStr::new(&(format + rest), template.span());
    Ok(quote_spanned!(span=> &::core::format_args!(#format #(, #values)*)))
}
