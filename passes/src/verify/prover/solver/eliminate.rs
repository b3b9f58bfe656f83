//! Fourier-Motzkin elimination, with integer tightening and with polynomials as coefficients.
//!
//! From `a*x + r >= 0` and `-b*x + s >= 0` follows `b*r + a*s >= 0`, if neither `a` nor `b` is negative. That
//! holds whatever `a` and `b` are made of, so it takes `i*m + j` apart as readily as `4*i + j`. Every constraint
//! here follows from the first ones, so any may be dropped: that loses a proof at worst.

use super::Effort;
use super::bounds::{Bounds, Constraint, Contradiction, Reasons};
use super::polynomial::{Polynomial, Split, Variable, gcd};
use crate::verify::prover::interval::INFINITY;

/// How many constraints are kept. The longest are dropped.
const MAX_CONSTRAINTS: usize = 96;
const MAX_TERMS: usize = 48;

/// A constraint as `slope * x + rest` or as `-slope * x + rest`, with a slope that is never negative.
struct Side {
    slope: Polynomial,
    rest: Polynomial,
    reasons: Reasons,
}

/// The constraints that bound a variable.
#[derive(Default)]
struct Sides {
    lower: Vec<Side>,
    upper: Vec<Side>,
    /// How many others have it with a slope of unknown sign.
    lost: usize,
}

/// How much eliminating a variable harms, with what matters most first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Harm {
    loses_constraints: bool,
    is_squared: bool,
    /// Sizes that multiply positions must outlast those.
    is_stride: bool,
    /// Unless all slopes on one side are 1, the result forgets that the variable is an integer.
    is_inexact: bool,
    growth: isize,
}

/// How many lower and upper bounds a variable has, and whether any of each has a slope other than 1.
#[derive(Clone, Copy, Default)]
struct Tally {
    bounds: [isize; 2],
    is_steep: [bool; 2],
    /// Whether it is in a product with another.
    is_multiplied: bool,
}

impl Tally {
    fn count(&mut self, sign: i128, is_unit: bool) {
        let side = usize::from(sign < 0);
        self.bounds[side] += 1;
        self.is_steep[side] |= !is_unit;
    }

    fn harm(self) -> Harm {
        let [lower, upper] = self.bounds;
        Harm {
            loses_constraints: false,
            is_squared: false,
            is_stride: false,
            is_inexact: self.is_steep == [true, true],
            growth: lower * upper - lower - upper,
        }
    }
}

pub struct Elimination<'a> {
    pub constraints: Vec<Constraint>,
    pub bounds: Bounds,
    pub varies: &'a [bool],
    pub effort: &'a mut Effort,
}

