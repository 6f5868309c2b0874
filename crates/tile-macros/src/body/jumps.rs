//! `break`, `continue` and `return`.
//!
//! Each place to jump to is a hidden variable, which branches and loops carry like any other. An
//! arm or a body with a jump in it is *guarded*:
//!
//! ```text
//! macro_rules! variables { () => { &mut [&mut x, &mut exit] } }
//! let mut guards = Guards::new(&["x", ""]);
//! let value = 'guarded: { Some(..) };
//! guards.close(variables!(), value);
//! ```
//!
//! A jump sets its exit and leaves `'guarded`. A branch or a loop that may have jumped opens a guard
//! over what follows. The list is a macro because that still names a variable that is shadowed.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{
    Block, Expr, ExprBlock, ExprBreak, ExprContinue, ExprReturn, Label, Lifetime, Stmt, Type,
};

use super::Rewriter;
use super::macros::never_returns;
use super::scope::{Region, Role};
use crate::syntax::{Ends, bare, generated, hidden, support};

/// What a jump can leave.
#[derive(Clone)]
pub enum Target {
    Loop { label: Option<Lifetime>, end: Ident, next: Ident, takes_value: bool },
    Block { label: Lifetime, end: Ident },
    Function { end: Ident, panic: Ident, returns: Returns },
}

/// What `return` does.
#[derive(Clone)]
pub enum Returns {
    /// It ends the block of a kernel.
    Block,
    /// It gives a run-time value, of this type if that is written.
    Value(Option<Box<Type>>),
    Constant,
}

