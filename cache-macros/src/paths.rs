//! The names that generated code uses.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote_spanned};

/// The runtime crate, under whatever name the user's manifest gives it.
pub(crate) struct Runtime(String);

impl Runtime {
    pub(crate) fn find() -> Self {
        Self(match crate_name("cache-runtime") {
            Ok(FoundCrate::Name(name)) => name,
            _ => "cache_runtime".into(),
        })
    }

    pub(crate) fn public(&self, span: Span) -> TokenStream {
        let name = format_ident!("{}", self.0, span = span);
        quote_spanned!(span=> ::#name)
    }

    /// The hidden module. An error in what follows it is reported at `span`.
    pub(crate) fn private(&self, span: Span) -> TokenStream {
        let public = self.public(span);
        quote_spanned!(span=> #public::__private)
    }
}

/// A span at the user's token that lints still know to be generated, and whose local variables
/// cannot clash with the user's.
pub(crate) fn at(user: Span) -> Span {
    Span::mixed_site().located_at(user)
}

pub(crate) fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// `quote!` with hygienic local variables. Their names still start with `__`, since hygiene does
/// not keep a pattern from matching a unit struct, and Diesel has one for each column.
macro_rules! generated {
    ($($tokens:tt)*) => { quote::quote_spanned!(proc_macro2::Span::mixed_site()=> $($tokens)*) };
}
pub(crate) use generated;
