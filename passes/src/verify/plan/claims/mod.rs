//! Settles the claims that the checks of a plan make: each is proved, disproved, or left for a run to test.

mod enumerate;
mod points;
mod simplify;

use cranelift_entity::SecondaryMap;
use olc_ir::expr::Monomial;
use olc_ir::plan::{Buffer, Plan};
use olc_ir::{Atom, Axis, Expr, Func, Machine};
pub use points::Points;
use rustc_hash::FxHashMap;
pub use simplify::Remainders;

use crate::verify::prover::{Counterexample, Domain, Outcome, Prover, exact};
use crate::verify::{Property, Report};

/// What is wrong with a part of a plan.
pub struct Flaw {
    pub property: Property,
    pub problem: String,
}

pub type Verdict<T = ()> = Result<T, Flaw>;

/// Returns a [`Flaw`].
macro_rules! reject {
    ($property:ident, $($problem:tt)*) => {
        return Err($crate::verify::plan::claims::Flaw {
            property: $crate::verify::Property::$property,
            problem: format!($($problem)*),
        })
    };
}

macro_rules! ensure {
    ($holds:expr, $property:ident, $($problem:tt)*) => {
        if !$holds {
            $crate::verify::plan::claims::reject!($property, $($problem)*);
        }
    };
}

pub(super) use {ensure, reject};

/// A claim that a run must test: `holds` is at least zero throughout `domain`.
pub struct Doubt {
    pub property: Property,
    pub what: &'static str,
    pub domain: Domain,
    pub holds: Expr,
}

/// Where each axis of a body or a compute is, among the [`Points`].
pub type Positions = SecondaryMap<Axis, Expr>;

#[derive(Clone, Copy, PartialEq)]
enum Relation {
    Equal,
    AtMost,
}

pub struct Judge<'a> {
    pub plan: &'a Plan,
    pub machine: &'a Machine,
    pub prover: Prover,
    pub points: Points,
    pub report: Report,
    pub doubts: Vec<Doubt>,
    /// Whether the claims are only one way to a proof, so that nothing but a proof settles them.
    is_attempt: bool,
    /// Whether only intervals are to be used, and not the prover.
    is_hasty: bool,
    /// Whether a proof has relied on the bytes of constants.
    pub has_compared_constants: bool,
    /// The room of each buffer that holds tensors, if all of them have the same.
    rooms: FxHashMap<Buffer, Option<&'a Expr>>,
}

impl<'a> Judge<'a> {
    pub fn new(plan: &'a Plan, machine: &'a Machine) -> Self {
        let mut rooms = FxHashMap::default();
        for view in plan.views.values() {
            let room = rooms.entry(view.buffer).or_insert(Some(&view.room));
            *room = room.filter(|&room| *room == view.room);
        }
        Self {
            rooms,
            plan,
            machine,
            prover: Prover::new(&plan.graph),
            points: Points::default(),
            report: Report::default(),
            doubts: Vec::new(),
            is_attempt: false,
            is_hasty: false,
            has_compared_constants: false,
        }
    }