/// `value` as an `Option`, which is `None` if it jumped away on every path. `tiles` is what to bring
/// out of the guards, from the variable `hidden("value")`.
fn guarded(region: &Region, value: TokenStream, tiles: TokenStream) -> TokenStream {
    let (variables, names, label) = (region.variables(), region.names(), region.label("guarded"));
    let (guards, held, new) =
        (hidden("guards"), hidden("value"), support(Span::mixed_site(), "Guards::new"));
    quote_spanned!(Span::mixed_site()=> {
        macro_rules! __variables { () => { #variables } }
        let mut #guards = #new(#names);
        let mut #held = #label: { ::core::option::Option::Some(#value) };
        #guards.close(__variables!(), #tiles);
        #held
    })
}

/// An arm's value as an `Option`.
pub fn guarded_arm(region: &Region, value: TokenStream) -> TokenStream {
    if !region.jumps() {
        return quote!(::core::option::Option::Some(#value));
    }
    let (probe, held) = (support(Span::mixed_site(), "probe_arm"), hidden("value"));
    guarded(region, value, quote!(#probe(&#held).tiles(&mut #held)))
}

/// A statement that runs `statements`.
pub fn guarded_body(region: &Region, statements: TokenStream) -> TokenStream {
    let body = guarded(region, quote!({ #statements }), quote!(::core::option::Option::None));
    quote!(let _: ::core::option::Option<()> = #body;)
}

/// Statements that guard what follows against the jumps out of `region`.
pub fn open_guard(region: &Region) -> TokenStream {
    let (guards, exits) = (hidden("guards"), region.exits());
    if exits.is_empty() {
        return TokenStream::new();
    }
    quote_spanned!(Span::mixed_site()=>
        #guards.open(&[#(#exits.taken()),*], __variables!());
        #(#exits.clear();)*
    )
}

/// Ends the guards that are open, so that the next one follows them and does not nest.
pub fn close_guards() -> TokenStream {
    let guards = hidden("guards");
    quote_spanned!(Span::mixed_site()=> #guards.close(__variables!(), ::core::option::Option::None);)
}

/// Words for a change that no guard can undo, as an `Option<&str>`.
pub fn unguarded(change: Option<String>) -> TokenStream {
    match change {
        Some(words) => quote!(::core::option::Option::Some(#words)),
        None => quote!(::core::option::Option::None),
    }
}

pub fn declare_exit(exit: &Ident) -> TokenStream {
    let new = support(Span::mixed_site(), "Exit::untaken");
    quote_spanned!(Span::mixed_site()=> let mut #exit = #new();)
}

impl Rewriter<'_> {
    /// Leaves the arm or body, with no value. Only a panic leaves a body that has no guards.
    fn skip_the_rest(&self) -> TokenStream {
        let span = Span::mixed_site();
        match self.scope.guarded_label() {
            Some(label) => quote_spanned!(span=> break #label ::core::option::Option::None),
            None => Ends(span, span).call("panicked", TokenStream::new()),
        }
    }

    /// What follows a panic. The block has ended, so the code after the arm needs no guard.
    pub(super) fn skip_after_panic(&mut self) -> TokenStream {
        let panic = self.targets.iter().rev().find_map(|target| match target {
            Target::Function { panic, .. } => Some(panic),
            _ => None,
        });
        self.scope.note_jump(panic.expect("a body is in a function"));
        self.skip_the_rest()
    }

    /// A new place to jump to.
    pub(super) fn exit(&mut self, role: Role) -> Ident {
        let name = hidden(&format!("exit{}", self.scope.depth()));
        self.scope.bind(&name, role, None);
        name
    }

    /// Goes on after `region` with the value in `outcome`, an `Option` that is `None` if every path
    /// jumped out of it.
    pub(super) fn resume(
        &mut self,
        region: &Region,
        outcome: TokenStream,
        diverges: bool,
    ) -> TokenStream {
        let (held, guard) = (hidden("outcome"), open_guard(region));
        let span = Span::mixed_site();
        if !region.jumps() {
            // Only an unrolled loop that reached a limit, which has been reported, gets no value.
            let stop = support(span, "fail");
            return quote_spanned!(span=>
                #outcome.unwrap_or_else(|| #stop(::core::format_args!("this loop never ends")))
            );
        }
        let skip = self.skip_the_rest();
        if diverges {
            return quote_spanned!(span=> { let _ = #outcome; #skip });
        }
        quote_spanned!(span=> match #outcome {
            ::core::option::Option::Some(#held) => { #guard #held }
            ::core::option::Option::None => #skip,
        })
    }

    /// The statement that takes `exit` with `value`, which has been made run-time.
    pub(super) fn take(&mut self, exit: &Ident, value: TokenStream, ends: Ends) -> TokenStream {
        self.scope.note_jump(exit);
        // The name has the user's hygiene, so that rustc shows a wrong type at the value alone.
        let held = Ident::new("__tile_value", ends.1);
        let value = if value.is_empty() { quote_spanned!(ends.0=> ()) } else { value };
        let call = ends.call("Exit::leave", quote!(&mut #exit, #held));
        quote_spanned!(Span::mixed_site()=> match #value { #held => #call };)
    }

    fn run_time_value(&mut self, value: &Expr, ty: Option<&Type>) -> TokenStream {
        match ty {
            Some(ty) => self.converted(value, ty),
            None => {
                let rewritten = self.expr(value);
                self.at(value, Ends::of(value).call("run_time", rewritten))
            }
        }
    }

    fn jump(
        &mut self,
        exit: &Ident,
        value: Option<&Expr>,
        ty: Option<&Type>,
        ends: Ends,
    ) -> TokenStream {
        let rewritten = value.map(|it| self.run_time_value(it, ty)).unwrap_or_default();
        let (take, skip) =
            (self.take(exit, rewritten, value.map_or(ends, Ends::of)), self.skip_the_rest());
        quote_spanned!(generated(ends.0)=> { #take #skip })
    }

    /// What a `break` or a `continue` with this label leaves.
    fn target(&self, wanted: Option<&Lifetime>) -> Option<Target> {
        let inside = self.targets.iter().rev();
        let mut inside = inside.take_while(|it| !matches!(it, Target::Function { .. }));
        let found = inside.find(|target| match target {
            Target::Loop { label, .. } => wanted.is_none() || label.as_ref() == wanted,
            Target::Block { label, .. } => Some(label) == wanted,
            Target::Function { .. } => false,
        });
        found.cloned()
    }

    pub(super) fn break_out(&mut self, jump: &ExprBreak) -> TokenStream {
        let ends = Ends::of(jump);
        match self.target(jump.label.as_ref()) {
            Some(Target::Loop { takes_value: false, .. }) if jump.expr.is_some() => ends.error(
                "only a `loop` or a labelled block takes a value from `break`",
                "assign the value to a `let mut` that is declared before the loop",
            ),
            Some(Target::Loop { end, .. } | Target::Block { end, .. }) => {
                self.jump(&end, jump.expr.as_deref(), None, ends)
            }
            _ => no_loop("break", ends),
        }
    }

    pub(super) fn next_iteration(&mut self, jump: &ExprContinue) -> TokenStream {
        match self.target(jump.label.as_ref()) {
            Some(Target::Loop { next, .. }) => self.jump(&next, None, None, Ends::of(jump)),
            _ => no_loop("continue", Ends::of(jump)),
        }
    }

    pub(super) fn early_return(&mut self, jump: &ExprReturn) -> TokenStream {
        let (ends, value) = (Ends::of(jump), jump.expr.as_deref());
        let function = self.targets.iter().rev().find_map(|target| match target {
            Target::Function { end, returns, .. } => Some((end.clone(), returns.clone())),
            _ => None,
        });
        match function.expect("a body is in a function") {
            (_, Returns::Block) if value.is_some() => {
                ends.error("a kernel returns nothing", "store the result in a `&mut Tensor`")
            }
            (end, Returns::Block) => {
                self.scope.note_jump(&end);
                let stop = self.at(jump, ends.call("end_block", TokenStream::new()));
                let skip = self.skip_the_rest();
                quote_spanned!(generated(ends.0)=> { #stop; #skip })
            }
            (end, Returns::Value(ty)) => self.jump(&end, value, ty.as_deref(), ends),
            (entry, Returns::Constant) => {
                let value = value.map_or(quote!(()), |value| self.expr(value));
                let value = self.at(jump, quote!(#entry.certain(#value)));
                quote_spanned!(generated(ends.0)=> { return #value })
            }
        }
    }

    /// The statements of a function or a closure.
    pub(super) fn function_body(&mut self, block: &Block, returns: Returns) -> TokenStream {
        let ty = match &returns {
            Returns::Value(ty) => ty.clone(),
            _ => None,
        };
        let finish = |this: &mut Self, value: &Expr| match &ty {
            Some(ty) if !diverges(value) => this.converted(value, ty),
            _ => this.expr(value),
        };
        let (outer, is_early) = (self.scope.depth(), returns_early(block));
        let end =
            self.exit(if matches!(returns, Returns::Value(_)) { Role::Exit } else { Role::Stop });
        let panic = self.exit(Role::Stop);
        self.targets.push(Target::Function { end: end.clone(), panic, returns: returns.clone() });
        let body = match returns {
            _ if !is_early => self.statements(block, finish),
            Returns::Constant => {
                let (here, body) =
                    (support(end.span(), "Entry::here"), self.statements(block, finish));
                quote!(let #end = #here(); #body)
            }
            Returns::Block => {
                self.scope.open_guardable_region();
                let body = self.statements(block, finish);
                guarded_body(&self.scope.close_region(), body)
            }
            Returns::Value(_) => {
                let (body, changed) = self.run_to_exit(block, &end, ty.as_deref());
                let annotation = ty.as_ref().map(|ty| self.types.traced(ty)).map(|traced| {
                    let exit = support(end.span(), "Exit");
                    quote!(let _: &#exit<#traced> = &#end;)
                });
                let (declare, ends) = (declare_exit(&end), Ends::of(block));
                let result = ends.call("Exit::result", quote!(#end, #changed));
                let result = self.source.at(ends, ends, result);
                quote!(#declare #annotation #body #result)
            }
        };
        self.targets.pop();
        self.scope.leave(outer);
        body
    }

    /// A statement that runs `block`, and takes `end` with its value if it gets that far. Also any
    /// [`unguarded`] change that it makes.
    fn run_to_exit(
        &mut self,
        block: &Block,
        end: &Ident,
        ty: Option<&Type>,
    ) -> (TokenStream, TokenStream) {
        self.scope.open_guardable_region();
        let body = if block_diverges(block) {
            let statements = self.statements(block, Self::expr);
            quote!({ #statements };)
        } else {
            let statements = self.statements(block, |this, value| this.run_time_value(value, ty));
            let ends = block.stmts.last().map_or(Ends::of(block), Ends::of);
            self.take(end, quote_spanned!(generated(block.span())=> { #statements }), ends)
        };
        let region = self.scope.close_region();
        (guarded_body(&region, body), unguarded(region.touched_constant()))
    }

    /// `'label: { .. }`.
    pub(super) fn labelled_block(&mut self, expr: &ExprBlock, label: &Label) -> TokenStream {
        let outer = self.scope.depth();
        self.scope.open_region();
        let end = self.exit(Role::Exit);
        self.targets.push(Target::Block { label: label.name.clone(), end: end.clone() });
        let (body, changed) = self.run_to_exit(&expr.block, &end, None);
        self.targets.pop();
        let region = self.scope.close_region();
        self.scope.leave(outer);
        let (declare, value) =
            (declare_exit(&end), self.resume(&region, quote!(#end.arrive(#changed)), false));
        self.source.at(Ends::of(expr), Ends::of(label), quote!({ #declare #body #value }))
    }
}

fn no_loop(keyword: &str, ends: Ends) -> TokenStream {
    let fix =
        "check the label; in a closure, such as that of `map`, `return` ends the work on one lane";
    ends.error(&format!("this `{keyword}` has no loop to leave"), fix)
}

/// Finds the jumps that leave a body.
struct Jumps<'a> {
    label: Option<&'a Label>,
    inner_loops: usize,
    returns: bool,
    breaks: bool,
}

impl<'ast> Visit<'ast> for Jumps<'_> {
    fn visit_expr(&mut self, expr: &'ast Expr) {
        let is_loop = matches!(expr, Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_));
        match expr {
            Expr::Closure(_) | Expr::Const(_) => return,
            Expr::Return(_) => self.returns = true,
            Expr::Break(ExprBreak { label: None, .. }) => self.breaks |= self.inner_loops == 0,
            Expr::Break(it) => self.breaks |= it.label.as_ref() == self.label.map(|it| &it.name),
            _ => {}
        }
        self.inner_loops += usize::from(is_loop);
        visit::visit_expr(self, expr);
        self.inner_loops -= usize::from(is_loop);
    }

    fn visit_item(&mut self, _: &'ast syn::Item) {}
}

fn jumps<'a>(body: &Block, label: Option<&'a Label>) -> Jumps<'a> {
    let mut found = Jumps { label, inner_loops: 0, returns: false, breaks: false };
    found.visit_block(body);
    found
}

fn returns_early(body: &Block) -> bool {
    jumps(body, None).returns
}

/// Whether `expr` plainly never gives a value.
pub fn diverges(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Break(_) | Expr::Continue(_) | Expr::Return(_) => true,
        Expr::Block(it) => it.label.is_none() && block_diverges(&it.block),
        Expr::If(it) => {
            it.else_branch.as_ref().is_some_and(|(_, arm)| diverges(arm))
                && block_diverges(&it.then_branch)
        }
        Expr::Match(it) => it.arms.iter().all(|arm| diverges(&arm.body)),
        Expr::Loop(it) => !jumps(&it.body, it.label.as_ref()).breaks,
        Expr::Macro(it) => never_returns(&it.mac),
        _ => false,
    }
}

pub fn block_diverges(block: &Block) -> bool {
    block.stmts.iter().any(|statement| match statement {
        Stmt::Expr(expr, _) => diverges(expr),
        Stmt::Macro(it) => never_returns(&it.mac),
        _ => false,
    })
}
