//! Parameters, `let`s and closures: what becomes a run-time value, and what stays a constant.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprClosure, Local, Pat, PatIdent, ReturnType, Type};

use super::calls::makes_cell;
use super::jumps::Returns;
use super::operators::{beside, is_literal, probe, probe_element, probed};
use super::origin::{Cause, Need, Origin};
use super::patterns::names_variant;
use super::scope::Role;
use super::{Rewriter, refuse};
use crate::signature::Parameter;
use crate::syntax::{Ends, bare, generated, hidden, hidden_at, support, take_attribute};
use crate::types::{Kind, is_native};

/// Declares the names of a pattern. Each run-time `mut` is taken off, to be declared again.
struct Declare<'a, 'b> {
    rewriter: &'a mut Rewriter<'b>,
    role: Role,
    origin: &'a dyn Fn(&Ident) -> Option<Origin>,
    statements: Vec<TokenStream>,
    structs: usize,
}

impl VisitMut for Declare<'_, '_> {
    /// A struct and its run-time twin share only the names of their fields, so each is read by name.
    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        let Pat::Struct(parts) = pattern else { return visit_mut::visit_pat_mut(self, pattern) };
        if names_variant(&parts.path) {
            return visit_mut::visit_pat_mut(self, pattern);
        }
        self.structs += 1;
        let whole = hidden_at(&format!("struct{}", self.structs), parts.span());
        for syn::FieldPat { member, pat, .. } in &mut parts.fields {
            let at = self.statements.len();
            self.visit_pat_mut(pat);
            self.statements.insert(at, quote!(let #pat = #whole.#member;));
        }
        *pattern = syn::parse_quote!(#whole);
    }

    fn visit_pat_ident_mut(&mut self, pattern: &mut PatIdent) {
        visit_mut::visit_pat_ident_mut(self, pattern);
        let name = &pattern.ident;
        if let (Some(by_ref), Some(_)) = (pattern.by_ref, pattern.mutability) {
            let error = refuse(&by_ref, "`ref mut`", "assign to the variable itself");
            self.statements.push(quote!(#error;));
        } else if !matches!(self.role, Role::Constant | Role::Tensor)
            && let Some(mutability) = pattern.mutability.take()
        {
            let value = self
                .rewriter
                .at(name, probed(&probe(name), "variable", Ends::of(name), quote!(#name)));
            self.statements.push(quote_spanned!(name.span()=> let #mutability #name = #value;));
            let origin = (self.origin)(name).unwrap_or_else(|| Origin::new(Cause::Variable, name));
            return self.rewriter.scope.bind(name, Role::Variable, Some(origin));
        }
        self.rewriter.scope.bind(name, self.role, (self.origin)(name));
        if pattern.mutability.is_some() {
            self.rewriter.scope.mark_mutable();
        }
    }
}

impl Rewriter<'_> {
    /// Brings the names of `pattern` into scope. Gives the pattern, and statements to follow it.
    pub(super) fn declare(
        &mut self,
        pattern: &Pat,
        role: Role,
        origin: &dyn Fn(&Ident) -> Option<Origin>,
    ) -> (Pat, Vec<TokenStream>) {
        let mut pattern = pattern.clone();
        let mut declare =
            Declare { rewriter: self, role, origin, statements: Vec::new(), structs: 0 };
        declare.visit_pat_mut(&mut pattern);
        (pattern, declare.statements)
    }

    /// A kernel's parameters and statements.
    pub fn kernel(
        &mut self,
        parameters: &[Parameter],
        block: &Block,
    ) -> (Vec<TokenStream>, TokenStream) {
        let (inputs, mut body): (Vec<_>, TokenStream) =
            parameters.iter().map(|parameter| self.parameter(parameter)).unzip();
        body.extend(self.function_body(block, Returns::Block));
        (inputs, body)
    }

    /// A helper's parameters and statements. `result` is its type, if that is run-time. `is_unit` says that it has none.
    pub fn helper(
        &mut self,
        parameters: &[Parameter],
        block: &Block,
        result: Option<&Type>,
        is_unit: bool,
    ) -> (Vec<TokenStream>, TokenStream) {
        let (inputs, mut body): (Vec<_>, TokenStream) =
            parameters.iter().enumerate().map(|(at, it)| self.helper_parameter(at, it)).unzip();
        let returns = match result {
            None if !is_unit => Returns::Constant,
            _ => Returns::Value(result.cloned().map(Box::new)),
        };
        body.extend(self.function_body(block, returns));
        (inputs, body)
    }

    fn declare_parameter(&mut self, parameter: &Parameter) -> (Pat, Vec<TokenStream>) {
        let (role, cause) = match parameter.kind {
            _ if parameter.constant => (Role::Constant, None),
            Kind::Scalar | Kind::Compound | Kind::Named => (Role::Fixed, Some(Cause::Parameter)),
            Kind::Tile | Kind::Shared => (Role::Fixed, Some(Cause::Data)),
            Kind::Tensor => (Role::Tensor, None),
            Kind::Mutable => (Role::Reference, Some(Cause::Data)),
            Kind::Opaque if is_mutable(&parameter.pattern) => (Role::Constant, None),
            Kind::Opaque => (Role::Value, None),
        };
        let declared =
            self.declare(&parameter.pattern, role, &|name| Some(Origin::new(cause?, name)));
        let is_exclusive = matches!(&parameter.ty, Type::Reference(it) if it.mutability.is_some());
        if is_exclusive
            && parameter.name().is_some()
            && matches!(role, Role::Constant | Role::Value)
        {
            self.scope.mark_mutable();
        }
        declared
    }

    /// The parameter with the type that the body sees, and statements to start the body with.
    fn parameter(&mut self, parameter: &Parameter) -> (TokenStream, TokenStream) {
        let Parameter { attributes, ty, .. } = parameter;
        let (pattern, rest) = self.declare_parameter(parameter);
        let ty = if parameter.constant { ty.to_token_stream() } else { self.types.traced(ty) };
        (quote!(#(#attributes)* #pattern: #ty), quote!(#(#rest)*))
    }

    /// The same, but taking a compile-time argument for a run-time one, and explaining the reverse.
    fn helper_parameter(&mut self, at: usize, parameter: &Parameter) -> (TokenStream, TokenStream) {
        let Parameter { attributes, ty, ends, .. } = parameter;
        let (span, traced) = (ty.span(), self.types.traced(ty));
        let (accepts, convert) = match (parameter.constant, parameter.kind) {
            (true, _) if is_native(ty) => {
                (quote_spanned!(span=> CompileTime<#ty>), quote!(into_constant))
            }
            (false, Kind::Scalar) => (quote_spanned!(span=> IntoTile<#ty>), quote!(into_tile)),
            (false, Kind::Compound | Kind::Named) => {
                (quote_spanned!(span=> RunTime<Traced = #traced>), quote!(into_run_time))
            }
            _ => return self.parameter(parameter),
        };
        let (pattern, rest) = self.declare_parameter(parameter);
        // The signature keeps the user's name, but the body sees the converted value.
        let name = parameter.name().map_or(format!("argument{at}"), |it| it.unraw().to_string());
        let argument = Ident::new_raw(&name, generated(ends.0));
        let value = self.source.at(*ends, *ends, quote!(#argument.#convert()));
        let input = quote_spanned!(span=> #argument: impl ::tile_kernel::#accepts);
        (input, quote!(#(#attributes)* let #pattern = #value; #(#rest)*))
    }

    /// `expr` rewritten, as a value written to be a `ty`: a literal takes that type.
    fn annotated(&mut self, expr: &Expr, ty: &Type) -> TokenStream {
        if !is_literal(expr) || self.types.kind(ty) != Kind::Scalar {
            return self.expr(expr);
        }
        beside(&probe_element(ty), expr)
    }

    /// `expr` rewritten, as the run-time value for the type `ty`.
    pub(super) fn converted(&mut self, expr: &Expr, ty: &Type) -> TokenStream {
        let value = self.annotated(expr, ty);
        self.at(expr, Ends::of(expr).call("run_time", value))
    }

    pub(super) fn local(&mut self, local: &Local) -> TokenStream {
        let Local { let_token, semi_token, .. } = local;
        let mut attributes = local.attrs.clone();
        let constant = take_attribute(&mut attributes, "constant");
        let (pattern, ty) = split_type(&local.pat);
        let mut annotation = ty.map(|ty| quote!(: #ty));
        let initial = local.init.as_ref().map(|init| (&*init.expr, &init.diverge));
        let value = match (initial, ty) {
            (None, _) => refuse(
                pattern,
                "a `let` with no value",
                "give it one: `let x = if c { a } else { b };`",
            ),
            (Some((expr, Some((_, otherwise)))), _) => {
                return self.let_else(pattern, expr, otherwise);
            }
            (Some((expr, _)), _) if constant => self.constant(expr, Need::ConstantLet),
            (Some((expr, _)), Some(ty)) if self.types.has_two_stages(ty) => {
                annotation = None;
                let (ends, traced) = (Ends::of(expr), self.types.traced(ty));
                let (ascribe, value) = (support(ends.0, "ascribe"), self.annotated(expr, ty));
                let value = ends.group(proc_macro2::Delimiter::Parenthesis, value);
                quote!(#ascribe::<#traced, _> #value)
            }
            (Some((expr, _)), Some(ty)) if self.types.kind(ty) == Kind::Named => {
                annotation = None;
                probed(&probe_element(ty), "ascribe", Ends::of(expr), self.expr(expr))
            }
            (Some((expr, _)), _) => self.expr(expr),
        };
        let mut origins = Vec::new();
        if let Some((expr, _)) = initial.filter(|_| !constant) {
            self.origins(pattern, expr, &mut origins);
        }
        let origin =
            |name: &Ident| origins.iter().find(|(it, _)| it == name).map(|(_, it)| it.clone());
        if initial.is_some_and(|(expr, _)| self.is_tensor(expr)) {
            return self.bind_view(pattern, value);
        }
        let role = match initial {
            _ if constant => Role::Constant,
            // It has been refused, and its uses need not be.
            Some((Expr::Call(call), _)) if makes_cell(call) => Role::Fixed,
            _ => Role::Value,
        };
        let (pattern, rest) = self.declare(pattern, role, &origin);
        let first = quote!(#let_token #pattern #annotation = #value #semi_token);
        // Arithmetic on constants and indexing have no site of their own, and may panic.
        let is_call = |(expr, _): (&Expr, _)| matches!(expr, Expr::Call(_) | Expr::MethodCall(_));
        let site =
            initial.filter(|&it| !is_call(it)).map(|it| self.source.enter_site(Ends::of(it.0)));
        site.iter()
            .chain([&first])
            .chain(&rest)
            .map(|statement| quote!(#(#attributes)* #statement))
            .collect()
    }

    /// The origin of each name that `pattern` takes from `expr`.
    fn origins(&self, pattern: &Pat, expr: &Expr, found: &mut Vec<(Ident, Origin)>) {
        match (pattern, bare(expr)) {
            (Pat::Tuple(parts), Expr::Tuple(values)) if parts.elems.len() == values.elems.len() => {
                parts
                    .elems
                    .iter()
                    .zip(&values.elems)
                    .for_each(|(part, value)| self.origins(part, value, found));
            }
            (
                Pat::Tuple(syn::PatTuple { elems, .. }) | Pat::Slice(syn::PatSlice { elems, .. }),
                _,
            ) => {
                elems.iter().for_each(|part| self.origins(part, expr, found));
            }
            (Pat::Ident(name), _) => {
                found.extend(self.origin(expr).map(|it| (name.ident.clone(), it)))
            }
            _ => {}
        }
    }

    /// A closure. If it is `inferred`, its parameters' types come from the function that takes it,
    /// and their annotations are only checked.
    pub(super) fn closure(&mut self, closure: &ExprClosure, inferred: bool) -> TokenStream {
        let outer = self.scope.depth();
        let captured = std::mem::replace(&mut self.scope.captured, outer);
        let mut prelude = TokenStream::new();
        let mut inputs = Vec::new();
        for (at, input) in closure.inputs.iter().enumerate() {
            let (pattern, ty) = split_type(input);
            let (pattern, rest) = self.declare(pattern, Role::Value, &|_| None);
            inputs.push(match ty.map(|ty| (ty, self.types.traced(ty))) {
                Some((ty, _)) if self.types.kind(ty) == Kind::Named && inferred => {
                    let argument = hidden(&format!("argument{at}"));
                    let value =
                        probed(&probe_element(ty), "ascribe", Ends::of(ty), quote!(#argument));
                    prelude.extend(quote!(let #pattern = #value;));
                    quote!(#argument)
                }
                Some((ty, traced)) if self.types.has_two_stages(ty) && inferred => {
                    let (argument, ascribe) =
                        (hidden(&format!("argument{at}")), support(ty.span(), "ascribe"));
                    prelude.extend(quote!(let #pattern = #ascribe::<#traced, _>(#argument);));
                    quote!(#argument)
                }
                Some((ty, traced)) if self.types.has_two_stages(ty) => quote!(#pattern: #traced),
                Some((ty, _)) => quote!(#pattern: #ty),
                None => quote!(#pattern),
            });
            prelude.extend(rest);
        }
        let (output, returns) = match &closure.output {
            ReturnType::Type(_, ty) if self.types.has_two_stages(ty) => {
                let traced = self.types.traced(ty);
                (quote!(-> #traced), Returns::Value(Some(ty.clone())))
            }
            ReturnType::Default => (TokenStream::new(), Returns::Value(None)),
            output => (output.to_token_stream(), Returns::Constant),
        };
        let body = match &*closure.body {
            Expr::Block(body) if body.label.is_none() => body.block.clone(),
            body => Block {
                brace_token: syn::token::Brace(body.span()),
                stmts: vec![syn::Stmt::Expr(body.clone(), None)],
            },
        };
        let is_untyped = !inferred && closure.inputs.iter().any(|it| split_type(it).1.is_none());
        let around = self.in_untyped_closure;
        self.in_untyped_closure |= is_untyped;
        let body = self.function_body(&body, returns);
        self.in_untyped_closure = around;
        self.scope.leave(outer);
        self.scope.captured = captured;
        let ExprClosure { capture, or1_token, or2_token, .. } = closure;
        let block = quote_spanned!(generated(closure.body.span())=> { #prelude #body });
        quote!(#capture #or1_token #(#inputs),* #or2_token #output #block)
    }
}

fn split_type(pattern: &Pat) -> (&Pat, Option<&Type>) {
    match pattern {
        Pat::Type(typed) => (&typed.pat, Some(&typed.ty)),
        _ => (pattern, None),
    }
}

fn is_mutable(pattern: &Pat) -> bool {
    matches!(pattern, Pat::Ident(PatIdent { mutability: Some(_), .. }))
}
