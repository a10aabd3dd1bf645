//! Small searches and edits of syntax.

use proc_macro2::{Group, Ident, Spacing, TokenStream, TokenTree};
use quote::ToTokens;
use syn::visit::Visit;
use syn::visit_mut::{self, VisitMut};
use syn::{GenericArgument, Lifetime, Pat, PathArguments, Stmt, Type, parse_quote_spanned};

/// Whether the word occurs anywhere in `syntax`, including as `{word}` in a string.
pub(crate) fn mentions(syntax: &impl ToTokens, word: &str) -> bool {
    syntax.to_token_stream().into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == word,
        TokenTree::Group(group) => mentions(&group.stream(), word),
        TokenTree::Literal(text) => {
            let text = text.to_string();
            text.split('{').skip(1).any(|rest| {
                rest.strip_prefix(word).is_some_and(|rest| rest.starts_with(['}', ':', '.']))
            })
        }
        TokenTree::Punct(_) => false,
    })
}

/// The variables that a pattern binds.
pub(crate) fn bindings(pattern: &Pat) -> Vec<Ident> {
    struct Collect(Vec<Ident>);
    impl Visit<'_> for Collect {
        fn visit_pat_ident(&mut self, binding: &syn::PatIdent) {
            self.0.push(binding.ident.clone());
        }
    }
    let mut collect = Collect(Vec::new());
    collect.visit_pat(pattern);
    collect.0
}

/// The type as an expression can name it: `impl Trait` becomes `_`.
pub(crate) fn nameable(ty: &Type) -> Type {
    struct Infer;
    impl VisitMut for Infer {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            match ty {
                Type::ImplTrait(opaque) => *ty = parse_quote_spanned!(opaque.impl_token.span=> _),
                _ => visit_mut::visit_type_mut(self, ty),
            }
            if let inner @ Type::Infer(_) = ungroup(ty) {
                *ty = inner.clone();
            }
        }
    }
    let mut ty = ty.clone();
    Infer.visit_type_mut(&mut ty);
    ty
}

/// The type with the function's own lifetimes left open, so that it can also borrow from elsewhere.
pub(crate) fn with_any_lifetimes(ty: &Type, generics: &syn::Generics) -> Type {
    struct Open<'a>(&'a syn::Generics);
    impl VisitMut for Open<'_> {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            if self.0.lifetimes().any(|own| own.lifetime == *lifetime) {
                *lifetime = Lifetime::new("'_", crate::paths::at(lifetime.span()));
            }
        }
    }
    let mut ty = nameable(ty);
    Open(generics).visit_type_mut(&mut ty);
    ty
}

pub(crate) fn ungroup(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungroup(&group.elem),
        Type::Paren(paren) => ungroup(&paren.elem),
        other => other,
    }
}

/// The `T` of a type that is spelt `Wrapper<T, ..>`.
pub(crate) fn content_of<'a>(ty: &'a Type, wrappers: &[&str]) -> Option<&'a Type> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|last| wrappers.iter().any(|w| last.ident == w))?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    match arguments.args.first()? {
        GenericArgument::Type(inner) => Some(inner),
        _ => None,
    }
}

/// Macros whose strings can capture a variable, as `"{self}"` does.
const FORMATTING: [&str; 19] = [
    "format",
    "format_args",
    "write",
    "writeln",
    "print",
    "println",
    "eprint",
    "eprintln",
    "panic",
    "unreachable",
    "assert",
    "anyhow",
    "bail",
    "ensure",
    "trace",
    "debug",
    "info",
    "warn",
    "error",
];

fn rename_captures(text: &str, from: &str, to: &str) -> String {
    let rename = |piece: &str| {
        let piece = piece.replace(&format!("{{{from}}}"), &format!("{{{to}}}"));
        piece.replace(&format!("{{{from}:"), &format!("{{{to}:"))
    };
    text.split("{{").map(rename).collect::<Vec<_>>().join("{{")
}

/// Renames a variable, also in macro calls, but not in nested items, which have their own `self`.
pub(crate) fn rename(statements: &mut [Stmt], from: &str, to: &str) {
    struct Rename<'a>(&'a str, &'a str);
    impl Rename<'_> {
        fn tokens(&self, tokens: TokenStream, formatting: bool) -> TokenStream {
            let mut tokens = tokens.into_iter().peekable();
            std::iter::from_fn(|| {
                let token = tokens.next()?;
                let starts_path = matches!(
                    tokens.peek(),
                    Some(TokenTree::Punct(next))
                        if next.as_char() == ':' && next.spacing() == Spacing::Joint
                );
                Some(match token {
                    TokenTree::Ident(ident) if ident == self.0 && !starts_path => {
                        Ident::new(self.1, ident.span()).into()
                    }
                    TokenTree::Group(group) => {
                        let inner = self.tokens(group.stream(), formatting);
                        let mut renamed = Group::new(group.delimiter(), inner);
                        renamed.set_span(group.span());
                        renamed.into()
                    }
                    TokenTree::Literal(text) if formatting && mentions(&text, self.0) => {
                        let renamed = rename_captures(&text.to_string(), self.0, self.1);
                        let mut renamed = renamed.parse().unwrap_or_else(|_| text.clone());
                        renamed.set_span(text.span());
                        renamed.into()
                    }
                    other => other,
                })
            })
            .collect()
        }
    }
    impl VisitMut for Rename<'_> {
        fn visit_expr_path_mut(&mut self, path: &mut syn::ExprPath) {
            if path.path.is_ident(self.0) {
                let ident = &mut path.path.segments[0].ident;
                *ident = Ident::new(self.1, ident.span());
            }
        }

        fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
            let formatting = FORMATTING.iter().any(|name| mentions(&call.path, name));
            call.tokens = self.tokens(std::mem::take(&mut call.tokens), formatting);
        }

        fn visit_item_mut(&mut self, item: &mut syn::Item) {
            if let syn::Item::Macro(definition) = item {
                self.visit_macro_mut(&mut definition.mac);
            }
        }
    }
    statements.iter_mut().for_each(|statement| Rename(from, to).visit_stmt_mut(statement));
}
