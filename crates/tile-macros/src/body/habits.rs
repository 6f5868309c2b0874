//! Habits from Triton, NumPy and host Rust that rustc alone would explain badly.
//!
//! Each is told from its syntax alone.

use proc_macro2::TokenStream;
use syn::{BinOp, Expr, ExprCall, ExprMethodCall, Member, UnOp};

use super::Rewriter;
use super::operators::{comparison, has_float, is_literal};
use crate::syntax::{Ends, bare, callee};

pub fn is_negative(expr: &Expr) -> bool {
    matches!(bare(expr), Expr::Unary(it) if matches!(it.op, UnOp::Neg(_)) && is_literal(&it.expr))
}

fn is_comparison(expr: &Expr) -> bool {
    matches!(bare(expr), Expr::Binary(it) if comparison(it.op).is_some())
}

impl Rewriter<'_> {
    /// The error for `expr`, if it is such a habit.
    pub(super) fn habit(&self, expr: &Expr) -> Option<TokenStream> {
        let (problem, fix) = match expr {
            Expr::Binary(it) if self.is_tensor(&it.left) && matches!(it.op, BinOp::Add(_)) => (
                "a tensor is not a pointer or a tile, so nothing can be added to it",
                "read a tile with `x.load([index], [extent])`, or elements at offsets with `x.gather([offsets])`",
            ),
            Expr::Binary(it)
                if matches!(it.op, BinOp::BitXor(_))
                    && is_literal(&it.right)
                    && has_float(&it.right) =>
            {
                ("`^` is exclusive or, not a power", "write `x * x` or `x.powf(p)`")
            }
            Expr::Binary(it)
                if matches!(it.op, BinOp::Mul(_))
                    && [&it.left, &it.right].iter().any(|it| is_comparison(it)) =>
            {
                (
                    "a mask is not a number",
                    "write `select(mask, x, 0.0)`, or convert the mask with `as`",
                )
            }
            Expr::Field(it) if self.is_tensor(&it.base) => {
                ("a tensor has no fields", "its extent along an axis is `x.dim(axis)`")
            }
            Expr::Field(it) if matches!(&it.member, Member::Named(name) if name == "T") => {
                ("there is no `.T`", "write `.transpose()`")
            }
            Expr::Call(call) => return ranged_arange(call),
            Expr::MethodCall(call) if converts_by_argument(call) => {
                ("a type is not an argument", "write `x.cast::<T>()` or `x as T`")
            }
            Expr::MethodCall(call) => return negative_axis(call),
            _ => return None,
        };
        Some(Ends::of(expr).error(problem, fix))
    }
}

/// Whether `call` is like `x.to(f16)`.
fn converts_by_argument(call: &ExprMethodCall) -> bool {
    let is_type = |it: &Expr| matches!(it, Expr::Path(it) if ["f16", "bf16", "f32", "f64", "i32", "i64"].iter().any(|name| it.path.is_ident(name)));
    ["to", "astype", "cast"].iter().any(|name| call.method == name) && call.args.iter().any(is_type)
}

fn ranged_arange(call: &ExprCall) -> Option<TokenStream> {
    (callee(call)?.ident == "arange" && call.args.len() == 2).then(|| {
        let fix = "write `arange(n)`, which counts from 0, and add the start to it";
        Ends::of(&call.args).error("`arange` takes only a length", fix)
    })
}

fn negative_axis(call: &ExprMethodCall) -> Option<TokenStream> {
    let (name, axis) = (call.method.to_string(), call.args.first()?);
    ((name.ends_with("_axis") || name == "dim") && is_negative(axis)).then(|| {
        let fix = "count from the front, from 0; a tile's last axis is `x.shape().rank() - 1`";
        Ends::of(axis).error("an axis cannot be negative", fix)
    })
}
