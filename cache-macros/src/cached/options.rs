//! Parsing the arguments of `#[cached]`.

use std::time::Duration;

use proc_macro2::Ident;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Result};

use crate::arguments::{self, Argument, Given, literal};
use crate::quantity;

pub(crate) enum Ttl {
    Fixed(Duration),
    Computed(Box<Expr>),
}

/// The name of an argument of the function, or `self`.
pub(crate) struct Name(pub(crate) Ident);

impl Parse for Name {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let expr = arguments::ungroup(input.parse()?);
        let name = match &expr {
            Expr::Path(path) => path.path.get_ident().cloned(),
            _ => None,
        };
        name.map(Self).ok_or_else(|| {
            Error::new_spanned(expr, "write the name of one of the function's arguments")
        })
    }
}

macro_rules! options {
    ($($name:ident: $type:ty = $read:expr,)*) => {
        #[derive(Default)]
        pub(crate) struct Options {
            $(pub(crate) $name: Option<Given<$type>>,)*
        }

        impl Options {
            fn read(&mut self, argument: &Argument<'_>) -> Result<()> {
                match argument.name.to_string().as_str() {
                    $(stringify!($name) => argument.set(&mut self.$name, $read),)*
                    _ => Err(argument.unknown(&[$(stringify!($name)),*])),
                }
            }
        }
    };
}

options! {
    ttl: Ttl = ttl,
    jitter: (Duration, Duration) = |it| it.text("1..5m", quantity::range),
    null_ttl: Duration = Argument::duration,
    null_if: Expr = |it| it.closure(1, "|error| error.is_not_found()"),
    null_as: Expr = |it| it.closure(0, "|| Error::NotFound"),
    guard: &'static str = |it| it.choice(&["mutex", "early", "logical", "local", "none"]),
    stale: Duration = Argument::duration,
    name: String = |it| it.text("user", name),
    skip: Vec<Name> = Argument::list,
    key: Vec<Expr> = Argument::list,
    secret: Vec<Name> = Argument::list,
    version: u32 = |it| it.number(0),
    when: Expr = |it| it.code("id > 0"),
    store_if: Expr = |it| it.closure(1, "|rows| !rows.is_empty()"),
    ttl_from: Expr = |it| it.closure(1, "|token| token.valid_for"),
    tags: Vec<Expr> = Argument::list,
    settle: Duration = Argument::duration,
    batch: Name = |it| syn::parse2(quote::ToTokens::into_token_stream(it.expr()?)),
    batch_key: Expr = |it| it.closure(1, "|row| row.id"),
    bloom: Expr = |it| it.code("USER_IDS"),
    bloom_key: Expr = |it| it.code("id"),
    near: bool = Argument::switch,
    max_loads: u32 = |it| it.number(1),
    rate: (u32, Duration) = |it| it.text("100/s", quantity::rate),
    max_wait: Duration = |it| it.text("1s", quantity::duration),
    load_timeout: Duration = Argument::duration,
    breaker: bool = Argument::switch,
    error_ttl: Duration = Argument::duration,
    on_outage: &'static str = |it| it.choice(&["fallback", "load"]),
    fallback: Expr = |it| it.closure(1, "|why| Err(why.into())"),
    cache: Expr = |it| it.code("self.cache"),
}

fn ttl(argument: &Argument<'_>) -> Result<Ttl> {
    let value = argument.expr()?;
    match literal(&value) {
        Some(_) => argument.text_of(&value, "5m", quantity::duration).map(Ttl::Fixed),
        None => Ok(Ttl::Computed(Box::new(value))),
    }
}

fn name(text: &str) -> std::result::Result<String, String> {
    match text.len() {
        1..=200 if !text.trim().is_empty() => Ok(text.to_owned()),
        _ => Err("a name is from 1 to 200 bytes long, and not blank".into()),
    }
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut options = Self::default();
        arguments::each(input, || {
            let name = Ident::parse_any(input).map_err(|error| {
                Error::new(error.span(), "write named arguments, like `ttl = \"5m\"`")
            })?;
            options.read(&Argument { name, input })
        })?;
        options.near.take_if(|near| !near.value);
        options.breaker.take_if(|breaker| !breaker.value);
        options.on_outage.take_if(|on_outage| on_outage.value == "load");
        Ok(options)
    }
}

impl Options {
    /// `skip` and `secret` may name a parameter that is only there in other builds.
    pub(crate) fn forget(&mut self, parameters: &[Ident]) {
        for list in [&mut self.skip, &mut self.secret] {
            list.take_if(|list| {
                let forgotten = list.value.extract_if(.., |name| parameters.contains(&name.0));
                forgotten.count() > 0 && list.value.is_empty()
            });
        }
    }

    pub(crate) fn guard(&self) -> &'static str {
        self.guard.as_ref().map_or("mutex", |guard| guard.value)
    }

    pub(crate) fn skipped(&self) -> impl Iterator<Item = &Ident> {
        items(&self.skip).iter().map(|name| &name.0)
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &Ident> {
        items(&self.secret).iter().map(|name| &name.0)
    }

    pub(crate) fn batch(&self) -> Option<&Ident> {
        self.batch.as_ref().map(|batch| &batch.value.0)
    }
}

pub(crate) fn items<T>(list: &Option<Given<Vec<T>>>) -> &[T] {
    list.as_ref().map_or(&[], |list| &list.value)
}
