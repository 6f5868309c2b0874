//! Operators, assignments and casts, and the literals beside tiles.

use proc_macro2::{Delimiter, Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprArray, ExprBinary, ExprCast, ExprUnary, Lit, UnOp};

use super::Rewriter;
use super::scope::Role;
use crate::syntax::{Ends, bare, generated, hidden, support};
use crate::types::is_native;

/// Whether `expr` is a number with no suffix, or arithmetic on such numbers.
pub fn is_literal(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Lit(literal) => match &literal.lit {
            Lit::Int(number) => number.suffix().is_empty(),
            Lit::Float(number) => number.suffix().is_empty(),
            _ => false,
        },
        Expr::Unary(unary) => is_literal(&unary.expr),
        Expr::Binary(it) => {
            comparison(it.op).is_none() && is_literal(&it.left) && is_literal(&it.right)
        }
        _ => false,
    }
}

/// Whether the [literal](is_literal) `expr` is a float.
pub fn has_float(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Unary(unary) => has_float(&unary.expr),
        Expr::Binary(binary) => has_float(&binary.left),
        number => matches!(number, Expr::Lit(it) if matches!(it.lit, Lit::Float(_))),
    }
}

pub fn comparison(op: BinOp) -> Option<&'static str> {
    Some(match op {
        BinOp::Eq(_) => "eq",
        BinOp::Ne(_) => "ne",
        BinOp::Lt(_) => "lt",
        BinOp::Le(_) => "le",
        BinOp::Gt(_) => "gt",
        BinOp::Ge(_) => "ge",
        _ => return None,
    })
}

fn may_divide_by_zero(binary: &ExprBinary) -> bool {
    matches!(binary.op, BinOp::Div(_) | BinOp::Rem(_)) && !is_literal(&binary.right)
}

fn assigns(op: BinOp) -> bool {
    comparison(op).is_none() && op.to_token_stream().to_string().ends_with('=')
}

