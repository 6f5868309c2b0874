//! `for`, `while` and `loop`, on the device or unrolled. A `while` is a `loop` with a `break`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Block, Expr, ExprForLoop, ExprRange, Label, RangeLimits, parse_quote_spanned};

use super::Rewriter;
use super::jumps::{
    Target, close_guards, declare_exit, diverges, guarded_body, open_guard, unguarded,
};
use super::operators::{has_float, is_literal, probe, probed};
use super::origin::{Cause, Need, Origin};
use super::scope::{Region, Role};
use crate::syntax::{Ends, bare, generated, hidden_at, support};

/// A loop of any kind.
struct Repeat<'a> {
    keyword: Span,
    label: Option<&'a Label>,
    /// Its pattern and items, if it is a `for`.
    over: Option<&'a ExprForLoop>,
    body: &'a Block,
    takes_value: bool,
    /// Whether it has no `break`, and no end of its own.
    diverges: bool,
}

/// A loop's body, rewritten.
struct Iteration {
    pattern: TokenStream,
    /// Statements, which leave `next` taken if any path goes on to the next iteration.
    code: TokenStream,
    next: Ident,
    end: Ident,
    /// What the body does with everything outside it, `end` included.
    inside: Region,
    /// The same without `end`.
    whole: Region,
    has_jumps: bool,
    /// Whether it assigns through its item.
    writes_items: bool,
}

