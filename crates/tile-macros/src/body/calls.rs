//! Calls. Those of the language are known by name, for the sake of their index lists, shapes and
//! literals.

use proc_macro2::{Delimiter, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::punctuated::Punctuated;

use syn::{Expr, ExprCall, ExprMethodCall, PathArguments, Token};

use super::habits::is_negative;
use super::operators::{beside, is_literal, probe, probe_element, probed};
use super::origin::Need;
use super::scope::{Access, Role, root_name};
use super::views::LOANS;
use super::{Rewriter, refuse};
use crate::syntax::{Ends, bare, callee, generated, hidden};
use crate::types::is_native;

/// What an argument is.
#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Plain,
    Index,
    /// A range for each axis of a tensor.
    Ranges,
    Shape,
    Extent,
    /// A value of the element type, which a literal takes.
    Element,
    /// A closure whose parameters' types are inferred.
    Closure,
}

/// Methods that numbers and tiles both have, so that a constant can be the receiver of a tile.
const SYMMETRIC: &[&str] = &[
    "min",
    "max",
    "clamp",
    "mul_add",
    "div_ceil",
    "div_euclid",
    "rem_euclid",
    "abs_diff",
    "mul_hi",
    "next_multiple_of",
    "is_multiple_of",
    "saturating_add",
    "saturating_sub",
    "saturating_mul",
    "wrapping_add",
    "wrapping_sub",
    "wrapping_mul",
    "wrapping_div",
    "wrapping_rem",
    "overflowing_add",
    "overflowing_sub",
    "overflowing_mul",
];

/// Types that change behind a shared reference, which no borrow could guard in a branch or a loop.
const CELLS: &[&str] = &["Cell", "RefCell", "OnceCell", "OnceLock", "Mutex", "RwLock"];

/// Methods by which those types change.
const CELL_METHODS: &[&str] = &[
    "set",
    "replace",
    "replace_with",
    "take",
    "swap",
    "update",
    "borrow_mut",
    "try_borrow_mut",
    "get_or_init",
    "lock",
    "try_lock",
    "write",
    "try_write",
    "store",
    "compare_exchange",
];

fn method_slots(name: &str) -> &'static [Slot] {
    match name {
        "load" => &[Slot::Index, Slot::Shape],
        "load_or" | "load_at" => &[Slot::Index, Slot::Shape, Slot::Element],
        "store" | "store_at" | "gather" | "gather_or" | "scatter" => &[Slot::Index, Slot::Element],
        "gather_where" | "scatter_where" => &[Slot::Plain, Slot::Index, Slot::Element],
        _ if name.starts_with("atomic") => &[Slot::Index, Slot::Element, Slot::Element],
        _ if is_update(name) => &[Slot::Element, Slot::Element],
        "slice" | "slice_mut" => &[Slot::Ranges],
        "shift" => &[Slot::Plain, Slot::Plain, Slot::Element],
        "fold_axis" | "scan_axis" | "rscan_axis" => &[Slot::Plain, Slot::Element, Slot::Closure],
        "reshape" | "broadcast" => &[Slot::Shape],
        "fill" => &[Slot::Element],
        "map" => &[Slot::Closure],
        _ => &[],
    }
}

fn function_slots(name: &str) -> &'static [Slot] {
    match name {
        "zeros" => &[Slot::Shape],
        "full" => &[Slot::Shape, Slot::Element],
        "rand" | "randn" | "rand_bits" => &[Slot::Plain, Slot::Plain, Slot::Shape],
        "arange" => &[Slot::Extent],
        "scalar" => &[Slot::Element],
        "select" => &[Slot::Plain, Slot::Element, Slot::Element],
        _ => &[],
    }
}

