//! Finds what holds of a loop's counters before each iteration: it guesses, and keeps what induction proves.

use olc_ir::graph::Counter;
use olc_ir::{Atom, Expr, Func, Sym};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Domain, Prover, exact};

/// How often guesses are dropped before the rest are given up too.
const ROUNDS: usize = 4;

/// The expressions that `condition` is the least of.
fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    match condition.as_atom() {
        Some(Atom::Call(Func::Min, args)) => [conjuncts(&args.0), conjuncts(&args.1)].concat(),
        _ => vec![condition],
    }
}

fn step(counter: &Counter) -> Expr {
    &counter.next - counter.sym
}

fn progress(counter: &Counter) -> Expr {
    Expr::from(counter.sym) - &counter.init
}

impl Prover {
    /// They use no symbol that the body defines, as that may change from one iteration to the next.
    fn guesses(&self, counters: &[Counter], condition: &Expr) -> Vec<Expr> {
        let mut guesses: Vec<Expr> =
            counters.iter().flat_map(|counter| [progress(counter), -progress(counter)]).collect();
        let Some(iteration) = counters.iter().find(|counter| step(counter) == 1) else { return guesses };
        // Unless it has not begun, the loop is at most one step past its end.
        guesses.extend(
            conjuncts(condition).into_iter().map(|holds| exact::max(holds + 1, -progress(iteration))),
        );
        let outer: FxHashSet<Sym> =
            counters.iter().map(|counter| &counter.init).chain([condition]).flat_map(Expr::symbols).collect();
        let is_outer = |sym: &Sym| {
            outer.contains(sym) || self.facts.given.contains(sym) || self.facts.definitions.contains_key(sym)
        };
        for counter in counters.iter().filter(|counter| step(counter).symbols().iter().all(is_outer)) {
            let gap = progress(counter) - step(counter) * progress(iteration);
            guesses.extend([-&gap, gap]);
        }
        guesses
    }

    /// Expressions that are at least zero whenever the loop's condition is tested.
    pub(super) fn invariants(&mut self, counters: &[Counter], condition: &Expr) -> Vec<Expr> {
        let by_sym: FxHashMap<Sym, &Counter> =
            counters.iter().map(|counter| (counter.sym, counter)).collect();
        let with = |guess: &Expr, value: fn(&Counter) -> &Expr| {
            exact::substitute(guess, &mut |atom| match atom {
                Atom::Sym(sym) => by_sym.get(sym).map(|&counter| value(counter).clone()),
                _ => None,
            })
        };
        let anywhere = Domain::default();
        let mut guesses = self.guesses(counters, condition);
        guesses.retain(|guess| self.proves(&anywhere, &with(guess, |counter| &counter.init)));
        for _ in 0..ROUNDS {
            let before = guesses.len();
            let scope = self.enter();
            guesses.iter().chain([condition]).for_each(|holds| self.assume(holds));
            guesses.retain(|guess| self.proves(&anywhere, &with(guess, |counter| &counter.next)));
            self.leave(scope);
            if guesses.len() == before {
                return guesses;
            }
        }
        Vec::new()
    }
}
