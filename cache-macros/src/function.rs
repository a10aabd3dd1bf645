//! The annotated function: an `async fn`, or a `fn` that returns one async block, which is what
//! `#[async_trait]` makes of it.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote_spanned;
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{
    Block, Error, Expr, FnArg, ItemFn, Pat, ReceiverKind, Result, ReturnType, Stmt, Type,
    parse_quote,
};

use crate::arguments::{Given, closest};
use crate::paths::{Runtime, at, generated};
use crate::{conditional, rewrite};

pub(crate) struct Function {
    pub(crate) item: ItemFn,
    pub(crate) runtime: Runtime,
    /// What the future returns.
    pub(crate) output: Type,
    /// `self`, and its type.
    pub(crate) receiver: Option<(Ident, Type)>,
    pub(crate) parameters: Vec<Parameter>,
    /// The names of the parameters that `cfg` has switched off.
    pub(crate) disabled: Vec<Ident>,
    /// The statements of `#[async_trait]` that bind the arguments.
    prelude: Vec<Stmt>,
    pub(crate) body: Vec<Stmt>,
}

pub(crate) struct Parameter {
    pub(crate) pattern: Pat,
    pub(crate) ty: Type,
    pub(crate) bindings: Vec<Ident>,
}

impl Function {
    /// `None` for a function that does not parse, as while it is being typed. The compiler has
    /// said so already.
    pub(crate) fn parse(attribute: &str, item: TokenStream) -> Result<Option<Self>> {
        let misplaced = |span, what| Error::new(span, format!("`#[{attribute}]` goes on {what}"));
        let mut item: ItemFn = match syn::parse2(item.clone()) {
            Ok(item) => item,
            Err(_) if syn::parse2::<syn::TraitItemFn>(item.clone()).is_ok() => {
                return Err(misplaced(
                    Span::call_site(),
                    "a function with a body: move it to the `impl`",
                ));
            }
            Err(_) if syn::parse2::<syn::Item>(item).is_ok() => {
                return Err(misplaced(Span::call_site(), "an `async fn`"));
            }
            Err(_) => return Ok(None),
        };
        let disabled = conditional::remove_disabled(&mut item.sig);
        let declared = match &item.sig.output {
            ReturnType::Default => parse_quote!(()),
            ReturnType::Type(_, ty) => (**ty).clone(),
        };
        let output =
            if item.sig.asyncness.is_some() { Some(declared) } else { future_output(&declared) };
        let fn_token = item.sig.fn_token.span;
        let output = output.ok_or_else(|| misplaced(fn_token, "an `async fn`: add `async`"))?;
        let block = async_block(&mut item).ok_or_else(|| {
            let what = "an `async fn`, or a `fn` whose whole body is one `async move` block";
            misplaced(fn_token, what)
        })?;
        let body = std::mem::take(&mut block.stmts);

        let (mut receiver, mut parameters) = (None, Vec::new());
        for input in &item.sig.inputs {
            match input {
                FnArg::Receiver(this) => {
                    receiver = Some((Ident::new("self", this.self_token.span), receiver_type(this)))
                }
                FnArg::Typed(typed) => {
                    parameters.push(Parameter::new((*typed.pat).clone(), (*typed.ty).clone()))
                }
            }
        }
        let (runtime, output) = (Runtime::find(), rewrite::nameable(&output));
        let mut function = Self {
            item,
            runtime,
            output,
            receiver,
            parameters,
            disabled,
            prelude: Vec::new(),
            body,
        };
        if function.item.sig.generics.lifetimes().any(|param| param.lifetime.ident == "async_trait")
        {
            function.undo_async_trait();
        }
        Ok(Some(function))
    }

    /// `#[async_trait]` renames `self` and the patterns, and binds them at the top of the body.
    /// The attribute's arguments use the names as they were written.
    fn undo_async_trait(&mut self) {
        let by_reference = matches!(self.receiver, Some((_, Type::Reference(_))));
        let (mut rest, mut self_restored) = (Vec::new(), false);
        for statement in std::mem::take(&mut self.body) {
            let Stmt::Local(syn::Local { pat, init: Some(init), .. }) = &statement else {
                rest.push(statement);
                continue;
            };
            let source = moved_variable(&init.expr);
            let parameter = self
                .parameters
                .iter_mut()
                .find(|parameter| source.is_some_and(|source| parameter.is_named(source)));
            if by_reference && source.is_some_and(|source| source == "self") {
                self_restored = true;
            } else if let Some(parameter) = parameter {
                let is_wildcard =
                    rewrite::bindings(pat).iter().any(|name| name.to_string().starts_with("__arg"));
                *parameter = Parameter::new(
                    if is_wildcard { parse_quote!(_) } else { pat.clone() },
                    parameter.ty.clone(),
                );
                self.prelude.push(statement);
            } else {
                rest.push(statement);
            }
        }
        if self_restored {
            rewrite::rename(&mut rest, "__self", "self");
        }
        self.body = rest;
    }

