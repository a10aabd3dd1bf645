//! Reading the values of an attribute's arguments.

use std::time::Duration;

use proc_macro2::{Ident, Span, TokenStream};
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, Expr, Lit, Result, Token};

use crate::paths::generated;
use crate::quantity;

/// An argument's value, with the span of its name.
pub(crate) struct Given<T> {
    pub(crate) span: Span,
    pub(crate) value: T,
}

/// An argument whose name has just been read.
pub(crate) struct Argument<'a> {
    pub(crate) name: Ident,
    pub(crate) input: ParseStream<'a>,
}

impl Argument<'_> {
    pub(crate) fn set<T>(
        &self,
        slot: &mut Option<Given<T>>,
        read: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<()> {
        if slot.is_some() {
            return Err(self.error(format!("`{}` is given twice", self.name)));
        }
        *slot = Some(Given { span: self.name.span(), value: read(self)? });
        Ok(())
    }

    pub(crate) fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::new(self.name.span(), message)
    }

    pub(crate) fn expr(&self) -> Result<Expr> {
        if self.input.parse::<Option<Token![=]>>()?.is_none()
            || self.input.is_empty()
            || self.input.peek(Token![,])
        {
            return Err(self.error(format!("write `{} = ..`", self.name)));
        }
        self.input.parse().map(ungroup)
    }

    /// An expression that cannot be a string, though other attributes take their code in one.
    pub(crate) fn code(&self, example: &str) -> Result<Expr> {
        let value = self.expr()?;
        match literal(&value) {
            Some(Lit::Str(_)) => Err(self.mistake(&value, "code without quotes", example)),
            _ => Ok(value),
        }
    }

    /// A closure with so many arguments, or an expression that may be a function.
    pub(crate) fn closure(&self, arguments: usize, example: &str) -> Result<Expr> {
        match self.code(example)? {
            Expr::Closure(closure) if closure.inputs.len() != arguments => {
                let what = if arguments == 0 { "no arguments" } else { "one argument" };
                Err(self.mistake(&closure, &format!("a closure with {what}"), example))
            }
            value @ Expr::Lit(_) => Err(self.mistake(&value, "a closure", example)),
            value => Ok(value),
        }
    }

    fn mistake(&self, value: &impl quote::ToTokens, write: &str, example: &str) -> Error {
        Error::new_spanned(value, format!("write {write}, like `{} = {example}`", self.name))
    }

    pub(crate) fn list<T: Parse>(&self) -> Result<Vec<T>> {
        if !self.input.peek(syn::token::Paren) {
            return Err(self.error(format!("write `{}(..)`", self.name)));
        }
        let content;
        syn::parenthesized!(content in self.input);
        Ok(Punctuated::<T, Token![,]>::parse_terminated(&content)?.into_iter().collect())
    }

    /// A string that `parse` accepts. `example` is shown if the value is not a string.
    pub(crate) fn text<T>(
        &self,
        example: &str,
        parse: impl FnOnce(&str) -> std::result::Result<T, String>,
    ) -> Result<T> {
        self.text_of(&self.expr()?, example, parse)
    }

    pub(crate) fn text_of<T>(
        &self,
        value: &Expr,
        example: &str,
        parse: impl FnOnce(&str) -> std::result::Result<T, String>,
    ) -> Result<T> {
        let Some(Lit::Str(text)) = literal(value) else {
            return Err(self.mistake(value, "a string", &format!("{example:?}")));
        };
        parse(&text.value()).map_err(|message| Error::new(text.span(), message))
    }

    /// One of a few words, in any case.
    pub(crate) fn choice(&self, words: &[&'static str]) -> Result<&'static str> {
        self.text(words[0], |text| {
            let found = words.iter().copied().find(|word| word.eq_ignore_ascii_case(text.trim()));
            found.ok_or_else(|| {
                format!(
                    "`{}` cannot be {text:?}: write one of {}",
                    self.name,
                    format!("{words:?}").trim_matches(['[', ']'])
                )
            })
        })
    }

    /// A duration that is not zero.
    pub(crate) fn duration(&self) -> Result<Duration> {
        self.text("5m", |text| match quantity::duration(text)? {
            Duration::ZERO => Err(format!("a `{}` of zero has no effect: leave it out", self.name)),
            duration => Ok(duration),
        })
    }

    pub(crate) fn number(&self, least: u32) -> Result<u32> {
        let value = self.expr()?;
        let number = match literal(&value) {
            Some(Lit::Int(number)) => number.base10_parse().ok().filter(|number| *number >= least),
            _ => None,
        };
        number.ok_or_else(|| {
            Error::new_spanned(
                value,
                format!("`{}` takes a whole number from {least} to {}", self.name, u32::MAX),
            )
        })
    }

    /// The name alone means `true`.
    pub(crate) fn switch(&self) -> Result<bool> {
        if self.input.is_empty() || self.input.peek(Token![,]) {
            return Ok(true);
        }
        match self.expr()? {
            Expr::Lit(syn::ExprLit { lit: Lit::Bool(switch), .. }) => Ok(switch.value),
            other => Err(Error::new(
                other.span(),
                format!("write `{0} = true` or `{0} = false`", self.name),
            )),
        }
    }

    pub(crate) fn unknown(&self, known: &[&str]) -> Error {
        let name = self.name.to_string();
        self.error(match closest(&name, known.iter().copied()) {
            Some(meant) => format!("unknown argument `{name}`: did you mean `{meant}`?"),
            None => format!("unknown argument `{name}`: the arguments are {}", known.join(", ")),
        })
    }
}

pub(crate) fn closest<S: AsRef<str>>(
    wrong: &str,
    candidates: impl Iterator<Item = S>,
) -> Option<S> {
    let scored = candidates.map(|candidate| {
        (strsim::jaro_winkler(&wrong.to_lowercase(), candidate.as_ref()), candidate)
    });
    scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Calls `read` for each item of a list that has commas between them.
pub(crate) fn each(input: ParseStream<'_>, mut read: impl FnMut() -> Result<()>) -> Result<()> {
    while !input.is_empty() {
        read()?;
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(())
}

pub(crate) fn literal(expr: &Expr) -> Option<&Lit> {
    match expr {
        Expr::Lit(literal) => Some(&literal.lit),
        Expr::Group(group) => literal(&group.expr),
        _ => None,
    }
}

/// Looks through the invisible brackets around what a `macro_rules` macro passes on.
pub(crate) fn ungroup(expr: Expr) -> Expr {
    match expr {
        Expr::Group(group) => ungroup(*group.expr),
        other => other,
    }
}

pub(crate) fn quote_duration(duration: Duration) -> TokenStream {
    let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
    generated!(::core::time::Duration::new(#seconds, #nanos))
}

pub(crate) fn quote_option(value: Option<impl quote::ToTokens>) -> TokenStream {
    value.map_or_else(
        || generated!(::core::option::Option::None),
        |value| generated!(::core::option::Option::Some(#value)),
    )
}
