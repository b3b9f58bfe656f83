//! Brings two ways to write one address to the same form, so that their difference cancels.

use olc_ir::expr::Monomial;
use olc_ir::{Atom, Expr, Func};

use super::Judge;
use crate::verify::prover::exact;

/// What becomes of a remainder that the ranges do not decide.
#[derive(Clone, Copy, PartialEq)]
pub enum Remainders {
    /// It stays, and its range stays plain to see.
    Keep,
    /// It is written with its quotient, which cancels against the other digits of its dividend.
    Expand,
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.wrapping_abs() } else { gcd(b, a.wrapping_rem(b)) }
}

/// A multiple of `divisor` to take out of `dividend`, over `divisor`. Any choice is sound.
fn whole_part(dividend: &Expr, divisor: &Expr) -> Expr {
    if let Some(by) = divisor.as_const() {
        let multiples = dividend.terms().iter().filter(|term| term.coefficient % by == 0);
        let divided = multiples.map(|term| Monomial { coefficient: term.coefficient / by, ..term.clone() });
        return Expr::from_terms(divided.collect(), dividend.offset().div_euclid(by));
    }
    let varying =
        |term: &Monomial| term.atoms.iter().filter(|atom| atom.varies()).cloned().collect::<Vec<_>>();
    let mut parts = vec![(Vec::new(), Expr::from(dividend.offset()))];
    for term in dividend.terms() {
        let key = varying(term);
        match parts.iter_mut().find(|(own, _)| *own == key) {
            Some((_, sum)) => *sum = &*sum + term.clone(),
            None => parts.push((key, term.clone().into())),
        }
    }
    parts.iter().filter_map(|(_, part)| part.div_exact(divisor)).sum()
}

impl Judge<'_> {
    /// An expression that equals `expr` at every point.
    pub fn simplify(&mut self, expr: &Expr, remainders: Remainders) -> Expr {
        let simpler = expr.map_factors(|atom| match atom {
            Atom::Call(func, args) => {
                let a = self.simplify(&args.0, remainders);
                let b = self.simplify(&args.1, remainders);
                Some(self.call(*func, a, b, remainders))
            }
            _ => None,
        });
        simpler.unwrap_or_else(|| expr.clone())
    }

    fn call(&mut self, func: Func, a: Expr, b: Expr, remainders: Remainders) -> Expr {
        match func {
            _ if a.as_const().is_some() && b.as_const().is_some() => exact::call(func, a, b),
            Func::Div | Func::Mod if !self.is_positive_divisor(&b, &a) => exact::call(func, a, b),
            Func::Mod if remainders == Remainders::Expand => &a - self.divide(Func::Div, &a, &b) * &b,
            Func::Div | Func::Mod => self.divide(func, &a, &b),
            Func::Min | Func::Max if self.is_at_least(&a, &b) => {
                if func == Func::Max {
                    a
                } else {
                    b
                }
            }
            Func::Min | Func::Max if self.is_at_least(&b, &a) => {
                if func == Func::Max {
                    b
                } else {
                    a
                }
            }
            Func::Min | Func::Max if b < a => exact::call(func, b, a),
            _ => exact::call(func, a, b),
        }
    }

    fn is_at_least(&mut self, a: &Expr, b: &Expr) -> bool {
        // A limit such as `i64::MAX` would wrap in a difference.
        let is_huge = |expr: &Expr| expr.offset().unsigned_abs() > 1 << 61;
        if is_huge(a) || is_huge(b) {
            self.points.interval(a).low >= self.points.interval(b).high
        } else {
            self.holds(&(a - b))
        }
    }

    /// No divisor is negative, and a factor of the number of points is not zero at any of them.
    fn is_positive_divisor(&mut self, divisor: &Expr, dividend: &Expr) -> bool {
        if let Some(by) = divisor.as_const() {
            return by > 0;
        }
        let extents = self.points.relevant_domain(dividend).extents;
        let volume: Expr = extents.iter().map(|(_, extent)| extent).product();
        volume.div_exact(divisor).is_some() || self.holds(&(divisor - 1))
    }

    /// A quotient or a remainder by a positive number.
    fn divide(&mut self, func: Func, dividend: &Expr, divisor: &Expr) -> Expr {
        let whole = whole_part(dividend, divisor);
        let rest = dividend - &whole * divisor;
        let part = match self.fixed_quotient(&rest, divisor) {
            Some(quotient) if func == Func::Div => quotient.into(),
            Some(quotient) => rest - divisor * quotient,
            None => (self.without_low_digits(func, &rest, divisor))
                .or_else(|| self.merged_quotient(func, &rest, divisor))
                .unwrap_or_else(|| exact::call(func, rest, divisor)),
        };
        if func == Func::Div { whole + part } else { part }
    }

    /// The quotient, if it is the same at every point.
    fn fixed_quotient(&mut self, dividend: &Expr, divisor: &Expr) -> Option<i64> {
        if let Some(by) = divisor.as_const() {
            let range = self.points.interval(dividend);
            let [low, high] = [range.low, range.high].map(|end| end.div_euclid(by.into()));
            if low == high {
                return low.try_into().ok();
            }
            // An interval is exact for a sum of axes.
            if !dividend.any(&mut |atom| matches!(atom, Atom::Call(..))) {
                return None;
            }
        }
        (self.holds(&(divisor - 1 - dividend)) && self.holds(dividend)).then_some(0)
    }

    /// `(g * a + b) / (g * d)` is `a / d` if `b` lies in `0..g`.
    fn without_low_digits(&mut self, func: Func, dividend: &Expr, divisor: &Expr) -> Option<Expr> {
        let content = divisor.terms().iter().fold(divisor.offset(), |all, term| gcd(all, term.coefficient));
        let mut factors: Vec<i64> =
            dividend.terms().iter().map(|term| gcd(term.coefficient, content)).collect();
        factors.sort_unstable();
        factors.dedup();
        factors.into_iter().rev().filter(|&factor| factor > 1).find_map(|factor| {
            let unit = Expr::from(factor);
            let rest = dividend - whole_part(dividend, &unit) * factor;
            let low = &rest - &unit * self.fixed_quotient(&rest, &unit)?;
            let high = (dividend - &low).div_exact(&unit)?;
            let part = self.divide(func, &high, &divisor.div_exact(&unit)?);
            Some(if func == Func::Div { part } else { part * factor + low })
        })
    }

    /// `(y + x / a) / b` is `(a * y + x) / (a * b)`, and `-(x / a)` is `(a - 1 - x) / a`.
    fn merged_quotient(&mut self, func: Func, dividend: &Expr, divisor: &Expr) -> Option<Expr> {
        /// With this limit on the divisor, no coefficient wraps.
        const MOST: i64 = 1 << 40;
        let outer = divisor.as_const().filter(|_| func == Func::Div)?;
        dividend.terms().iter().filter(|term| term.coefficient.unsigned_abs() == 1).find_map(|term| {
            let [Atom::Call(Func::Div, args)] = &term.atoms[..] else { return None };
            let inner = args.1.as_const().filter(|&inner| inner > 0)?;
            let both = inner.checked_mul(outer).filter(|&both| both <= MOST)?;
            let own = if term.coefficient > 0 { args.0.clone() } else { -&args.0 + (inner - 1) };
            Some(self.divide(func, &((dividend - term.clone()) * inner + own), &both.into()))
        })
    }
}