    /// What `check` assumes ends with it.
    pub fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.points.mark();
        let result = check(self);
        self.points.go_back(mark);
        result
    }

    /// Goes to the points at which the graph reads `buffer`. It reads in bounds, so the buffer is not empty there.
    pub fn assume_read(&mut self, buffer: Buffer) {
        if let Some(&Some(room)) = self.rooms.get(&buffer) {
            self.points.assume(room - 1);
        }
    }

    /// Whether all the claims of `check` can be proved.
    pub fn attempt(&mut self, check: impl FnOnce(&mut Self) -> Verdict) -> bool {
        let outer = std::mem::replace(&mut self.is_attempt, true);
        let verdict = self.scoped(check);
        self.is_attempt = outer;
        verdict.is_ok()
    }

    /// An expression of the plan at `positions`, with axes for the kernel's symbols.
    pub fn place(&self, expr: &Expr, positions: &Positions) -> Expr {
        exact::substitute(expr, &mut |atom| self.leaf(atom, positions))
    }

    pub fn leaf(&self, atom: &Atom, positions: &Positions) -> Option<Expr> {
        match atom {
            Atom::Axis(axis) => Some(positions[*axis].clone()),
            Atom::Sym(sym) => self.points.axis_of(*sym).map(Expr::from),
            _ => None,
        }
    }

    /// Like [`Self::place`], for an expression with no axes.
    pub fn size(&self, expr: &Expr) -> Expr {
        self.place(expr, &Positions::new())
    }

    /// Any position below `extent`, which is placed already.
    pub fn any_below(&mut self, extent: Expr) -> Expr {
        if extent == 1 { Expr::ZERO } else { self.points.add_axis(extent).into() }
    }

    /// Goes inside a loop of `extent` steps, and returns the position in it.
    pub fn enter(&mut self, extent: Expr) -> Expr {
        self.points.assume(&extent - 1);
        self.any_below(extent)
    }

    /// Any point of the axes with these extents.
    pub fn any_point<'e>(&mut self, extents: impl IntoIterator<Item = (Axis, &'e Expr)>) -> Positions {
        let mut positions = Positions::new();
        for (axis, extent) in extents {
            positions[axis] = self.any_below(self.size(extent));
        }
        positions
    }

    /// Whether `claim` can be proved to be at least zero.
    pub fn holds(&mut self, claim: &Expr) -> bool {
        let range = self.points.interval(claim);
        if range.low >= 0 || range.high < 0 || self.is_hasty {
            return range.low >= 0;
        }
        if self.points.is_assumed(claim) {
            return true;
        } else if self.points.has_resisted(claim) {
            return false;
        }
        // The interval of a sum of axes is exact over a fixed box.
        let domain = self.points.relevant_domain(claim);
        let is_exact = domain.guards.is_empty()
            && domain.extents.len() == claim.terms().len()
            && domain.extents.iter().all(|(_, extent)| extent.as_const().is_some_and(|extent| extent > 0))
            && claim.terms().iter().all(|term| matches!(term.atoms[..], [Atom::Axis(_)]));
        let holds = !is_exact && self.prover.proves(&domain, claim);
        if !holds {
            self.points.resists(claim);
        }
        holds
    }

    pub fn proved(&mut self, property: Property) {
        if !self.is_attempt {
            self.report.add_proof(property);
        }
    }

    /// Claims that `what`, which is `value`, equals `wanted`.
    pub fn equal(&mut self, property: Property, what: &'static str, value: &Expr, wanted: &Expr) -> Verdict {
        self.settle(property, what, Relation::Equal, value, wanted)
    }

    pub fn at_most(&mut self, property: Property, what: &'static str, value: &Expr, limit: &Expr) -> Verdict {
        self.settle(property, what, Relation::AtMost, value, limit)
    }

    pub fn nonnegative(&mut self, property: Property, what: &'static str, value: &Expr) -> Verdict {
        self.at_most(property, what, &Expr::ZERO, value)
    }

    /// Claims that `position` lies in `0..limit`.
    pub fn within(&mut self, what: &'static str, position: &Expr, limit: &Expr) -> Verdict {
        self.nonnegative(Property::Bounds, what, position)?;
        self.at_most(Property::Bounds, what, position, &(limit - 1))
    }

    fn settle(
        &mut self,
        property: Property,
        what: &'static str,
        relation: Relation,
        a: &Expr,
        b: &Expr,
    ) -> Verdict {
        let outcome =
            if a == b || self.points.is_empty() { Outcome::Proved } else { self.decide(relation, &(b - a)) };
        let flaw = |problem| Err(Flaw { property, problem });
        match outcome {
            Outcome::Proved => self.proved(property),
            _ if self.is_attempt => return flaw(String::new()),
            Outcome::Disproved(at) => return flaw(self.describe(what, relation, [a, b], &at)),
            Outcome::Unknown => {
                let gap = self.points.reveal(&(b - a));
                let holds = if relation == Relation::Equal { exact::min(-&gap, &gap) } else { gap };
                let domain = self.testable_domain(&holds);
                if !is_testable(&domain, &holds) {
                    let [a, b] = [a, b].map(|side| self.plan.describe(side));
                    return flaw(format!(
                        "{what} compares {a} with {b}, which can be neither proved nor tested"
                    ));
                }
                self.doubts.push(Doubt { property, what, domain, holds });
            }
        }
        Ok(())
    }

    /// Whether `gap` is zero, or at least zero.
    fn decide(&mut self, relation: Relation, gap: &Expr) -> Outcome {
        let proves = |this: &mut Self, gap: &Expr| match relation {
            Relation::AtMost => this.holds(gap),
            Relation::Equal => *gap == 0,
        };
        // Most identities cancel with no help from the prover, whose failures are dear.
        self.is_hasty = true;
        let is_plain = proves(self, gap) || {
            let expanded = self.simplify(gap, Remainders::Expand);
            proves(self, &expanded)
        };
        self.is_hasty = false;
        if is_plain || proves(self, gap) {
            return Outcome::Proved;
        }
        // Few of the extremes in a tile's bounds can be settled one by one, though their sum can.
        if relation == Relation::Equal && is_sum_of_extremes(gap) {
            let domain = self.points.relevant_domain(gap);
            if [gap, &-gap].into_iter().all(|claim| self.prover.proves_quickly(&domain, claim)) {
                return Outcome::Proved;
            }
        }
        let simpler = self.simplify(gap, Remainders::Keep);
        if simpler != *gap && proves(self, &simpler) {
            return Outcome::Proved;
        }
        let expanded = self.simplify(&simpler, Remainders::Expand);
        if expanded != simpler && proves(self, &expanded) {
            return Outcome::Proved;
        }
        let relevant = self.points.relevant_domain(&expanded);
        if relation == Relation::Equal && self.prover.proves_zero(&relevant, &expanded) {
            return Outcome::Proved;
        }
        let test = |value: i64| if relation == Relation::Equal { value == 0 } else { value >= 0 };
        let tried = enumerate::decide(&self.points, &relevant, &expanded, test);
        if tried.is_proved() || self.is_attempt {
            return tried;
        }
        // Guards that the claim does not need bring in facts of their own, which may crowd out those that it does.
        if relation == Relation::AtMost && self.prover.proves(&self.points.unguarded_domain(gap), gap) {
            return Outcome::Proved;
        }
        let domain = self.points.domain(gap);
        let outcome = match relation {
            Relation::Equal => self.prover.zero(&domain, gap),
            Relation::AtMost => self.prover.nonnegative(&domain, gap),
        };
        // Two forms that differ at fixed sizes differ in any run that reaches them.
        if outcome == Outcome::Unknown && relation == Relation::Equal { tried } else { outcome }
    }

    /// All the guards, but for those that only a kernel can evaluate and that do not bear on `claim`.
    fn testable_domain(&self, claim: &Expr) -> Domain {
        let points = self.points.revealed();
        let domain = points.domain(claim);
        if is_testable(&domain, claim) { domain } else { points.relevant_domain(claim) }
    }

    fn describe(&self, what: &str, relation: Relation, sides: [&Expr; 2], at: &Counterexample) -> String {
        let [a, b] = sides.map(|side| at.evaluate(side));
        let point = at.describe(&self.plan.symbols);
        match relation {
            Relation::Equal => format!("{what} is {a} and not {b}, with {point}"),
            Relation::AtMost if *sides[0] == 0 => format!("{what} is {b}, which is negative, with {point}"),
            Relation::AtMost => format!("{what} is {a}, which is more than {b}, with {point}"),
        }
    }
}

fn is_sum_of_extremes(expr: &Expr) -> bool {
    let is_extreme = |term: &Monomial| matches!(term.atoms[..], [Atom::Call(Func::Min | Func::Max, _)]);
    expr.terms().iter().all(|term| term.atoms.len() == 1) && expr.terms().iter().any(is_extreme)
}

/// Whether the entry point can go through `domain` and evaluate `claim`, which it cannot if data decides either.
fn is_testable(domain: &Domain, claim: &Expr) -> bool {
    let is_hidden = |atom: &Atom| match atom {
        Atom::Axis(axis) => domain.extents.iter().all(|(own, _)| own != axis),
        atom => matches!(atom, Atom::Scalar(_)),
    };
    let extents = domain.extents.iter().map(|(_, extent)| extent);
    !extents.chain(&domain.guards).chain([claim]).any(|expr| expr.any(&mut |atom| is_hidden(atom)))
}
