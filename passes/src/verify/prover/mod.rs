//! Decides claims about integer expressions, for all sizes that the facts of a place in a program allow.
//!
//! A [`Prover`] is walked through a graph or a plan in the order that it runs, and told what each step
//! establishes. It reasons over unbounded integers. Each claim meets a bounded number of facts and gets a bounded
//! effort, so the cost of verifying grows linearly with the model.

mod abstraction;
pub mod exact;
mod facts;
mod form;
pub mod interval;
mod invariants;
mod obligation;
mod search;
mod solver;
#[cfg(test)]
mod tests;

use olc_ir::graph::{Counter, Graph};
use olc_ir::{Atom, Expr, Sym};
use rustc_hash::FxHashMap;

use facts::Facts;
use form::Form;
pub use obligation::{Counterexample, Domain, Outcome};
use search::{Allowance, Search};
use solver::Answer;

/// One try at a proof.
struct Attempt {
    facts: usize,
    steps: usize,
}

/// Most claims need few facts, and each further fact makes a proof harder to find.
const ATTEMPTS: [Attempt; 4] = [
    Attempt { facts: 0, steps: 5_000 },
    Attempt { facts: 4, steps: 5_000 },
    Attempt { facts: 12, steps: 25_000 },
    Attempt { facts: 40, steps: 60_000 },
];
/// The steps for each abstraction of a claim.
const ABSTRACT_STEPS: usize = 25_000;
/// How many of the attempts a quick proof makes.
const QUICK_ATTEMPTS: usize = 2;
/// The steps that one walk may spend on attempts that fail, and how many each claim adds to them. While they are
/// used up, proofs are quick.
const PATIENCE: isize = 300_000;
const PATIENCE_PER_CLAIM: isize = 500;

/// The facts at one place in a program, and the answers so far.
#[derive(Default)]
pub struct Prover {
    facts: Facts,
    /// What became of each set of inequalities, and the steps that were allowed.
    answers: FxHashMap<Form, (Answer, usize)>,
    patience: isize,
    allowance: Allowance,
}

/// The start of a stretch of the program whose facts end with it.
#[must_use]
pub struct Scope {
    facts: usize,
    ranges: usize,
    is_branch: bool,
    /// What is at least zero once it has ended.
    afterwards: Option<Expr>,
}

/// Those of `hypotheses` that a chain of shared variables joins to `claim`, nearest first, and then the others.
fn sort_by_relevance(claim: &Expr, mut hypotheses: Vec<Expr>) -> [Vec<Expr>; 2] {
    let mut leaves: Vec<Atom> = Vec::new();
    let mut joined = vec![claim.clone()];
    let mut next = 0;
    while next < joined.len() {
        for expr in &joined[next..] {
            expr.visit(|atom| {
                if !matches!(atom, Atom::Call(..)) && !leaves.contains(atom) {
                    leaves.push(atom.clone());
                }
            });
        }
        next = joined.len();
        joined.extend(hypotheses.extract_if(.., |expr| expr.any(&mut |atom| leaves.contains(atom))));
    }
    [joined, hypotheses]
}

impl Prover {
    /// Knows the sizes of the inputs, which the caller chooses, and the derived symbols. Any other symbol comes
    /// from data unless it is [given a range](Self::enter_range), so no disproof picks its value.
    pub fn new(graph: &Graph) -> Self {
        let mut prover = Self::default();
        prover.restart(graph);
        prover
    }

    /// Starts again at the entry of `graph`, and keeps the answers that it has worked out.
    pub fn restart(&mut self, graph: &Graph) {
        self.facts = Facts::at_entry(graph);
        self.patience = PATIENCE;
        self.allowance = Allowance::default();
    }

    /// From here to the end of the scope, `holds` is at least zero. Assertions that the entry point tests first
    /// must be assumed first, or a disproof may pick sizes that they rule out.
    pub fn assume(&mut self, holds: &Expr) {
        self.facts.push(holds);
    }

