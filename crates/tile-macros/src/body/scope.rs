//! Which variables are in scope, and which outer ones each branch or loop names.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Expr, UnOp};

use super::origin::Origin;
use crate::syntax::{Ends, bare, generated};

/// What is known of a variable from how it was declared.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Immutable and of any type, so it may hold a `&mut`.
    Value,
    /// An immutable run-time value.
    Fixed,
    Tensor,
    /// Marked `#[constant]`.
    Constant,
    /// A run-time `let mut`.
    Variable,
    /// A parameter that is a `&mut` of a run-time value.
    Reference,
}

/// How an expression uses a variable.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Access {
    Read,
    /// As the receiver of a method, which may take `&mut self`.
    Receive,
    Write,
}

pub struct Binding {
    name: Ident,
    pub role: Role,
    /// Why it is a run-time value, if that can be seen.
    pub origin: Option<Origin>,
}

#[derive(Default)]
pub struct Scope {
    bindings: Vec<Binding>,
    regions: Vec<Region>,
    /// How many of the bindings are outside the innermost closure.
    pub captured: usize,
}

/// A branch or a loop, and what it does with the variables outside it.
pub struct Region {
    outer: usize,
    uses: Vec<Use>,
}

struct Use {
    binding: usize,
    name: Ident,
    role: Role,
    /// Where it is first changed, or may be.
    changed: Option<Ends>,
}

impl Scope {
    pub fn bind(&mut self, name: &Ident, role: Role, origin: Option<Origin>) {
        self.bindings.push(Binding { name: name.clone(), role, origin });
    }

    /// A mark to [leave](Scope::leave) to.
    pub fn depth(&self) -> usize {
        self.bindings.len()
    }

    pub fn leave(&mut self, depth: usize) {
        self.bindings.truncate(depth);
    }

    /// The variable that `expr` is, or is a part of.
    pub fn root(&self, expr: &Expr) -> Option<&Binding> {
        Some(&self.bindings[self.position(root_name(expr)?)?])
    }

    fn position(&self, name: &Ident) -> Option<usize> {
        self.bindings.iter().rposition(|binding| binding.name == *name)
    }

    /// Records a use of the place `expr` in each open region that its variable is outside.
    pub fn note(&mut self, expr: &Expr, access: Access) {
        let Some((name, binding)) = root_name(expr).and_then(|it| Some((it, self.position(it)?)))
        else {
            return;
        };
        let role = self.bindings[binding].role;
        // Borrowing a captured variable mutably for no reason would make a closure `FnMut`.
        let least = match role {
            Role::Reference if binding >= self.captured => Access::Read,
            Role::Variable if binding >= self.captured => Access::Receive,
            _ => Access::Write,
        };
        let changed = (access >= least).then(|| Ends::of(expr));
        for region in self.regions.iter_mut().filter(|region| binding < region.outer) {
            match region.uses.iter_mut().find(|known| known.binding == binding) {
                Some(known) => known.changed = known.changed.or(changed),
                None => region.uses.push(Use { binding, name: name.clone(), role, changed }),
            }
        }
    }

    pub fn open_region(&mut self) {
        self.regions.push(Region { outer: self.depth(), uses: Vec::new() });
    }

    pub fn close_region(&mut self) -> Region {
        self.regions.pop().expect("a region is open")
    }
}

impl Region {
    fn carried(&self) -> impl Iterator<Item = &Use> {
        self.uses.iter().filter(|it| it.is_carried())
    }

    /// The run-time variables that it may change.
    pub fn variables(&self) -> TokenStream {
        let places = self.carried().map(|Use { name, role, .. }| match role {
            Role::Reference => quote!(&mut *#name),
            _ => quote_spanned!(name.span()=> &mut #name),
        });
        quote!(&mut [#(#places),*])
    }

    pub fn names(&self) -> TokenStream {
        let names = self.carried().map(|it| it.name.to_string());
        quote!(&[#(#names),*])
    }

    /// Borrows of the other values through which it could change something. Rustc shows them at
    /// `keyword`.
    pub fn borrows(&self, keyword: Span) -> TokenStream {
        let held = |it: &&Use| !it.is_carried() && !matches!(it.role, Role::Fixed | Role::Tensor);
        let borrows = self.uses.iter().filter(held).map(|it| {
            let mut name = it.name.clone();
            name.set_span(name.span().located_at(keyword));
            quote_spanned!(keyword=> &#name)
        });
        quote_spanned!(generated(keyword)=> (#(#borrows,)*))
    }

    /// A `#[constant]` variable that it plainly changes, and where.
    pub fn changed_constant(&self) -> Option<(&Ident, Ends)> {
        let mut constants = self.uses.iter().filter(|it| it.role == Role::Constant);
        constants.find_map(|it| Some((&it.name, it.changed?)))
    }
}

impl Use {
    fn is_carried(&self) -> bool {
        self.changed.is_some() && matches!(self.role, Role::Variable | Role::Reference)
    }
}

/// The name that the place `expr` starts from.
pub fn root_name(expr: &Expr) -> Option<&Ident> {
    match bare(expr) {
        Expr::Path(path) => path.path.get_ident(),
        Expr::Field(field) => root_name(&field.base),
        Expr::Index(index) => root_name(&index.expr),
        Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => root_name(&unary.expr),
        _ => None,
    }
}
