//! Shows that some expressions cannot all be at least zero.
//!
//! It tries bounds, then elimination, and then splits a call into its cases. Each constraint records the splits
//! that it rests on, so the other cases of a split that a contradiction did not need are skipped.

mod bounds;
mod eliminate;
mod polynomial;
mod system;

use olc_ir::{Expr, Func};

use bounds::{Bounds, Constraint, Contradiction, Reasons};
use eliminate::Elimination;
use polynomial::{Polynomial, Variable};
use system::{Call, Case, System};

/// How often the constraints narrow the bounds in turn, which could otherwise go on for ever.
const PROPAGATION_ROUNDS: usize = 6;
/// The most values of a variable whose range is halved when no call is left to split.
const MAX_HALVED: i128 = 16;

/// The steps that a question may still take, each of which handles about one constraint.
struct Effort(usize);

impl Effort {
    /// Returns whether any is left.
    fn spend(&mut self, steps: usize) -> bool {
        self.0 = self.0.saturating_sub(steps + 1);
        self.0 > 0
    }
}

/// What holds in one combination of cases.
#[derive(Clone)]
struct Branch<'a> {
    constraints: Vec<Constraint>,
    bounds: Bounds,
    undecided: Vec<&'a [Case]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Refuted,
    /// More effort would not help.
    Open,
    OutOfEffort,
}

/// Tries to show that no integers make all of `exprs` at least zero, in at most so many steps. The first matter
/// most. Also returns the steps that it took.
pub fn refute(exprs: &[Expr], steps: usize) -> (Answer, usize) {
    let mut system = System::default();
    for (position, expr) in exprs.iter().enumerate() {
        if !system.require(expr) && position == 0 {
            return (Answer::Open, 0);
        }
    }
    let mut branch = Branch {
        constraints: Vec::new(),
        bounds: Bounds::new(&system.ranges),
        undecided: system.choices.iter().map(Vec::as_slice).collect(),
    };
    branch.assume(&system.constraints, 0);
    let mut effort = Effort(steps);
    let answer = match branch.explore(&system, 0, &mut effort) {
        Err(_) => Answer::Refuted,
        Ok(()) if effort.0 == 0 => Answer::OutOfEffort,
        Ok(()) => Answer::Open,
    };
    (answer, steps - effort.0)
}

impl Branch<'_> {
    fn assume(&mut self, case: &[Polynomial], reasons: Reasons) {
        self.constraints
            .extend(case.iter().map(|polynomial| Constraint { polynomial: polynomial.clone(), reasons }));
    }

    /// Why the bounds rule a case out, if they do.
    fn excludes(&self, case: &Case) -> Option<Reasons> {
        let violated = case.iter().find(|polynomial| self.bounds.of(polynomial).high < 0)?;
        Some(self.bounds.reasons(violated))
    }

    /// Assumes each case that is the last of its choice, and returns whether there was any.
    fn decide_choices(&mut self) -> Result<bool, Contradiction> {
        let before = self.undecided.len();
        for cases in std::mem::take(&mut self.undecided) {
            let mut reasons = 0;
            let mut possible = Vec::new();
            for case in cases {
                match self.excludes(case) {
                    Some(own) => reasons |= own,
                    None => possible.push(case),
                }
            }
            match possible[..] {
                [] => return Err(Contradiction(reasons)),
                [only] => self.assume(only, reasons),
                _ => self.undecided.push(cases),
            }
        }
        Ok(self.undecided.len() < before)
    }

    fn propagate(&mut self, system: &System, effort: &mut Effort) -> Result<(), Contradiction> {
        for _ in 0..PROPAGATION_ROUNDS {
            effort.spend(self.constraints.len() + self.undecided.len());
            let mut changed = false;
            for call in &system.calls {
                changed |= self.bounds.apply_call(call)?;
            }
            for constraint in &self.constraints {
                changed |= self.bounds.apply(constraint)?;
            }
            if !self.decide_choices()? && !changed {
                break;
            }
        }
        Ok(())
    }

    /// Splits a short range in two, or else cuts the first values off a quotient by a size. Elimination cannot see
    /// that such a quotient is an integer, but once it is a constant the products with it are linear.
    fn halves(&self, system: &System) -> Option<Vec<Case>> {
        let range = |variable: Variable| self.bounds.range(variable);
        let width = |&variable: &Variable| range(variable).high - range(variable).low;
        let short = self.bounds.variables().filter(|variable| (1..MAX_HALVED).contains(&width(variable)));
        let is_open_quotient = |call: &&Call| {
            call.func == Func::Div
                && call.arguments[1].as_constant().is_none()
                && system.varies[call.result.index()]
                && (0..MAX_HALVED).contains(&range(call.result).low)
                && width(&call.result) > 0
        };
        let (variable, middle) = match short.min_by_key(width) {
            Some(variable) => (variable, range(variable).low + width(&variable) / 2),
            None => {
                let quotient = system
                    .calls
                    .iter()
                    .filter(is_open_quotient)
                    .min_by_key(|call| range(call.result).low)?
                    .result;
                (quotient, 2 * range(quotient).low + 1)
            }
        };
        let above = Polynomial::from(variable).shifted(-middle - 1);
        let below = Polynomial::from(variable).negated().shifted(middle);
        Some(vec![vec![above], vec![below]])
    }

    /// Fails if every combination of the remaining cases is contradictory.
    fn explore(mut self, system: &System, depth: u32, effort: &mut Effort) -> Result<(), Contradiction> {
        self.propagate(system, effort)?;
        let constraints = self.constraints.clone();
        Elimination { constraints, bounds: self.bounds.clone(), varies: &system.varies, effort }.run()?;
        if depth == Reasons::BITS || !effort.spend(0) {
            return Ok(());
        }
        let cases = if self.undecided.is_empty() {
            self.halves(system)
        } else {
            Some(self.undecided.remove(0).to_vec())
        };
        let Some(cases) = cases else { return Ok(()) };
        let this_split = 1 << depth;
        let mut all = 0;
        for case in &cases {
            let mut branch = self.clone();
            branch.assume(case, this_split);
            match branch.explore(system, depth + 1, effort) {
                Ok(()) => return Ok(()),
                Err(Contradiction(reasons)) if reasons & this_split == 0 => {
                    return Err(Contradiction(reasons));
                }
                Err(Contradiction(reasons)) => all |= reasons,
            }
        }
        Err(Contradiction(all & !this_split))
    }
}
