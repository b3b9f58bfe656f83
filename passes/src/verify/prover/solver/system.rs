//! Turns expressions into polynomial inequalities. Each call becomes a variable, which the inequalities define.

use olc_ir::{Atom, Expr, Func};
use rustc_hash::FxHashMap;

use super::polynomial::{Polynomial, Variable};
use crate::verify::prover::interval::Interval;

/// Polynomials that are all at least zero.
pub type Case = Vec<Polynomial>;

pub struct Call {
    pub result: Variable,
    pub func: Func,
    pub arguments: [Polynomial; 2],
}

#[derive(Default)]
pub struct System {
    /// What the kind of each variable says of its values.
    pub ranges: Vec<Interval>,
    /// Whether each variable differs between the points of a domain.
    pub varies: Vec<bool>,
    /// Each is at least zero.
    pub constraints: Vec<Polynomial>,
    /// One case of each holds. Those of earlier expressions come first, and of those the longer calls'. A short call
    /// that several others hold seldom matters.
    pub choices: Vec<Vec<Case>>,
    /// Those of the expression that is being added, each with the length of its call.
    pending: Vec<(usize, Vec<Case>)>,
    /// Inner ones come first.
    pub calls: Vec<Call>,
    variables: FxHashMap<Atom, Variable>,
}

fn equal(a: &Polynomial, b: &Polynomial) -> Case {
    vec![a.minus(b), b.minus(a)]
}

fn given(condition: Polynomial, mut consequences: Case) -> Case {
    consequences.push(condition);
    consequences
}

impl System {
    /// Adds that `expr` is at least zero, and returns false if it is too large to be written.
    pub fn require(&mut self, expr: &Expr) -> bool {
        let polynomial = self.polynomial(expr);
        self.pending.sort_by_key(|(length, _)| std::cmp::Reverse(*length));
        self.choices.extend(self.pending.drain(..).map(|(_, cases)| cases));
        polynomial.map(|polynomial| self.constraints.push(polynomial)).is_some()
    }

    fn polynomial(&mut self, expr: &Expr) -> Option<Polynomial> {
        let mut sum = Polynomial::from(i128::from(expr.offset()));
        for term in expr.terms() {
            let mut product = Polynomial::from(i128::from(term.coefficient));
            for atom in &term.atoms {
                product = product.times(&self.variable(atom)?.into())?;
            }
            sum = sum.plus(&product);
        }
        Some(sum)
    }

    fn variable(&mut self, atom: &Atom) -> Option<Variable> {
        if let Some(&variable) = self.variables.get(atom) {
            return Some(variable);
        }
        let variable = Variable::new(self.ranges.len())?;
        self.ranges.push(Interval::of_leaf(atom));
        self.varies.push(atom.varies());
        self.variables.insert(atom.clone(), variable);
        if let Atom::Call(func, args) = atom {
            let position = self.pending.len();
            let arguments = [self.polynomial(&args.0)?, self.polynomial(&args.1)?];
            let [a, b] = &arguments;
            let result = Polynomial::from(variable);
            let cases = match func {
                Func::Min => self.extreme(&result, a, b),
                Func::Max => self.extreme(&result.negated(), &a.negated(), &b.negated()),
                Func::Broadcast => broadcast(&result, a, b),
                Func::Div => quotient(&result, a, b)?,
                Func::Mod => {
                    remainder(&result, &self.variable(&Atom::Call(Func::Div, args.clone()))?.into(), a, b)?
                }
            };
            self.pending.insert(position, (atom.size(), cases));
            self.calls.push(Call { result: variable, func: *func, arguments });
        }
        Some(variable)
    }

    fn extreme(&mut self, least: &Polynomial, a: &Polynomial, b: &Polynomial) -> Vec<Case> {
        self.constraints.extend([a.minus(least), b.minus(least)]);
        vec![given(b.minus(a), equal(least, a)), given(a.minus(b).shifted(-1), equal(least, b))]
    }
}

fn broadcast(result: &Polynomial, a: &Polynomial, b: &Polynomial) -> Vec<Case> {
    vec![
        given(a.clone().shifted(-2), equal(result, a)),
        [equal(a, &1.into()), equal(result, b)].concat(),
        given(a.negated(), equal(result, a)),
    ]
}

/// Dividing by zero gives zero. Nothing is said of a negative divisor, on which the IRs' users differ.
fn division(result: &Polynomial, divisor: &Polynomial, defining: Case) -> Vec<Case> {
    let zero = Polynomial::default();
    vec![
        given(divisor.clone().shifted(-1), defining),
        [equal(divisor, &zero), equal(result, &zero)].concat(),
        vec![divisor.negated().shifted(-1)],
    ]
}

fn quotient(result: &Polynomial, dividend: &Polynomial, divisor: &Polynomial) -> Option<Vec<Case>> {
    let rest = dividend.minus(&result.times(divisor)?);
    Some(division(result, divisor, vec![divisor.minus(&rest).shifted(-1), rest]))
}

fn remainder(
    result: &Polynomial,
    quotient: &Polynomial,
    dividend: &Polynomial,
    divisor: &Polynomial,
) -> Option<Vec<Case>> {
    let rest = dividend.minus(&quotient.times(divisor)?);
    Some(division(result, divisor, given(divisor.minus(result).shifted(-1), equal(result, &rest))))
}
