//! Which variables are in scope, and which outer ones each branch or loop names.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Expr, Lifetime, Member, UnOp};

use super::operators::probe;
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
    /// The hidden variable of a place to jump to.
    Exit,
    /// Stands for a place to jump to that needs no variable.
    Stop,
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
    /// Whether it is a compile-time value that can be changed.
    mutable: bool,
    /// Whether something has been assigned through it.
    written_through: bool,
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
    /// How many regions are around it.
    level: usize,
    guardable: bool,
    uses: Vec<Use>,
}

struct Use {
    binding: usize,
    name: Ident,
    role: Role,
    /// Where it is first changed, or may be.
    changed: Option<Ends>,
    /// Whether it is mutable at compile time, and is used in a way that may change it.
    touched: bool,
    /// The paths of fields that may be changed, none of them within another.
    parts: Vec<Vec<Member>>,
}

impl Scope {
    pub fn bind(&mut self, name: &Ident, role: Role, origin: Option<Origin>) {
        self.bindings.push(Binding {
            name: name.clone(),
            role,
            origin,
            mutable: false,
            written_through: false,
        });
    }

    /// Says that the last variable bound is a compile-time value that can be changed.
    pub fn mark_mutable(&mut self) {
        self.bindings.last_mut().expect("a variable is bound").mutable = true;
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

    /// The variable that `name` means. Of several with its spelling, that is the last from the same
    /// `macro_rules!` expansion.
    fn position(&self, name: &Ident) -> Option<usize> {
        let spelt = (0..self.depth()).rev().filter(|&at| self.bindings[at].name == *name);
        let spelt: Vec<_> = spelt.collect();
        let same_hygiene = |&at: &usize| hygiene(&self.bindings[at].name) == hygiene(name);
        match spelt[..] {
            [] | [_] => spelt.first().copied(),
            [last, ..] => Some(spelt.iter().copied().find(same_hygiene).unwrap_or(last)),
        }
    }

    /// Whether anything has been assigned through a variable bound since `depth`, and still in scope.
    pub fn is_written_through(&self, depth: usize) -> bool {
        self.bindings[depth..].iter().any(|binding| binding.written_through)
    }

    /// Records a call of `callee`, which changes it if it is an `FnMut`.
    pub fn note_call(&mut self, callee: &Expr) {
        if self.root(callee).is_some_and(|it| it.mutable) {
            self.note(callee, Access::Receive);
        }
    }

    /// Records a jump to `exit` in each open region that it leaves.
    pub fn note_jump(&mut self, exit: &Ident) {
        self.note(&syn::parse_quote!(#exit), Access::Write);
    }

    /// Whether a jump has left the innermost open region so far.
    pub fn region_jumps(&self) -> bool {
        self.regions.last().is_some_and(Region::jumps)
    }

    /// Records a use of the place `expr` in each open region that its variable is outside.
    pub fn note(&mut self, expr: &Expr, access: Access) {
        let Some((name, binding)) = root_name(expr).and_then(|it| Some((it, self.position(it)?)))
        else {
            return;
        };
        let Binding { mut role, mutable, .. } = self.bindings[binding];
        // Only a `&mut` can be written through without being `mut`.
        if role == Role::Value && access == Access::Write && !matches!(bare(expr), Expr::Path(_)) {
            role = Role::Reference;
            self.bindings[binding].written_through = true;
        }
        let touched = mutable && access > Access::Read;
        // Which tensor a `mut` name stands for is a compile-time value, which a region cannot change.
        if touched && role == Role::Tensor {
            role = Role::Constant;
        }
        // Borrowing a captured variable mutably for no reason would make a closure `FnMut`.
        let least = match role {
            Role::Reference if binding >= self.captured => Access::Read,
            Role::Variable if binding >= self.captured => Access::Receive,
            _ => Access::Write,
        };
        let changed = (access >= least).then(|| Ends::of(expr));
        for region in self.regions.iter_mut().filter(|region| binding < region.outer) {
            let at = region.uses.iter().position(|known| known.binding == binding);
            let at = at.unwrap_or_else(|| {
                region.uses.push(Use::new(binding, name, role));
                region.uses.len() - 1
            });
            let known = &mut region.uses[at];
            known.changed = known.changed.or(changed);
            known.touched |= touched;
            if matches!(role, Role::Reference | Role::Constant) {
                known.role = role;
            }
            if changed.is_some() {
                known.add_part(fields(expr).0);
            }
        }
    }

    pub fn open_region(&mut self) {
        let (outer, level) = (self.depth(), self.regions.len());
        self.regions.push(Region { outer, level, guardable: false, uses: Vec::new() });
    }

    /// Opens the region of an arm or a body, to whose end a jump skips.
    pub fn open_guardable_region(&mut self) {
        self.open_region();
        self.regions.last_mut().expect("a region is open").guardable = true;
    }

    /// The label of the innermost such region of this function or closure.
    pub fn guarded_label(&self) -> Option<Lifetime> {
        let region = self.regions.iter().rfind(|it| it.guardable && it.outer > self.captured);
        region.map(|region| region.label("guarded"))
    }

    pub fn close_region(&mut self) -> Region {
        self.regions.pop().expect("a region is open")
    }
}

impl Region {
    /// A label that no region around it has.
    pub fn label(&self, name: &str) -> Lifetime {
        Lifetime::new(&format!("'__{name}{}", self.level), Span::mixed_site())
    }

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

    /// The parts of those that it may change, to be read. What is not a run-time value is `None`.
    pub fn watched(&self) -> Option<TokenStream> {
        let mut places = Vec::new();
        for Use { name, parts, .. } in self.carried().filter(|it| it.role != Role::Exit) {
            places.extend(parts.iter().map(|fields| quote!(#name #(.#fields)*)));
        }
        let probes = places.iter().map(probe);
        (!places.is_empty()).then(|| quote!(&[#(#probes.watched(&#places)),*]))
    }

    pub fn names(&self) -> TokenStream {
        let names = (self.carried())
            .map(|it| if it.role == Role::Exit { String::new() } else { it.name.to_string() });
        quote!(&[#(#names),*])
    }

    /// Borrows of the other values through which it could change something. Rustc shows them at
    /// `keyword`.
    pub fn borrows(&self, keyword: Span) -> TokenStream {
        let held = |it: &&Use| {
            !it.is_carried() && !matches!(it.role, Role::Fixed | Role::Tensor | Role::Stop)
        };
        let borrows = self.uses.iter().filter(held).map(|it| {
            let mut name = it.name.clone();
            name.set_span(name.span().located_at(keyword));
            quote_spanned!(keyword=> &#name)
        });
        quote_spanned!(generated(keyword)=> (#(#borrows,)*))
    }

    /// Whether a jump may leave it.
    pub fn jumps(&self) -> bool {
        self.uses.iter().any(|it| matches!(it.role, Role::Exit | Role::Stop))
    }

    /// The exits outside it that it may take.
    pub fn exits(&self) -> Vec<&Ident> {
        self.uses.iter().filter(|it| it.role == Role::Exit).map(|it| &it.name).collect()
    }

    /// This region, taking `exit` too.
    pub fn with_exit(mut self, exit: &Ident) -> Region {
        if !self.exits().contains(&exit) {
            let changed = Some(Ends::of(exit));
            self.uses.push(Use { changed, ..Use::new(self.outer, exit, Role::Exit) });
        }
        self
    }

    /// Words for a compile-time variable that it may change.
    pub fn touched_constant(&self) -> Option<String> {
        let name = &self.uses.iter().find(|it| it.touched)?.name;
        Some(format!("`{name}` is a compile-time value"))
    }

    /// A `#[constant]` variable that it plainly changes, and where.
    pub fn changed_constant(&self) -> Option<(&Ident, Ends)> {
        let mut constants = self.uses.iter().filter(|it| it.role == Role::Constant);
        constants.find_map(|it| Some((&it.name, it.changed?)))
    }
}

impl Use {
    fn new(binding: usize, name: &Ident, role: Role) -> Use {
        Use { binding, name: name.clone(), role, changed: None, touched: false, parts: Vec::new() }
    }

    fn add_part(&mut self, part: Vec<Member>) {
        if !self.parts.iter().any(|whole| part.starts_with(whole)) {
            self.parts.retain(|known| !known.starts_with(&part));
            self.parts.push(part);
        }
    }

    fn is_carried(&self) -> bool {
        self.changed.is_some() && matches!(self.role, Role::Variable | Role::Reference | Role::Exit)
    }
}

/// Equal for two names that come from the same macro expansion. Stable Rust can compare spans only
/// by their text, so each is first moved to one place.
fn hygiene(name: &Ident) -> String {
    format!("{:?}", name.span().located_at(Span::call_site()))
}

/// The fields that the place `expr` starts with, and whether they are all of it.
fn fields(expr: &Expr) -> (Vec<Member>, bool) {
    match bare(expr) {
        Expr::Field(field) => {
            let (mut path, is_whole) = fields(&field.base);
            path.extend(is_whole.then(|| field.member.clone()));
            (path, is_whole)
        }
        Expr::Index(syn::ExprIndex { expr, .. }) | Expr::Unary(syn::ExprUnary { expr, .. }) => {
            (fields(expr).0, false)
        }
        _ => (Vec::new(), true),
    }
}

/// Whether `expr` is a name followed by fields alone.
pub fn is_field_path(expr: &Expr) -> bool {
    root_name(expr).is_some() && fields(expr).1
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