/// A probe of the type of `value`, which is a place.
pub fn probe(value: &impl ToTokens) -> TokenStream {
    let span = generated(value.span());
    Ends(span, span).call("probe", quote_spanned!(span=> &#value))
}

/// A probe of the element type `ty`.
pub fn probe_element(ty: &impl ToTokens) -> TokenStream {
    let probe = support(generated(ty.span()), "probe_element");
    quote!(#probe::<#ty>())
}

/// `probe.method(value)`, which rustc takes for the stretch `ends`.
pub fn probed(probe: &TokenStream, method: &str, ends: Ends, value: TokenStream) -> TokenStream {
    // The probe starts with `::`, which is two tokens.
    let rest = probe.clone().into_iter().skip(2);
    let (method, argument) =
        (Ident::new(method, ends.1), ends.group(Delimiter::Parenthesis, value));
    quote_spanned!(ends.0=> :: #(#rest)* .#method #argument)
}

/// `literal`, with the element type of what `probe` stands for.
pub fn beside(probe: &TokenStream, literal: &Expr) -> TokenStream {
    probed(probe, "literal", Ends::of(literal), bare(literal).to_token_stream())
}

/// A name for the value of `expr`, in code that holds no expression of the user's but a place. It
/// has the user's hygiene, or rustc would show errors about it at the attribute.
pub fn stand_in(name: &str, expr: &Expr) -> Ident {
    Ident::new(&format!("__tile_{name}"), Ends::of(bare(expr)).0)
}

/// `&value`, which rustc takes for `expr`.
fn borrow(expr: &Expr, value: &TokenStream) -> TokenStream {
    quote_spanned!(Ends::of(expr).0=> &#value)
}

/// Expressions that work on one element type, evaluated in order.
pub struct Operands {
    /// A probe of the first that is a tile, if any is.
    probe: Option<TokenStream>,
    /// Each one, to be used once. A literal has taken its neighbours' element type.
    pub values: Vec<TokenStream>,
    ends: Vec<Ends>,
    bindings: Vec<(Ident, TokenStream)>,
}

impl Operands {
    /// Operand `at`, as a tile if any operand is one.
    pub fn lifted(&self, at: usize) -> TokenStream {
        let value = &self.values[at];
        self.probe
            .as_ref()
            .map_or(value.clone(), |probe| probed(probe, "lift", self.ends[at], value.clone()))
    }

    /// Evaluates the operands, and then `result`.
    pub fn around(&self, result: TokenStream) -> TokenStream {
        if self.bindings.is_empty() {
            return result;
        }
        let (names, values): (Vec<_>, Vec<_>) = self.bindings.iter().cloned().unzip();
        quote!(match (#(#values,)*) { (#(#names,)*) => #result })
    }
}

impl Rewriter<'_> {
    /// Whether `expr` is sure to be a compile-time value, and so can stay as it is.
    pub(super) fn is_constant(&self, expr: &Expr) -> bool {
        match bare(expr) {
            Expr::Lit(_) | Expr::Const(_) => true,
            Expr::Path(_) => self.scope.root(expr).is_none_or(|it| it.role == Role::Constant),
            Expr::Unary(it) => !matches!(it.op, UnOp::Deref(_)) && self.is_constant(&it.expr),
            Expr::Binary(it) => {
                // A constant of a generic type needs its literal converted.
                let generic = |side: &Expr| {
                    matches!(bare(side), Expr::Path(it) if it.path.segments.len() > 1)
                        || self.scope.root(side).is_some()
                };
                let converts = |a: &Expr, b: &Expr| is_literal(a) && generic(b);
                !assigns(it.op)
                    && !may_divide_by_zero(it)
                    && self.is_constant(&it.left)
                    && self.is_constant(&it.right)
                    && !converts(&it.left, &it.right)
                    && !converts(&it.right, &it.left)
            }
            Expr::Cast(it) => is_native(&it.ty) && is_literal(&it.expr),
            Expr::Array(it) => it.elems.iter().all(|item| self.is_constant(item)),
            _ => false,
        }
    }

    pub(super) fn operands(&mut self, exprs: &[&Expr]) -> Operands {
        let simple =
            exprs.iter().all(|expr| is_literal(expr) || matches!(bare(expr), Expr::Path(_)));
        let ends = exprs.iter().map(Ends::of).collect();
        let mut operands = Operands { probe: None, values: Vec::new(), ends, bindings: Vec::new() };
        for (at, expr) in exprs.iter().enumerate() {
            let mut value = self.expr(expr);
            if !is_literal(expr) {
                if !simple {
                    let name = stand_in(&format!("operand{at}"), expr);
                    operands.bindings.push((name.clone(), value));
                    value = name.into_token_stream();
                }
                operands.probe = Some(match operands.probe {
                    Some(earlier) => quote!(#earlier.or(&#value)),
                    None => probe(&value),
                });
            }
            operands.values.push(value);
        }
        for (value, expr) in operands.values.iter_mut().zip(exprs) {
            if let Some(probe) = operands.probe.as_ref().filter(|_| is_literal(expr)) {
                *value = beside(probe, expr);
            }
        }
        operands
    }

    pub(super) fn binary(&mut self, binary: &ExprBinary) -> TokenStream {
        let ExprBinary { left, op, right, .. } = binary;
        let value = if matches!(op, BinOp::And(_) | BinOp::Or(_)) {
            return self.short_circuit(binary);
        } else if assigns(*op) {
            self.compound_assign(binary)
        } else if let Some(function) = comparison(*op) {
            let compare = |a: &TokenStream, b: &TokenStream| {
                let (a, b) = (borrow(left, a), borrow(right, b));
                Ends::of(binary).call(function, quote!(#a, #b))
            };
            if is_literal(left) || is_literal(right) {
                let operands = self.operands(&[left, right]);
                operands.around(compare(&operands.values[0], &operands.values[1]))
            } else {
                compare(&self.operand(left), &self.operand(right))
            }
        } else if may_divide_by_zero(binary)
            && !self.in_untyped_closure
            && self.origin(left).or(self.origin(right)).is_none()
        {
            let (operands, held) = (self.operands(&[left, right]), stand_in("dividend", left));
            let value =
                if is_literal(left) { operands.lifted(0) } else { operands.values[0].clone() };
            let dividend = probed(&probe(&held), "dividend", Ends::of(left), quote!(#held));
            let right = &operands.values[1];
            operands.around(quote!(match (#value,) { (#held,) => #dividend #op #right }))
        } else if is_literal(left) || is_literal(right) {
            let operands = self.operands(&[left, right]);
            let left =
                if is_literal(left) { operands.lifted(0) } else { operands.values[0].clone() };
            let right = &operands.values[1];
            operands.around(quote!(#left #op #right))
        } else {
            let (left, right) = (self.operand(left), self.operand(right));
            quote!(#left #op #right)
        };
        self.at(binary, value)
    }

    pub(super) fn unary(&mut self, unary: &ExprUnary) -> Option<TokenStream> {
        let op = unary.op;
        if matches!(op, UnOp::Deref(_)) {
            return None;
        }
        let operand = self.operand(&unary.expr);
        Some(self.at(unary, quote!(#op #operand)))
    }

    /// Rust has no `as` to `f16` or a type parameter, so such a cast always gives a tile.
    pub(super) fn cast(&mut self, cast: &ExprCast) -> TokenStream {
        let ExprCast { expr, as_token, ty, .. } = cast;
        let span = generated(as_token.span);
        let value = if is_native(ty) {
            let (operands, plain) = (self.operands(&[expr]), hidden("plain"));
            let (value, probe) = (&operands.values[0], &operands.probe);
            let cast = quote_spanned!(span=> #probe.cast::<#ty>(#value, |#plain| #plain as #ty));
            operands.around(cast)
        } else {
            let value = self.expr(expr);
            // Left to itself an integer literal would be an `i32`, which may be too narrow.
            let value = if is_literal(expr) && !has_float(expr) {
                quote_spanned!(span=> ::tile_kernel::scalar::<i64>(#value))
            } else {
                Ends::of(expr).call("run_time", value)
            };
            quote_spanned!(span=> #value.cast::<#ty>())
        };
        self.at(cast, value)
    }

    /// If any item is a tile, all become tiles.
    pub(super) fn array(&mut self, array: &ExprArray) -> Option<TokenStream> {
        let items: Vec<_> = array.elems.iter().collect();
        if items.len() < 2 {
            return None;
        }
        let operands = self.operands(&items);
        let items = (0..items.len()).map(|at| operands.lifted(at));
        Some(self.at(array, operands.around(quote!([#(#items),*]))))
    }
}