impl Rewriter<'_> {
    /// `expr` rewritten, if it is a loop.
    pub(super) fn any_loop(&mut self, expr: &Expr, unroll: bool) -> Option<TokenStream> {
        let guarded: Block;
        let (keyword, label, body, last) = match expr {
            Expr::ForLoop(it) => (it.for_token.span, &it.label, &it.body, Ends::of(&it.expr).1),
            Expr::Loop(it) => (it.loop_token.span, &it.label, &it.body, it.loop_token.span),
            Expr::While(it) => {
                let (keyword, condition, body) = (it.while_token.span, &it.cond, &it.body);
                let branch = syn::ExprIf {
                    cond: condition.clone(),
                    then_branch: body.clone(),
                    ..parse_quote_spanned!(keyword=> if true {} else { break })
                };
                guarded = Block { stmts: vec![syn::Stmt::Expr(branch.into(), None)], ..*body };
                (keyword, &it.label, &guarded, Ends::of(condition).1)
            }
            _ => return None,
        };
        let over = if let Expr::ForLoop(it) = expr { Some(it) } else { None };
        let (label, takes_value) = (label.as_ref(), matches!(expr, Expr::Loop(_)));
        let repeat = Repeat { keyword, label, over, body, takes_value, diverges: diverges(expr) };
        let value = if unroll || over.is_some_and(|it| !starts_from_range(&it.expr)) {
            self.unrolled(&repeat)
        } else {
            self.on_device(&repeat)
        };
        Some(self.source.at(Ends::of(expr), Ends(keyword, last), value))
    }

    fn iteration(
        &mut self,
        repeat: &Repeat<'_>,
        role: Role,
        origin: &dyn Fn(&Ident) -> Option<Origin>,
    ) -> Iteration {
        let outer = self.scope.depth();
        self.scope.open_region();
        let end = self.exit(Role::Exit);
        self.scope.open_region();
        let next = self.exit(Role::Exit);
        self.targets.push(Target::Loop {
            label: repeat.label.map(|it| it.name.clone()),
            end: end.clone(),
            next: next.clone(),
            takes_value: repeat.takes_value,
        });
        self.scope.open_guardable_region();
        let (pattern, prelude) = match repeat.over.map(|it| self.declare(&it.pat, role, origin)) {
            Some((pattern, prelude)) => (pattern.into_token_stream(), prelude),
            None => (quote!(_), Vec::new()),
        };
        let mut code = self.block(repeat.body, &prelude);
        let has_jumps = self.scope.region_jumps();
        let ends = Ends(repeat.keyword, repeat.keyword);
        let finish = has_jumps.then(|| self.take(&next, TokenStream::new(), ends));
        let body = self.scope.close_region();
        if has_jumps {
            let (declare, run) =
                (declare_exit(&next), guarded_body(&body, quote!(let () = #code; #finish)));
            code = quote!(#declare #run);
        }
        self.targets.pop();
        let (inside, whole) = (self.scope.close_region(), self.scope.close_region());
        let writes_items = self.scope.is_written_through(outer);
        self.scope.leave(outer);
        Iteration { pattern, code, next, end, inside, whole, has_jumps, writes_items }
    }

    fn on_device(&mut self, repeat: &Repeat<'_>) -> TokenStream {
        let (keyword, span) = (repeat.keyword, generated(repeat.keyword));
        let range = repeat.over.map(|it| self.counting(&it.expr));
        let origin = |name: &Ident| Some(Origin::new(Cause::Counter, name));
        let Iteration { pattern, code, end, inside, whole, .. } =
            self.iteration(repeat, Role::Fixed, &origin);
        if let Some((name, place)) = inside.changed_constant() {
            let problem =
                format!("`{name}` is `#[constant]`, so it cannot change in a run-time loop");
            return place.error(&problem, "remove `#[constant]`, or mark the loop `#[unroll]`");
        }
        if repeat.diverges && !whole.jumps() {
            let fix = "give it a `break` or a `return`; a block cannot wait for another";
            return Ends(keyword, keyword).error("this loop never ends", fix);
        }
        let (borrows, names, variables) =
            (inside.borrows(keyword), inside.names(), inside.variables());
        let new = match range {
            Some(range) => Ends(span, span).call("Loop::new", quote!(#range, #borrows, #names)),
            None => Ends(span, span).call("Loop::endless", quote!(#borrows, #names)),
        };
        let (state, exits) = (hidden_at("loop", keyword), inside.exits());
        let breaks = exits.contains(&&end);
        let declare = breaks.then(|| declare_exit(&end));
        let stop = inside.jumps().then(|| quote!(#state.stop_at(&[#(#exits.taken()),*]);));
        let after = match repeat.over {
            None if breaks => {
                self.resume(&whole, quote!(#end.arrive(::core::option::Option::None)), false)
            }
            None => self.resume(&whole, quote!(()), true),
            Some(_) if whole.jumps() => open_guard(&whole),
            Some(_) => TokenStream::new(),
        };
        quote_spanned!(span=> {
            #declare
            let mut #state = #new;
            while let ::core::option::Option::Some(#pattern) = #state.next(#variables) { #code #stop }
            #after
        })
    }

    /// A range with its adapters, as a `Counting`.
    fn counting(&mut self, expr: &Expr) -> TokenStream {
        let ends = Ends::of(expr);
        let is_float = |bound: &Expr| is_literal(bound) && has_float(bound);
        match bare(expr) {
            Expr::Range(it) if it.start.iter().chain(&it.end).any(|bound| is_float(bound)) => ends
                .error("a loop counts in integers", "write `for i in 0..n`, and compute from `i as f32`"),
            Expr::Range(ExprRange { start: Some(start), limits, end: Some(end), .. }) => {
                let bounds = self.operands(&[start, end]);
                let (values, is_closed) = (&bounds.values, matches!(limits, RangeLimits::Closed(_)));
                let new = if is_closed { "Counting::through" } else { "Counting::between" };
                bounds.around(ends.call(new, quote!(#(#values),*)))
            }
            Expr::Range(ExprRange { start: Some(start), .. }) => {
                ends.call("Counting::onwards", self.expr(start))
            }
            Expr::MethodCall(call) if call.method == "rev" || call.method == "step_by" => {
                let (range, method) = (self.counting(&call.receiver), &call.method);
                let arguments = call.args.iter().map(|argument| self.expr(argument));
                ends.call(&format!("Counting::{method}"), quote!(#range #(, #arguments)*))
            }
            Expr::MethodCall(call) => Ends::of(&call.method).error(
                &format!("a run-time loop's range has `step_by` and `rev`, but not `{}`", call.method),
                "work it out from the counter in the loop's body, or mark the loop `#[unroll]` if its bounds are constants",
            ),
            _ => ends.error("a loop's range needs a start", "write `0..end`"),
        }
    }

    /// The items of an unrolled loop, with an error if a bound is a run-time value.
    fn constant_items(&mut self, expr: &Expr) -> TokenStream {
        match expr {
            Expr::Range(range) => self.constant_range(range, Need::UnrolledLoop),
            Expr::Paren(inner) if starts_from_range(expr) => {
                let items = self.constant_items(&inner.expr);
                quote_spanned!(generated(inner.paren_token.span.join())=> (#items))
            }
            Expr::MethodCall(call) if starts_from_range(expr) => {
                let receiver = Box::new(Expr::Verbatim(self.constant_items(&call.receiver)));
                self.expr(&syn::ExprMethodCall { receiver, ..call.clone() }.into())
            }
            Expr::Path(_) => probed(&probe(expr), "items", Ends::of(expr), self.expr(expr)),
            items => self.expr(items),
        }
    }

    /// Whether the items of `expr` are plainly `&mut`s.
    fn lends_mutably(&self, expr: &Expr) -> bool {
        match bare(expr) {
            Expr::Reference(it) => it.mutability.is_some(),
            Expr::MethodCall(call) if call.method.to_string().ends_with("_mut") => true,
            Expr::MethodCall(call) if call.method == "iter" => false,
            Expr::MethodCall(call) => {
                call.args.iter().chain([&*call.receiver]).any(|it| self.lends_mutably(it))
            }
            Expr::Path(_) => self.scope.root(expr).is_some_and(|it| it.role == Role::Reference),
            _ => false,
        }
    }

    fn unrolled(&mut self, repeat: &Repeat<'_>) -> TokenStream {
        let span = generated(repeat.keyword);
        let (items, origin) = match repeat.over {
            Some(ExprForLoop { expr, .. }) => {
                (Ends::of(expr).call("unroll", self.constant_items(expr)), self.origin(expr))
            }
            None => (Ends(span, span).call("unroll", quote!(::core::iter::repeat(()))), None),
        };
        let Iteration { pattern, code, next, end, inside, whole, has_jumps, writes_items } =
            self.iteration(repeat, Role::Value, &|_| origin.clone());
        let [start, note, conclude] = history(&inside, repeat.keyword);
        if !has_jumps {
            return quote_spanned!(span=> { #start for #pattern in #items { #note #code } #conclude });
        }
        let lends = writes_items || repeat.over.is_some_and(|it| self.lends_mutably(&it.expr));
        let lent = lends.then(|| "this loop's item is a `&mut`".to_string());
        let (close, open, changed) =
            (close_guards(), open_guard(&inside), unguarded(inside.touched_constant().or(lent)));
        let finish = repeat.over.map(|_| quote!(#end.leave(());));
        let label = inside.label("unrolled");
        let all = quote_spanned!(span=> #label: {
            for #pattern in #items {
                #note
                #code
                if #next.arrive(#changed).is_none() { break #label; }
                #close
                #open
            }
            #finish
        });
        // Its own end is taken after the last iteration, whether or not the body takes it.
        let inside = inside.with_exit(&end);
        let (declare, all) = (declare_exit(&end), guarded_body(&inside, all));
        let value = if repeat.diverges { quote!(()) } else { quote!(_) };
        let outcome = quote!(::tile_kernel::__private::Exit::<#value>::arrive(#end, #changed));
        let after = self.resume(&whole, outcome, repeat.diverges);
        quote_spanned!(span=> { #declare #start #all #conclude #after })
    }
}

/// Statements that note the variables of an unrolled loop: before it, in each iteration, and after it.
fn history(body: &Region, keyword: Span) -> [TokenStream; 3] {
    let Some(variables) = body.watched() else { return Default::default() };
    let (span, history) = (generated(keyword), hidden_at("history", keyword));
    let new = support(span, "History::default");
    [
        quote_spanned!(span=> let mut #history = #new();),
        quote_spanned!(span=> #history.note(#variables);),
        quote_spanned!(span=> #history.end(#variables);),
    ]
}

/// Whether `expr` is a range, or methods called on one.
fn starts_from_range(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::MethodCall(call) => starts_from_range(&call.receiver),
        other => matches!(other, Expr::Range(_)),
    }
}
