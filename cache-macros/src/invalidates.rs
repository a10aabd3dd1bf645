//! `#[invalidates]`.

use std::time::Duration;

use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{Error, Expr, ExprClosure, Result, Token};

use crate::arguments::{self, Argument, Given, quote_duration, quote_option, ungroup};
use crate::function::Function;
use crate::paths::{Runtime, at, generated};
use crate::tag;

const NAMES: [&str; 3] = ["on_ok", "settle", "cache"];

#[derive(Default)]
pub(crate) struct Options {
    targets: Vec<Expr>,
    on_ok: Vec<ExprClosure>,
    settle: Option<Given<Duration>>,
    cache: Option<Given<Expr>>,
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut options = Self::default();
        arguments::each(input, || {
            if !(input.peek(syn::Ident) && input.peek2(Token![=])) {
                options.targets.push(input.parse()?);
                return Ok(());
            }
            let argument = Argument { name: input.parse()?, input };
            match argument.name.to_string().as_str() {
                "settle" => argument.set(&mut options.settle, Argument::duration),
                "cache" => argument.set(&mut options.cache, |it| it.code("self.cache")),
                "on_ok" => match argument.expr()? {
                    Expr::Closure(closure) if closure.inputs.len() == 1 => {
                        options.on_ok.push(closure);
                        Ok(())
                    }
                    other => Err(Error::new_spanned(
                        other,
                        "write a closure over the result, like `on_ok = |row| self.find(row.id)`",
                    )),
                },
                _ => Err(argument.unknown(&NAMES)),
            }
        })?;
        if options.targets.is_empty() && options.on_ok.is_empty() {
            return Err(Error::new(
                Span::call_site(),
                "say what to invalidate, like `#[invalidates(self.find(id), tag(\"users\"))]`",
            ));
        }
        Ok(options)
    }
}

pub(crate) fn expand(options: Options, function: &mut Function) -> Result<TokenStream> {
    let runtime = &function.runtime;
    let private = runtime.private(Span::mixed_site());
    let (cache, detect) = (function.engine(options.cache.as_ref()), function.detect());
    let settle = quote_option(options.settle.map(|settle| quote_duration(settle.value)));
    let arguments = function.receiver.iter().map(|(this, _)| this).chain(function.bindings());
    let body = function.body_future(!options.on_ok.is_empty());
    let targets = options
        .targets
        .into_iter()
        .map(|call| record(call, runtime))
        .collect::<Result<TokenStream>>()?;
    let on_ok = options.on_ok.into_iter().map(|ExprClosure { inputs, body, .. }| {
        let targets = record(*body, runtime)?;
        Ok(generated!(let __output = __invalidates.on_ok(#detect.returns(), __output, |__invalidates, #inputs| { #targets });))
    });
    let on_ok = on_ok.collect::<Result<TokenStream>>()?;
    Ok(generated! {
        #[allow(clippy::used_underscore_binding)]
        let mut __invalidates = #private::Invalidates::new(#cache, #settle, &[#(::core::any::type_name_of_val(&#arguments)),*]);
        #targets
        let __delivery = {
            let __body = __invalidates.write(#body);
            let __output = __body.await;
            #on_ok
            match __invalidates.finish(#detect.returns(), #detect.hold(), __output) {
                ::core::result::Result::Ok(__delivery) => __delivery,
                ::core::result::Result::Err(__output) => return __output,
            }
        };
        __delivery.await
    })
}

/// Statements that add a target to `__invalidates`: a call, `tag(..)`, or a tuple of those.
fn record(target: Expr, runtime: &Runtime) -> Result<TokenStream> {
    let span = at(target.span());
    match ungroup(target) {
        Expr::Tuple(tuple) => tuple.elems.into_iter().map(|call| record(call, runtime)).collect(),
        Expr::Paren(inner) => record(*inner.expr, runtime),
        Expr::Call(call) if matches!(&*call.func, Expr::Path(name) if name.path.is_ident("tag") || name.path.is_ident("tags")) =>
        {
            if call.args.is_empty() {
                return Err(Error::new_spanned(call, "name the tag, like `tag(\"user:{id}\")`"));
            }
            call.args
                .iter()
                .map(|tag| {
                    tag::display(tag).map(|tag| quote_spanned!(span=> __invalidates.tag(#tag);))
                })
                .collect()
        }
        Expr::Await(awaited) => Err(Error::new_spanned(
            awaited.await_token,
            "remove `.await`: the call only names the entry, and does not run",
        )),
        target @ (Expr::Lit(_) | Expr::Path(_)) => Err(Error::new_spanned(
            target,
            "write the cached call, like `self.find(id)`, or a tag, like `tag(\"users\")`",
        )),
        call => {
            let private = runtime.private(span);
            // Unlike a `let`, this keeps the temporaries that the call borrows.
            Ok(quote_spanned!(span=> match #call {
                __call => __invalidates.call(#private::cached_call(__call)),
            };))
        }
    }
}
