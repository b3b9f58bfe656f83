//! The constant bounds of each variable, and how constraints narrow them.

use super::polynomial::{Polynomial, Product, Variable};
use super::system::Call;
use crate::verify::prover::interval::{INFINITY, Interval};

/// The case splits that something rests on, with a bit for each depth of the search.
pub type Reasons = u64;

/// The cases that cannot hold together.
pub struct Contradiction(pub Reasons);

/// A polynomial that is at least zero.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Constraint {
    pub polynomial: Polynomial,
    pub reasons: Reasons,
}

#[derive(Clone, Copy)]
struct Bound {
    range: Interval,
    reasons: Reasons,
}

#[derive(Clone)]
pub struct Bounds(Vec<Bound>);

fn div_ceil(a: i128, b: i128) -> i128 {
    -(-a).div_euclid(b)
}

/// The values of `x` for which `slope * x` can reach `least`, where the slope is never negative.
fn reaching(slope: Interval, least: i128) -> Interval {
    match () {
        _ if least > 0 && slope.high == INFINITY => Interval::new(1, INFINITY),
        _ if least > 0 => Interval::new(div_ceil(least, slope.high.max(1)), INFINITY),
        _ if slope.low > 0 => Interval::new(div_ceil(least, slope.low), INFINITY),
        _ => Interval::ALL,
    }
}

impl Bounds {
    pub fn new(ranges: &[Interval]) -> Self {
        Self(ranges.iter().map(|&range| Bound { range, reasons: 0 }).collect())
    }

    pub fn variables(&self) -> impl Iterator<Item = Variable> + use<> {
        (0..self.0.len()).filter_map(Variable::new)
    }

    pub fn range(&self, variable: Variable) -> Interval {
        self.0[variable.index()].range
    }

    fn of_product(&self, product: Product, coefficient: i128) -> Interval {
        match product.as_variable() {
            Some(variable) if coefficient == 1 => self.range(variable),
            Some(variable) if coefficient == -1 => -self.range(variable),
            _ => product
                .factors()
                .fold(Interval::point(coefficient), |range, factor| range * self.range(factor)),
        }
    }

    pub fn of(&self, polynomial: &Polynomial) -> Interval {
        let terms = polynomial.terms.iter();
        terms.fold(Interval::point(polynomial.constant), |sum, term| {
            sum + self.of_product(term.product, term.coefficient)
        })
    }

    /// What [`Self::of`] rests on.
    pub fn reasons(&self, polynomial: &Polynomial) -> Reasons {
        let factors = polynomial.terms.iter().flat_map(|term| term.product.factors());
        factors.fold(0, |reasons, factor| reasons | self.0[factor.index()].reasons)
    }

    /// The bounds of one variable, written out.
    pub fn constraints(&self, variable: Variable) -> impl Iterator<Item = Constraint> + use<> {
        let Bound { range, reasons } = self.0[variable.index()];
        let above = (range.low > -INFINITY).then(|| Polynomial::from(variable).shifted(-range.low));
        let below = (range.high < INFINITY).then(|| Polynomial::from(variable).negated().shifted(range.high));
        above.into_iter().chain(below).map(move |polynomial| Constraint { polynomial, reasons })
    }

    /// Returns whether anything has changed.
    fn narrow(
        &mut self,
        variable: Variable,
        range: Interval,
        reasons: Reasons,
    ) -> Result<bool, Contradiction> {
        let bound = &mut self.0[variable.index()];
        if range.contains(bound.range) {
            return Ok(false);
        }
        *bound = Bound { range: bound.range.intersect(range), reasons: bound.reasons | reasons };
        if bound.range.is_empty() { Err(Contradiction(bound.reasons)) } else { Ok(true) }
    }

    /// Narrows each variable of a constraint by the bounds of the others, and returns whether any has changed.
    pub fn apply(&mut self, constraint: &Constraint) -> Result<bool, Contradiction> {
        let polynomial = &constraint.polynomial;
        let highs: Vec<i128> = polynomial
            .terms
            .iter()
            .map(|term| self.of_product(term.product, term.coefficient).high)
            .collect();
        let unbounded = highs.iter().filter(|&&high| high == INFINITY).count();
        if unbounded > 1 {
            return Ok(false);
        }
        let total = polynomial.constant + highs.iter().filter(|&&high| high < INFINITY).sum::<i128>();
        let reasons = constraint.reasons | self.reasons(polynomial);
        if unbounded == 0 && total < 0 {
            return Err(Contradiction(reasons));
        }
        let mut changed = false;
        for (term, high) in polynomial.terms.iter().zip(highs) {
            let least = match unbounded {
                0 => high - total,
                _ if high == INFINITY => -total,
                _ => continue,
            };
            for factor in term.product.factors() {
                let others = term.product.without(factor).expect("it is a factor");
                let slope = self.of_product(others, term.coefficient);
                if slope.low >= 0 {
                    changed |= self.narrow(factor, reaching(slope, least), reasons)?;
                } else if slope.high <= 0 {
                    changed |= self.narrow(factor, -reaching(-slope, least), reasons)?;
                }
            }
        }
        Ok(changed)
    }

    /// Narrows the result of a call by the bounds of its arguments, and returns whether it has changed.
    pub fn apply_call(&mut self, call: &Call) -> Result<bool, Contradiction> {
        let [a, b] = &call.arguments;
        let range = Interval::call(call.func, self.of(a), self.of(b));
        self.narrow(call.result, range, self.reasons(a) | self.reasons(b))
    }
}