    /// A check of data has passed, which may have ruled out some values of the symbols in `exprs`. No disproof
    /// picks those from here on.
    pub fn doubt<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) {
        self.facts.doubted.extend(exprs.into_iter().flat_map(Expr::symbols));
    }

    /// Like [`Self::doubt`], for all symbols.
    pub fn doubt_all(&mut self) {
        self.facts.doubts_all = true;
    }

    /// Starts a scope that every run enters.
    pub fn enter(&mut self) -> Scope {
        Scope {
            facts: self.facts.count(),
            ranges: self.facts.ranges.len(),
            is_branch: false,
            afterwards: None,
        }
    }

    /// Starts a scope in which `sym` takes each value below `count`, as a tile's position does.
    pub fn enter_range(&mut self, sym: Sym, count: &Expr) -> Scope {
        let scope = self.enter();
        self.facts.ranges.push((sym, count.clone()));
        if sym.signed {
            self.assume(&sym.into());
        }
        self.assume(&(count - 1 - sym));
        scope
    }

    /// Starts a scope that data may keep a run out of. Nothing in it is disproved.
    pub fn enter_branch(&mut self) -> Scope {
        self.facts.open_branches += 1;
        Scope { is_branch: true, ..self.enter() }
    }

    /// Starts the body of a loop, where its condition and its counters' invariants hold. The invariants outlast
    /// the scope. As in a branch, nothing in it is disproved.
    pub fn enter_loop(&mut self, counters: &[Counter], condition: &Expr) -> Scope {
        self.invariants(counters, condition).iter().for_each(|holds| self.assume(holds));
        let scope = self.enter_branch();
        self.assume(condition);
        Scope { afterwards: Some(-condition - 1), ..scope }
    }

    pub fn leave(&mut self, scope: Scope) {
        let forgotten = self.facts.truncate(scope.facts);
        self.facts.ranges.truncate(scope.ranges);
        if scope.is_branch {
            self.facts.open_branches -= 1;
            self.doubt(&forgotten);
        }
        scope.afterwards.iter().for_each(|holds| self.assume(holds));
    }

    /// After both branches of an `If`: each symbol is one of its two sizes.
    pub fn join(&mut self, sizes: &[(Sym, [Expr; 2])]) {
        for (sym, sizes) in sizes {
            let [first, second] = sizes.each_ref().map(|size| exact::is_zero(&(size - *sym)));
            self.assume(&exact::max(first, second));
        }
    }

    fn refutes(&mut self, exprs: &[Expr], steps: usize) -> bool {
        let (answer, allowed) = self.answers.entry(Form::of(exprs)).or_insert((Answer::OutOfEffort, 0));
        if *answer == Answer::OutOfEffort && *allowed < steps {
            let (found, spent) = solver::refute(exprs, steps);
            *answer = found;
            *allowed = steps;
            self.patience -= if found == Answer::Refuted { 0 } else { spent as isize };
        }
        *answer == Answer::Refuted
    }

    fn proves_within(&mut self, attempts: &[Attempt], domain: &Domain, claim: &Expr) -> bool {
        if domain.interval(claim).low >= 0 || self.facts.is_unreachable() {
            return true;
        }
        let [joined, others] = sort_by_relevance(&(-claim - 1), domain.hypotheses(claim));
        attempts.iter().any(|attempt| {
            if attempt.facts == 0 {
                return self.refutes(&joined, attempt.steps);
            }
            let mut exprs = [&joined[..], &others[..]].concat();
            exprs.extend(self.facts.relevant(&exprs, attempt.facts));
            self.refutes(&exprs, attempt.steps)
        })
    }

    /// Like [`Self::proves`], with little effort.
    pub fn proves_quickly(&mut self, domain: &Domain, claim: &Expr) -> bool {
        let attempts = if self.patience > 0 { QUICK_ATTEMPTS } else { 1 };
        self.proves_within(&ATTEMPTS[..attempts], domain, claim)
    }

    /// Whether `claim` can be proved to be at least zero throughout `domain`. It looks for no counterexample,
    /// so it suits a claim that is only one way to a proof.
    pub fn proves(&mut self, domain: &Domain, claim: &Expr) -> bool {
        self.patience += PATIENCE_PER_CLAIM;
        let attempts = if self.patience > 0 { ATTEMPTS.len() } else { QUICK_ATTEMPTS };
        self.proves_within(&ATTEMPTS[..attempts], domain, claim)
            || search::holds_at_every_point(domain, claim)
    }

    /// Whether `claim` holds whatever the parts that it repeats are. It is the last way to a proof of a long one.
    fn proves_abstractly(&mut self, domain: &Domain, claim: &Expr) -> bool {
        let [joined, _] = sort_by_relevance(&(-claim - 1), domain.hypotheses(claim));
        abstraction::weakenings(&joined, domain).any(|exprs| self.refutes(&exprs, ABSTRACT_STEPS))
    }

    /// Sizes and a point at which `claim` is negative, if it finds some that a run can certainly reach.
    pub fn counterexample(&mut self, domain: &Domain, claim: &Expr) -> Option<Counterexample> {
        Search { facts: &self.facts, allowance: &mut self.allowance }.run(domain, claim)
    }

    /// Like [`Self::proves`], for the claim that `expr` is zero.
    pub fn proves_zero(&mut self, domain: &Domain, expr: &Expr) -> bool {
        self.proves(domain, expr) && self.proves(domain, &-expr)
    }

    /// Decides whether `claim` is at least zero throughout `domain`.
    pub fn nonnegative(&mut self, domain: &Domain, claim: &Expr) -> Outcome {
        if self.proves(domain, claim) || self.proves_abstractly(domain, claim) {
            return Outcome::Proved;
        }
        self.counterexample(domain, claim).map_or(Outcome::Unknown, Outcome::Disproved)
    }

    pub fn zero(&mut self, domain: &Domain, expr: &Expr) -> Outcome {
        self.nonnegative(domain, expr).and(|| self.nonnegative(domain, &-expr))
    }

    /// Decides whether `0 <= position < limit` throughout `domain`.
    pub fn within(&mut self, domain: &Domain, position: &Expr, limit: &Expr) -> Outcome {
        self.nonnegative(domain, position).and(|| self.nonnegative(domain, &(limit - 1 - position)))
    }

    /// Decides whether `domain` has no point.
    pub fn empty(&mut self, domain: &Domain) -> Outcome {
        self.nonnegative(domain, &Expr::from(-1))
    }
}