    pub(crate) fn with_body(mut self, body: TokenStream) -> ItemFn {
        let prelude = &self.prelude;
        if let Some(block) = async_block(&mut self.item) {
            block.stmts = vec![Stmt::Expr(
                Expr::Verbatim(generated!(#(#[allow(unused_mut)] #prelude)* #body)),
                None,
            )];
        }
        self.item
    }

    /// For a body that gets its own copies of the arguments.
    pub(crate) fn allow_unused_mut(&mut self) {
        for input in &mut self.item.sig.inputs {
            let (FnArg::Receiver(syn::Receiver { attrs, .. })
            | FnArg::Typed(syn::PatType { attrs, .. })) = input;
            attrs.push(parse_quote!(#[allow(unused_mut)]));
        }
    }

    pub(crate) fn bindings(&self) -> impl Iterator<Item = &Ident> {
        self.parameters.iter().flat_map(|parameter| &parameter.bindings)
    }

    pub(crate) fn parameter(&self, name: &Ident) -> Result<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.bindings.contains(name)).ok_or_else(
            || {
                let hint = closest(&name.to_string(), self.bindings().map(Ident::to_string));
                let hint =
                    hint.map(|meant| format!(": did you mean `{meant}`?")).unwrap_or_default();
                Error::new(
                    name.span(),
                    format!("`{}` has no argument `{name}`{hint}", self.item.sig.ident),
                )
            },
        )
    }

    /// The body as a future. It owns the arguments, unless code that runs after it needs them.
    pub(crate) fn body_future(&self, leave_arguments: bool) -> TokenStream {
        let (output, body) = (&self.output, &self.body);
        let capture = (!leave_arguments).then(|| generated!(move));
        generated! {
            async #capture {
                // Fixes the block's type, which `?` and `return` need.
                #[allow(unreachable_code)]
                if let ::core::option::Option::Some(__output) = ::core::option::Option::None::<#output> {
                    return __output;
                }
                #(#body)*
            }
        }
    }

    /// `Detect` for the output type.
    pub(crate) fn detect(&self) -> TokenStream {
        let (private, output) = (self.runtime.private(Span::mixed_site()), &self.output);
        generated!(#private::Detect::<#output>::NEW)
    }

    /// An `Option` of the engine of the cache that `cache = ..` or the receiver names.
    pub(crate) fn engine(&self, named: Option<&Given<Expr>>) -> TokenStream {
        let private = self.runtime.private(Span::mixed_site());
        let cache = match (named, &self.receiver) {
            (Some(Given { value, .. }), _) => {
                let public = self.runtime.public(Span::mixed_site());
                quote_spanned!(at(value.span())=> ::core::option::Option::Some::<&#public::Cache>(&(#value)))
            }
            (None, Some((this, _))) => generated!(#private::Receiver::<Self>(&#this).cache()),
            (None, None) => return generated!(::core::option::Option::None),
        };
        generated!(#private::engine_of(#cache))
    }
}

impl Parameter {
    fn new(pattern: Pat, ty: Type) -> Self {
        Self { bindings: rewrite::bindings(&pattern), pattern, ty }
    }

    pub(crate) fn name(&self) -> Option<&Ident> {
        match &self.pattern {
            Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none() => {
                Some(&binding.ident)
            }
            _ => None,
        }
    }

    pub(crate) fn is_named(&self, name: &Ident) -> bool {
        self.name() == Some(name)
    }
}

fn receiver_type(receiver: &syn::Receiver) -> Type {
    let span = at(receiver.self_token.span);
    match &receiver.kind {
        ReceiverKind::Reference(_, lifetime, mutability) => {
            syn::parse_quote_spanned!(span=> &#lifetime #mutability Self)
        }
        ReceiverKind::Typed(_, ty) => (**ty).clone(),
        _ => syn::parse_quote_spanned!(span=> Self),
    }
}

/// The block that runs when the function's future does.
fn async_block(item: &mut ItemFn) -> Option<&mut Block> {
    if item.sig.asyncness.is_some() {
        return Some(&mut item.block);
    }
    // Any other statement would run before the cache is asked, and could shadow an argument.
    let mut statements =
        item.block.stmts.iter_mut().filter(|statement| !matches!(statement, Stmt::Item(_)));
    let (Some(Stmt::Expr(future, None)), None) = (statements.next(), statements.next()) else {
        return None;
    };
    let future = match future {
        Expr::Call(pin) => pin.args.first_mut().filter(|_| rewrite::mentions(&pin.func, "pin"))?,
        future => future,
    };
    match future {
        Expr::Async(future) if future.capture.is_some() => Some(&mut future.block),
        _ => None,
    }
}

/// The `T` of `Future<Output = T>` or of `BoxFuture<'_, T>`.
fn future_output(ty: &Type) -> Option<Type> {
    struct Find(Option<Type>);
    impl Visit<'_> for Find {
        fn visit_path_segment(&mut self, segment: &syn::PathSegment) {
            match &segment.arguments {
                syn::PathArguments::AngleBracketed(list)
                    if segment.ident.to_string().ends_with("Future") =>
                {
                    if let Some(
                        syn::GenericArgument::AssocType(syn::AssocType { ty, .. })
                        | syn::GenericArgument::Type(ty),
                    ) = list.args.last()
                    {
                        self.0 = Some(ty.clone());
                    }
                }
                _ => syn::visit::visit_path_segment(self, segment),
            }
        }
    }
    let mut find = Find(None);
    find.visit_type(ty);
    find.0
}

/// `x`, for the expression `x` or `{ let x = x; x }`.
fn moved_variable(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Path(path) => path.path.get_ident(),
        Expr::Block(block) => match block.block.stmts.last()? {
            Stmt::Expr(last, None) => {
                moved_variable(last).filter(|name| name.to_string().starts_with("__arg"))
            }
            _ => None,
        },
        _ => None,
    }
}