impl Rewriter<'_> {
    pub(super) fn call(&mut self, call: &ExprCall) -> TokenStream {
        if makes_cell(call) {
            let fix = "use `let mut`, or `#[constant] let mut` for a compile-time variable";
            return refuse(&call.func, "interior mutability", fix);
        }
        if let Some(method) = self.as_method(call) {
            return self.method_call(&method);
        }
        self.scope.note_call(&call.func);
        let (function, segment) = (self.operand(&call.func), callee(call));
        let name = segment.map(|it| it.ident.to_string()).unwrap_or_default();
        let element = segment.and_then(|it| match &it.arguments {
            PathArguments::AngleBracketed(types) => types.args.first(),
            _ => None,
        });
        let element = element.map(probe_element);
        let parens = Ends::of(call);
        let arguments: Vec<_> = call.args.iter().collect();
        let value = match arguments[..] {
            [_, a, b]
                if name == "select" && element.is_none() && is_literal(a) != is_literal(b) =>
            {
                let (mask, arms) = (self.expr(arguments[0]), self.operands(&[a, b]));
                let (values, held) = (&arms.values, hidden("mask"));
                let select = arms.around(quote!(#function(#held, #(#values),*)));
                quote!(match (#mask,) { (#held,) => #select })
            }
            _ => {
                let slots = function_slots(&name);
                let arguments = if slots.is_empty() && self.may_be_plain(call) {
                    self.plain_arguments(call)
                } else {
                    self.arguments(&call.args, slots, element.as_ref())
                };
                let arguments = parens.group(Delimiter::Parenthesis, arguments);
                quote!(#function #arguments)
            }
        };
        self.at(call, value)
    }

    /// `f32::max(a, b)` or `cmp::max(a, b)` of run-time values, as `a.max(b)`.
    fn as_method(&self, call: &ExprCall) -> Option<ExprMethodCall> {
        let Expr::Path(function) = bare(&call.func) else { return None };
        let (owner, method) =
            (&function.path.segments.iter().nth_back(1)?.ident, &callee(call)?.ident);
        let is_method = (owner == "cmp" || is_native(&syn::parse_quote!(#owner)))
            && !method.to_string().starts_with("from")
            && call.args.iter().any(|argument| self.origin(argument).is_some());
        let mut arguments = call.args.iter().filter(|_| is_method).cloned();
        let (receiver, span) = (arguments.next()?, call.paren_token.span.join());
        Some(ExprMethodCall {
            attrs: Vec::new(),
            receiver: syn::parse_quote_spanned!(generated(span)=> (#receiver)),
            dot_token: Token![.](method.span()),
            method: method.clone(),
            turbofish: None,
            paren_token: call.paren_token,
            args: arguments.collect(),
        })
    }

    pub(super) fn method_call(&mut self, call: &ExprMethodCall) -> TokenStream {
        let ExprMethodCall { receiver, dot_token, method, turbofish, args, .. } = call;
        let (name, ends) = (method.to_string(), Ends::of(call));
        let invoke = |receiver: &TokenStream, arguments| {
            let arguments = ends.group(Delimiter::Parenthesis, arguments);
            quote!(#receiver #dot_token #method #turbofish #arguments)
        };
        let reshapes_tensor = name.starts_with("reshape") && self.is_tensor(receiver);
        let slots = if reshapes_tensor { &[Slot::Index] } else { method_slots(&name) };
        // With more arguments than the language's method, it is a user's of the same name.
        let slots = if args.len() > slots.len() { &[] } else { slots };
        let is_place = root_name(receiver).is_some();
        let has_literal =
            args.iter().zip(slots).any(|(it, &slot)| slot == Slot::Element && is_literal(it));
        let value = if SYMMETRIC.contains(&name.as_str()) && !args.is_empty() {
            let operands =
                self.operands(&[&**receiver].into_iter().chain(args).collect::<Vec<_>>());
            let (receiver, arguments) = (operands.lifted(0), &operands.values[1..]);
            operands.around(invoke(&receiver, quote!(#(#arguments),*)))
        } else if has_literal && !is_place {
            let (receiver, held) = (self.expr(receiver), hidden("receiver").into_token_stream());
            let call = invoke(&held, self.arguments(args, slots, Some(&probe(&held))));
            quote!(match (#receiver,) { (#held,) => #call })
        } else {
            let only_lends = LOANS.contains(&name.as_str()) && self.is_tensor(receiver);
            self.scope.note(receiver, if only_lends { Access::Read } else { Access::Receive });
            let receiver = self.operand(receiver);
            let element = has_literal.then(|| probe(&receiver));
            invoke(&receiver, self.arguments(args, slots, element.as_ref()))
        };
        let role = self.scope.root(receiver).map(|binding| binding.role);
        let changes_cell = CELL_METHODS.contains(&name.as_str()) || name.starts_with("fetch_");
        let value = if is_place && !matches!(role, Some(Role::Tensor | Role::Fixed)) && changes_cell
        {
            let (place, at) = (self.operand(receiver), Ends::of(receiver));
            let check = probed(
                &probe(&place),
                "refuse_cell",
                at,
                at.group(Delimiter::Parenthesis, quote!()),
            );
            quote!({ if false { #check; } #value })
        } else {
            value
        };
        // In a chain, an op belongs to its own link.
        let site = if is_place { ends } else { Ends(method.span(), ends.1) };
        self.source.at(ends, site, value)
    }

    /// `element` is a probe of the type that literals take, where that is known.
    fn arguments(
        &mut self,
        arguments: &Punctuated<Expr, Token![,]>,
        slots: &[Slot],
        element: Option<&TokenStream>,
    ) -> TokenStream {
        let slots = slots.iter().chain(std::iter::repeat(&Slot::Plain));
        let arguments =
            arguments.iter().zip(slots).map(|(expr, slot)| match (slot, bare(expr), element) {
                (Slot::Index, Expr::Array(list), _) if list.elems.is_empty() => {
                    quote!([0_usize; 0])
                }
                (Slot::Index, Expr::Array(list), _) => {
                    let items =
                        list.elems.iter().map(|it| Ends::of(it).call("index", self.expr(it)));
                    quote_spanned!(list.bracket_token.span.join()=> [#(#items),*])
                }
                (Slot::Index, ..) if self.origin(expr).is_some() => {
                    Ends::of(expr).call("IndexList::checked", self.expr(expr))
                }
                (Slot::Ranges, Expr::Array(list), _) => self.ranges(list),
                (Slot::Shape, Expr::Array(list), _) => {
                    let items = list.elems.iter().map(|item| self.extent(item));
                    quote_spanned!(list.bracket_token.span.join()=> [#(#items),*])
                }
                (Slot::Shape, ..) if self.origin(expr).is_some() => {
                    self.constant(expr, Need::Shape)
                }
                (Slot::Extent, ..) => self.extent(expr),
                (Slot::Element, _, Some(probe)) if is_literal(expr) => beside(probe, expr),
                (Slot::Closure, Expr::Closure(closure), _) => self.closure(closure, true),
                _ => self.expr(expr),
            });
        quote!(#(#arguments),*)
    }

    fn extent(&mut self, expr: &Expr) -> TokenStream {
        if is_negative(expr) {
            let fix = "write the extent out; `x.shape().elements()` is the number of lanes";
            Ends::of(expr).error("an extent is never inferred, and cannot be negative", fix)
        } else if self.is_constant(expr) {
            self.expr(expr)
        } else if self.origin(expr).is_some() {
            self.constant(expr, Need::Shape)
        } else {
            Ends::of(expr).call("Extent::get", self.expr(expr))
        }
    }
}

pub fn makes_cell(call: &ExprCall) -> bool {
    let Expr::Path(function) = bare(&call.func) else { return false };
    let owner = function.path.segments.iter().nth_back(1).map(|it| it.ident.to_string());
    owner.is_some_and(|owner| CELLS.contains(&owner.as_str()) || owner.starts_with("Atomic"))
}

fn is_update(name: &str) -> bool {
    name.starts_with("atomic_")
        || name.starts_with("fetch_")
        || matches!(name, "swap" | "compare_exchange")
}

/// Whether `expr` does something besides giving a tile, which may therefore go unused.
pub(super) fn is_atomic_update(expr: &Expr) -> bool {
    matches!(bare(expr), Expr::MethodCall(call) if is_update(&call.method.to_string()))
}
