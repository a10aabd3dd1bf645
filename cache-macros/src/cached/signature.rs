//! The mistakes that show in how a signature is spelt. The compiler would find them too, but
//! would speak of lifetimes and of generated code.

use proc_macro2::Span;
use syn::visit::{self, Visit};
use syn::{Error, Pat, Result, Type};

use super::options::Options;
use crate::function::Function;
use crate::rewrite::{content_of, ungroup};

pub(super) fn validate(options: &Options, function: &Function) -> Result<()> {
    value(&function.output)?;
    named(&function.output)?;
    if let Some(name) = options.batch()
        && !may_be_collected(&function.parameter(name)?.ty)
    {
        let message = format!("`{name}` must be a collection of ids, like `Vec<i64>` or `&[i64]`");
        return Err(Error::new(name.span(), message));
    }
    if options.guard() == "logical" { copies(function) } else { Ok(()) }
}

fn value(output: &Type) -> Result<()> {
    let output = ungroup(output);
    let message = match output {
        Type::Reference(_) => "a reference cannot be read back from a cache: return owned data",
        Type::Infer(_) => "an `impl Trait` cannot be read back from a cache: name the type",
        _ => return content_of(output, &["Result", "Option"]).map_or(Ok(()), value),
    };
    Err(Error::new_spanned(output, message))
}

/// An entry is tied to the name of the whole output type, so no part of it may be opaque.
fn named(output: &Type) -> Result<()> {
    struct Opaque(Option<Span>);
    impl Visit<'_> for Opaque {
        fn visit_type_infer(&mut self, ty: &syn::TypeInfer) {
            self.0 = Some(ty.underscore_token.span);
        }
    }
    let mut opaque = Opaque(None);
    opaque.visit_type(output);
    let message = "a cached function's return type cannot hold an `impl Trait`: name the type";
    opaque.0.map_or(Ok(()), |span| Err(Error::new(span, message)))
}

fn may_be_collected(ty: &Type) -> bool {
    const SCALARS: [&str; 15] = [
        "u8", "u16", "u32", "u64", "u128", "usize", "i8", "i16", "i32", "i64", "i128", "isize",
        "str", "String", "Uuid",
    ];
    match ungroup(ty) {
        Type::Reference(reference) => may_be_collected(&reference.elem),
        Type::Path(path) => !SCALARS.iter().any(|scalar| path.path.is_ident(scalar)),
        Type::Array(_) | Type::Tuple(_) | Type::ImplTrait(_) => false,
        _ => true,
    }
}

/// Whether `logical` can take each argument into the background.
fn copies(function: &Function) -> Result<()> {
    for parameter in &function.parameters {
        if matches!(parameter.pattern, Pat::Wild(_)) {
            continue;
        }
        if parameter.name().is_none() {
            let message = "`guard = \"logical\"` copies each argument by name: take this one apart in the body, or use `guard = \"early\"`";
            return Err(Error::new_spanned(&parameter.pattern, message));
        }
        let ty = ungroup(&parameter.ty);
        let copied = match ungroup(content_of(ty, &["Option"]).unwrap_or(ty)) {
            Type::Reference(reference) => &reference.elem,
            other => other,
        };
        let mut borrow = Borrow(None);
        borrow.visit_type(copied);
        if let Some(span) = borrow.0 {
            let message = "`guard = \"logical\"` reloads in the background, where a copy cannot borrow: take owned data here, or use `guard = \"early\"`";
            return Err(Error::new(span, message));
        }
    }
    Ok(())
}

/// Finds a lifetime other than `'static`.
struct Borrow(Option<Span>);

impl Visit<'_> for Borrow {
    fn visit_type(&mut self, ty: &Type) {
        match ty {
            Type::Reference(to) if to.lifetime.is_none() => self.0 = Some(to.and_token.span),
            Type::Reference(_)
            | Type::Path(_)
            | Type::Slice(_)
            | Type::Array(_)
            | Type::Tuple(_)
            | Type::Group(_)
            | Type::Paren(_) => visit::visit_type(self, ty),
            // A lifetime in a bound or in a function pointer need not be a borrow.
            _ => {}
        }
    }

    fn visit_lifetime(&mut self, lifetime: &syn::Lifetime) {
        if lifetime.ident != "static" {
            self.0 = Some(lifetime.span());
        }
    }
}