impl Elimination<'_> {
    /// Ends well if it finds no contradiction, which does not mean that there is a solution.
    pub fn run(mut self) -> Result<(), Contradiction> {
        while self.effort.spend(self.constraints.len()) {
            self.tidy()?;
            if let Some((variable, value)) = self.find_equation()? {
                self.substitute(variable, &value);
            } else if let Some(variable) = self.choose() {
                self.eliminate(variable);
            } else {
                break;
            }
        }
        Ok(())
    }

    /// Tightens the constraints, sorts them, and drops those that say nothing new.
    fn tidy(&mut self) -> Result<(), Contradiction> {
        for constraint in &mut self.constraints {
            constraint.polynomial.divide(constraint.polynomial.content());
            if constraint.polynomial.terms.len() <= 1 {
                self.bounds.apply(constraint)?;
            }
        }
        for constraint in std::mem::take(&mut self.constraints) {
            let range = self.bounds.of(&constraint.polynomial);
            if range.high < 0 {
                return Err(Contradiction(constraint.reasons | self.bounds.reasons(&constraint.polynomial)));
            }
            if range.low < 0 && constraint.polynomial.terms.len() <= MAX_TERMS {
                self.constraints.push(constraint);
            }
        }
        self.constraints.sort_unstable();
        self.constraints.dedup_by(|weaker, kept| weaker.polynomial.terms == kept.polynomial.terms);
        if self.constraints.len() > MAX_CONSTRAINTS {
            self.constraints.sort_by_key(|constraint| constraint.polynomial.terms.len());
            self.constraints.truncate(MAX_CONSTRAINTS);
            self.constraints.sort_unstable();
        }
        Ok(())
    }

    /// A variable that is a constant, or that two opposite constraints make a polynomial in the others.
    fn find_equation(&self) -> Result<Option<(Variable, Constraint)>, Contradiction> {
        let mut found = None;
        for Constraint { polynomial, reasons } in &self.constraints {
            for variable in polynomial.terms.iter().flat_map(|term| term.product.factors()) {
                if let Some(value) = self.bounds.range(variable).as_point() {
                    let reasons = self.bounds.reasons(&variable.into());
                    return Ok(Some((variable, Constraint { polynomial: value.into(), reasons })));
                }
            }
            if polynomial.terms[0].coefficient < 0 {
                continue;
            }
            let negated = polynomial.negated();
            let Ok(opposite) =
                self.constraints.binary_search_by(|other| other.polynomial.terms.cmp(&negated.terms))
            else {
                continue;
            };
            let opposite = &self.constraints[opposite];
            let reasons = reasons | opposite.reasons;
            match polynomial.constant + opposite.polynomial.constant {
                ..0 => return Err(Contradiction(reasons)),
                0 if found.is_none() => {
                    found = self
                        .solve(polynomial)
                        .map(|(variable, polynomial)| (variable, Constraint { polynomial, reasons }));
                }
                _ => {}
            }
        }
        Ok(found)
    }

    /// Solves `zero = 0` for a variable whose slope is 1 or -1. A size is not written in terms of positions.
    fn solve(&self, zero: &Polynomial) -> Option<(Variable, Polynomial)> {
        let varies = |variable: Variable| self.varies[variable.index()];
        let has_position = zero.terms.iter().any(|term| term.product.factors().any(varies));
        let variables = zero.terms.iter().filter_map(|term| term.product.as_variable());
        variables.filter(|&variable| varies(variable) == has_position).find_map(|variable| {
            let Split { slope, rest } = zero.split(variable);
            match slope.as_constant()? {
                1 => Some((variable, rest.negated())),
                -1 => Some((variable, rest)),
                _ => None,
            }
        })
    }

    fn substitute(&mut self, variable: Variable, value: &Constraint) {
        self.constraints.extend(self.bounds.constraints(variable));
        self.constraints.retain_mut(|constraint| {
            if !constraint.polynomial.has(variable) {
                return true;
            }
            let Some(polynomial) = constraint.polynomial.substitute(variable, &value.polynomial) else {
                return false;
            };
            *constraint = Constraint { polynomial, reasons: constraint.reasons | value.reasons };
            true
        });
    }

    /// Why `slope` is never negative, if the bounds or one constraint show that.
    fn nonnegative(&self, slope: &Polynomial) -> Option<Reasons> {
        let range = self.bounds.of(slope);
        if range.low >= 0 {
            return Some(self.bounds.reasons(slope));
        }
        if range.high <= 0 {
            return None;
        }
        let mut slope = slope.clone();
        slope.divide(slope.content());
        let shares_a_term = |constraint: &&Constraint| {
            constraint.polynomial.terms.iter().any(|term| slope.terms.contains(term))
        };
        let implied = self.constraints.iter().filter(shares_a_term).find_map(|constraint| {
            let excess = slope.minus(&constraint.polynomial);
            (self.bounds.of(&excess).low >= 0).then(|| constraint.reasons | self.bounds.reasons(&excess))
        });
        implied.or_else(|| {
            let is_common = |&factor: &Variable| {
                self.bounds.range(factor).low >= 0 && slope.terms.iter().all(|term| term.product.has(factor))
            };
            let factor = slope.terms[0].product.factors().find(is_common).filter(|_| slope.constant >= 0)?;
            Some(self.nonnegative(&slope.split(factor).slope)? | self.bounds.reasons(&factor.into()))
        })
    }

    fn sides(&self, variable: Variable) -> Sides {
        let mut sides = Sides::default();
        let own: Vec<Constraint> = self.bounds.constraints(variable).collect();
        for constraint in self.constraints.iter().filter(|other| other.polynomial.has(variable)).chain(&own) {
            let Split { slope, rest } = constraint.polynomial.split(variable);
            if let Some(reasons) = self.nonnegative(&slope) {
                sides.lower.push(Side { slope, rest, reasons: reasons | constraint.reasons });
                continue;
            }
            let slope = slope.negated();
            match self.nonnegative(&slope) {
                Some(reasons) => {
                    sides.upper.push(Side { slope, rest, reasons: reasons | constraint.reasons })
                }
                None => sides.lost += 1,
            }
        }
        sides
    }

    fn harm(&self, variable: Variable) -> Harm {
        let sides = self.sides(variable);
        let mut tally = Tally::default();
        for (own, sign) in [(&sides.lower, 1), (&sides.upper, -1)] {
            own.iter().for_each(|side| tally.count(sign, side.slope.as_constant() == Some(1)));
        }
        Harm {
            loses_constraints: sides.lost > 0,
            is_squared: sides.lower.iter().chain(&sides.upper).any(|side| side.slope.has(variable)),
            is_stride: !self.varies[variable.index()],
            ..tally.harm()
        }
    }

    fn choose(&mut self) -> Option<Variable> {
        let mut tallies = vec![Tally::default(); self.varies.len()];
        for term in self.constraints.iter().flat_map(|constraint| &constraint.polynomial.terms) {
            match term.product.as_variable() {
                Some(variable) => {
                    tallies[variable.index()].count(term.coefficient, term.coefficient.abs() == 1)
                }
                None => {
                    term.product.factors().for_each(|factor| tallies[factor.index()].is_multiplied = true)
                }
            }
        }
        let mut best: Option<(Harm, Variable)> = None;
        for (variable, mut tally) in self.bounds.variables().zip(tallies) {
            let harm = if tally.is_multiplied {
                // The sign of each of its coefficients is looked for among all the constraints.
                let count = self.constraints.len();
                self.effort.spend(count + count * count / 8);
                self.harm(variable)
            } else if tally.bounds == [0, 0] {
                continue;
            } else {
                let range = self.bounds.range(variable);
                tally.bounds[0] += isize::from(range.low > -INFINITY);
                tally.bounds[1] += isize::from(range.high < INFINITY);
                tally.harm()
            };
            if best.as_ref().is_none_or(|(least, _)| harm < *least) {
                best = Some((harm, variable));
            }
        }
        best.map(|(_, variable)| variable)
    }

    fn eliminate(&mut self, variable: Variable) {
        let sides = self.sides(variable);
        self.effort.spend(sides.lower.len() * sides.upper.len());
        self.constraints.retain(|constraint| !constraint.polynomial.has(variable));
        for lower in &sides.lower {
            // A higher power of the variable is lowered by one, and so is gone after some rounds.
            let lowers_power = |upper: &&Side| !lower.slope.has(variable) || !upper.slope.has(variable);
            for upper in sides.upper.iter().filter(lowers_power) {
                let combined = combine(lower, upper);
                self.constraints.extend(
                    combined
                        .map(|polynomial| Constraint { polynomial, reasons: lower.reasons | upper.reasons }),
                );
            }
        }
    }
}

fn combine(lower: &Side, upper: &Side) -> Option<Polynomial> {
    let common = gcd(
        gcd(lower.slope.content(), lower.slope.constant),
        gcd(upper.slope.content(), upper.slope.constant),
    );
    let mut slopes = [lower.slope.clone(), upper.slope.clone()];
    slopes.iter_mut().for_each(|slope| slope.divide(common));
    // A polynomial factor that the slopes share would stay in the result, and hide what it says.
    let [a, b] = &slopes;
    if a.terms.len() == b.terms.len() && !a.terms.is_empty() {
        let mut shapes = slopes.clone();
        let scales = [a, b].map(|slope| gcd(slope.content(), slope.constant));
        shapes.iter_mut().zip(scales).for_each(|(shape, scale)| shape.divide(scale));
        if shapes[0] == shapes[1] {
            slopes = scales.map(Polynomial::from);
        }
    }
    let [a, b] = &slopes;
    Polynomial::sum_of_products(&[[b, &lower.rest], [a, &upper.rest]])
}
