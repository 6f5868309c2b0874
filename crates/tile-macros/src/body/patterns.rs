//! `match`, `if let` and `let .. else`, as chains of branches.
//!
//! A pattern is taken apart into a test and a binding. The test is a `bool` for a compile-time value
//! and a tile for a run-time one, so each branch is decided as any `if` is. Rustc still checks that
//! a `match` covers every case, on a copy of its patterns that never runs.

use proc_macro2::{Delimiter, Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprLet, ExprMatch, Pat, PatIdent, Path, parse_quote_spanned};

use super::Rewriter;
use super::branch::{Arm, MakeArm, Test};
use super::operators::probe;
use super::scope::{Role, root_name};
use crate::syntax::{Ends, bare, generated, hidden, hidden_at};

/// One arm, whose pattern has no `|` with a name bound under it.
struct Case<'a, 'b> {
    pattern: Pat,
    guard: Option<&'a Expr>,
    body: MakeArm<'a, 'b>,
}

impl<'b> Rewriter<'b> {
    pub(super) fn match_arms(&mut self, expr: &ExprMatch) -> TokenStream {
        let ExprMatch { match_token, expr: written, arms, .. } = expr;
        let (keyword, outer) = (match_token.span, self.scope.depth());
        let (hold, subject) = self.subject(written);
        let bodies: Vec<_> = arms.iter().map(|arm| |this: &mut Self| this.arm(&arm.body)).collect();
        let cases = arms.iter().zip(&bodies).flat_map(|(arm, body)| {
            let guard = arm.guard.as_ref().map(|(_, guard)| &**guard);
            alternatives(&arm.pat).into_iter().map(move |pattern| Case { pattern, guard, body })
        });
        let chain = self.cases(keyword, &subject, &cases.collect::<Vec<_>>()).value;
        let plain = compile_time_copy(written, self.operand(&subject));
        // Only its spans need the box: they are then those of the subject in each arm's own test.
        let ends = Ends::of(written);
        let boxed = ends.group(Delimiter::Parenthesis, plain);
        let plain = quote_spanned!(ends.0=> *::std::boxed::Box::new #boxed);
        self.scope.leave(outer);
        let copies =
            arms.iter().map(|syn::Arm { pat, guard, fat_arrow_token, body, comma, .. }| {
                let guard = guard.as_ref().map(|(keyword, _)| quote!(#keyword true));
                let nothing = Ends::of(body).group(Delimiter::Brace, TokenStream::new());
                quote!(#pat #guard #fat_arrow_token #nothing #comma)
            });
        let copies = quote_spanned!(expr.brace_token.span.join()=> { #(#copies)* });
        let value = quote_spanned!(generated(keyword)=> {
            #hold
            #[allow(unused_variables, unused_mut, clippy::all)]
            if false { #match_token #plain #copies }
            #chain
        });
        self.source.at(Ends::of(expr), Ends(keyword, Ends::of(written).1), value)
    }

    pub(super) fn if_let(
        &mut self,
        keyword: Span,
        test: &ExprLet,
        [then, otherwise]: [MakeArm<'_, 'b>; 2],
    ) -> Arm {
        let outer = self.scope.depth();
        let (hold, subject) = self.subject(&test.expr);
        let case = |pattern, body| Case { pattern, guard: None, body };
        let mut cases: Vec<_> =
            alternatives(&test.pat).into_iter().map(|it| case(it, then)).collect();
        cases.push(case(parse_quote_spanned!(keyword=> _), otherwise));
        let arm = self.cases(keyword, &subject, &cases);
        self.scope.leave(outer);
        arm.after(hold)
    }

    /// `let pattern = value else { otherwise };`.
    pub(super) fn let_else(
        &mut self,
        pattern: &Pat,
        value: &Expr,
        otherwise: &Expr,
    ) -> TokenStream {
        let (hold, subject) = self.subject(value);
        let test = self.pattern_test(otherwise.span(), pattern, &subject);
        let arms: [MakeArm<'_, 'b>; 2] = [&|_| Arm::new(quote!({})), &|this| this.arm(otherwise)];
        let branch = self.fork(test, arms).value;
        let (branch, bind) = (self.at(pattern, branch), self.bind(pattern, &subject));
        quote!(#hold #branch; #bind)
    }

    /// A place that holds the value of `expr`, and any statement that puts it there.
    fn subject(&mut self, expr: &Expr) -> (TokenStream, Expr) {
        if root_name(expr).is_some() && !matches!(bare(expr), Expr::Index(_)) {
            return (TokenStream::new(), expr.clone());
        }
        let name = hidden_at(&format!("subject{}", self.scope.depth()), expr.span());
        let (value, origin) = (self.expr(expr), self.origin(expr));
        self.scope.bind(&name, Role::Fixed, origin);
        (quote!(let #name = #value;), parse_quote_spanned!(name.span()=> #name))
    }

    /// The last case needs no test, since the cases cover every value.
    fn cases(&mut self, keyword: Span, subject: &Expr, cases: &[Case<'_, 'b>]) -> Arm {
        let Some((case, rest)) = cases.split_first() else {
            return Arm { diverges: true, ..Arm::new(quote!(::core::unreachable!())) };
        };
        // A name may be used by only one of the guard and the body.
        let allow = case.guard.map(|_| quote!(#[allow(unused_variables, unused_mut)]));
        let bound = |this: &mut Self, make: MakeArm<'_, 'b>| {
            let outer = this.scope.depth();
            let bind = this.bind(&case.pattern, subject);
            let arm = make(this).after(quote!(#allow #bind));
            this.scope.leave(outer);
            arm
        };
        let body = |this: &mut Self| bound(this, case.body);
        if rest.is_empty() {
            return body(self);
        }
        let (test, others) =
            (self.pattern_test(keyword, &case.pattern, subject), |this: &mut Self| {
                this.cases(keyword, subject, rest)
            });
        let Some(guard) = case.guard else { return self.fork(test, [&body, &others]) };
        // A run-time guard makes the whole test run-time, but the arm can still be compiled only if
        // its pattern may match.
        let possible = hidden("possible");
        let matched = test.value;
        let matched = test.ends.call("conjunct", quote!(#matched, &mut #possible));
        let passes = |this: &mut Self| bound(this, &|this| this.arm(guard));
        let test = Test::new(keyword, &case.pattern, matched);
        let both = self.fork(test, [&passes, &|_| Arm::new(quote!(false))]).value;
        let test = Test { possible: Some(quote!(#possible)), ..Test::new(keyword, guard, both) };
        self.fork(test, [&body, &others]).after(quote!(let mut #possible = true;))
    }

    fn pattern_test(&mut self, keyword: Span, pattern: &Pat, subject: &Expr) -> Test {
        let place = self.operand(subject);
        let test =
            test(pattern, &quote_spanned!(generated(subject.span())=> (#place)), Ends::of(subject));
        let value = self.at(pattern, test.unwrap_or(quote!(true)));
        Test::new(keyword, pattern, value)
    }

    /// Statements that bind the names of `pattern`, which is known to match.
    fn bind(&mut self, pattern: &Pat, subject: &Expr) -> TokenStream {
        if !binds(pattern) {
            return quote!(let () = (););
        }
        let (mut pattern, origin, value) =
            (pattern.clone(), self.origin(subject), self.expr(subject));
        Erase.visit_pat_mut(&mut pattern);
        let role = if self.is_tensor(subject) { Role::Tensor } else { Role::Value };
        let (pattern, rest) = self.declare(&pattern, role, &|_| origin.clone());
        quote_spanned!(generated(pattern.span())=>
            #[allow(irrefutable_let_patterns, clippy::all)]
            let #pattern = #value else { ::core::unreachable!() };
            #(#rest)*
        )
    }
}

/// A value of the type that the subject, now at `place`, would have if it were a constant.
fn compile_time_copy(written: &Expr, place: TokenStream) -> TokenStream {
    let Expr::Tuple(parts) = bare(written) else {
        return super::operators::probed(&probe(&place), "plain", Ends::of(written), quote!());
    };
    let parts = parts.elems.iter().enumerate().map(|(at, part)| {
        let at = syn::Index::from(at);
        compile_time_copy(part, quote!(#place.#at))
    });
    quote_spanned!(written.span()=> (#(#parts,)*))
}

/// Whether a name alone is a constant or a variant, and not a new variable. Rustc knows, but here
/// the convention must do.
pub fn names_constant(pattern: &PatIdent) -> bool {
    let is_bare =
        pattern.by_ref.is_none() && pattern.mutability.is_none() && pattern.subpat.is_none();
    is_bare && pattern.ident.to_string().starts_with(char::is_uppercase)
}

/// Whether `path` is that of a variant, by the same convention.
pub fn names_variant(path: &Path) -> bool {
    let owner = path.segments.iter().nth_back(1);
    owner.is_some_and(|it| it.ident.to_string().starts_with(char::is_uppercase))
}

/// Whether `pattern` can match only a compile-time value.
fn is_plain(pattern: &Pat) -> bool {
    match pattern {
        Pat::Struct(it) => names_variant(&it.path),
        Pat::Ident(it) => it.ident == "None",
        Pat::Lit(it) => matches!(it.lit, syn::Lit::Str(_) | syn::Lit::ByteStr(_)),
        _ => matches!(pattern, Pat::TupleStruct(_)),
    }
}

/// Whether `place` matches `pattern`, unless it always does.
fn test(pattern: &Pat, place: &TokenStream, subject: Ends) -> Option<TokenStream> {
    let (span, held) = (generated(pattern.span()), hidden("part"));
    let matches = |place: &TokenStream| {
        quote_spanned!(span=> {
            #[allow(unused_variables, unused_mut, unreachable_patterns, clippy::all)]
            let #held = match #place { #pattern => true, _ => false };
            #held
        })
    };
    let within = |bounds: TokenStream| {
        // With the spans of the subject, a wrong pattern has the same error here as in the `match`.
        let name = Ident::new("__tile_part", subject.1);
        let (probe, plain) = (probe(place), matches(&quote_spanned!(subject.0=> *#name)));
        Some(
            quote_spanned!(span=> #probe.against(#bounds).is_within(&#place, #bounds, |#name| #plain)),
        )
    };
    let all = |tests: Vec<TokenStream>| tests.into_iter().reduce(|a, b| quote!((#a) & (#b)));
    match pattern {
        _ if is_plain(pattern) => {
            // A variant's fields are matched by reference, so that none is moved.
            let value = if matches!(pattern, Pat::Lit(_)) { quote!(*#held) } else { quote!(#held) };
            let (probe, plain) = (probe(place), matches(&value));
            Some(quote_spanned!(span=> #probe.is_plain(&#place, |#held| #plain)))
        }
        Pat::Ident(it) if names_constant(it) => within(quote!(#it..=#it)),
        Pat::Ident(it) => test(&it.subpat.as_ref()?.1, place, subject),
        Pat::Lit(_) | Pat::Path(_) | Pat::Const(_) => within(quote!(#pattern..=#pattern)),
        Pat::Range(range) => within(range.to_token_stream()),
        Pat::Paren(it) => test(&it.pat, place, subject),
        Pat::Type(it) => test(&it.pat, place, subject),
        Pat::Reference(it) => test(&it.pat, &quote_spanned!(span=> (*#place)), subject),
        Pat::Or(it) => {
            let tests: Option<Vec<_>> =
                it.cases.iter().map(|case| test(case, place, subject)).collect();
            tests?.into_iter().reduce(|a, b| quote!((#a) | (#b)))
        }
        Pat::Struct(it) => {
            let field =
                |syn::FieldPat { member, pat, .. }: &_| test(pat, &quote!(#place.#member), subject);
            all(it.fields.iter().filter_map(field).collect())
        }
        Pat::Tuple(syn::PatTuple { elems, .. }) | Pat::Slice(syn::PatSlice { elems, .. }) => {
            let (mut parts, mut tests) = (Vec::new(), Vec::new());
            for (at, part) in elems.iter().enumerate() {
                let name = hidden(&format!("part{at}"));
                let is_rest = |it: &Pat| matches!(it, Pat::Rest(_));
                let is_rest = is_rest(part)
                    || matches!(part, Pat::Ident(PatIdent { subpat: Some((_, it)), .. }) if is_rest(it));
                parts.push(if is_rest { quote!(..) } else { quote!(#name) });
                tests.extend(test(part, &quote_spanned!(span=> (*#name)), subject));
            }
            let (tests, is_tuple) = (all(tests)?, matches!(pattern, Pat::Tuple(_)));
            let parts = if is_tuple { quote!((#(#parts,)*)) } else { quote!([#(#parts),*]) };
            Some(quote_spanned!(span=> { let #parts = &#place; #tests }))
        }
        _ => None,
    }
}

/// Puts `_` in place of each part of a pattern that may test a run-time value.
struct Erase;

impl VisitMut for Erase {
    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        if !binds(pattern) && !matches!(pattern, Pat::Rest(_)) {
            *pattern = parse_quote_spanned!(generated(pattern.span())=> _);
        } else {
            visit_mut::visit_pat_mut(self, pattern);
        }
    }
}

fn binds(pattern: &Pat) -> bool {
    struct Search(bool);

    impl Visit<'_> for Search {
        fn visit_pat_ident(&mut self, pattern: &PatIdent) {
            self.0 |= !names_constant(pattern);
        }
    }

    let mut search = Search(false);
    visit::visit_pat(&mut search, pattern);
    search.0
}

/// Patterns that together match what `pattern` does, and bind each name in just one way.
fn alternatives(pattern: &Pat) -> Vec<Pat> {
    /// Replaces the first `|` that binds names by one of its cases.
    struct Pick {
        case: usize,
        cases: usize,
    }

    impl VisitMut for Pick {
        fn visit_pat_mut(&mut self, pattern: &mut Pat) {
            match &*pattern {
                _ if self.cases > 0 => {}
                Pat::Or(it) if binds(pattern) => {
                    (self.cases, *pattern) = (it.cases.len(), it.cases[self.case].clone());
                }
                _ => visit_mut::visit_pat_mut(self, pattern),
            }
        }
    }

    let pick = |case| {
        let (mut pick, mut picked) = (Pick { case, cases: 0 }, pattern.clone());
        pick.visit_pat_mut(&mut picked);
        (pick.cases, picked)
    };
    match pick(0) {
        (0, only) => vec![only],
        (cases, _) => (0..cases).flat_map(|case| alternatives(&pick(case).1)).collect(),
    }
}
