//! Simplifies quotients and remainders, which is what makes reshapes cancel.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::{Atom, Expr, Func, Monomial, Ranges};

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.wrapping_abs() } else { gcd(b, a.wrapping_rem(b)) }
}

impl Expr {
    /// Whether it can be proved never to be 1, by its range or by a factor that its terms share.
    pub fn is_never_one(&self) -> bool {
        let step = self.terms().iter().fold(0, |g, term| gcd(g, term.coefficient));
        let gap = self.offset().wrapping_sub(1);
        gap.checked_rem(step).unwrap_or(gap) != 0 || (self - 2).is_nonnegative()
    }

    /// The quotient, if `divisor` divides this polynomial whatever its atoms are.
    pub fn div_exact(&self, divisor: &Expr) -> Option<Expr> {
        let leading = |expr: &Expr| {
            let highest =
                expr.terms().iter().max_by(|a, b| (a.atoms.len(), &a.atoms).cmp(&(b.atoms.len(), &b.atoms)));
            highest.cloned().unwrap_or(Monomial { atoms: smallvec![], coefficient: expr.offset() })
        };
        let by = leading(divisor);
        let mut rest = self.clone();
        let mut quotient = Expr::ZERO;
        while rest != 0 {
            let mut term = leading(&rest);
            for atom in &by.atoms {
                term.atoms.remove(term.atoms.iter().position(|other| other == atom)?);
            }
            if term.coefficient.checked_rem(by.coefficient)? != 0 {
                return None;
            }
            term.coefficient /= by.coefficient;
            let term = Expr::from(term);
            rest = rest - &term * divisor;
            quotient = quotient + term;
        }
        Some(quotient)
    }

    /// `(q, r)` with `self == q * divisor + r`, where `q` takes every axis whose stride is a multiple.
    fn split(&self, divisor: &Expr) -> (Expr, Expr) {
        if let Some(by) = divisor.as_const() {
            let (mut whole, rest): (Vec<_>, Vec<_>) =
                self.terms().iter().cloned().partition(|t| t.coefficient % by == 0);
            whole.iter_mut().for_each(|term| term.coefficient /= by);
            let offset = self.offset();
            return (
                Expr::from_terms(whole, offset.div_euclid(by)),
                Expr::from_terms(rest, offset.rem_euclid(by)),
            );
        }
        let mut groups: Vec<(SmallVec<[Atom; 2]>, Expr)> = vec![(smallvec![], self.offset().into())];
        for term in self.terms() {
            let key = term.atoms.iter().filter(|atom| atom.varies()).cloned().collect();
            match groups.iter_mut().find(|(other, _)| *other == key) {
                Some((_, sum)) => *sum = &*sum + term.clone(),
                None => groups.push((key, term.clone().into())),
            }
        }
        let quotient: Expr = groups.iter().filter_map(|(_, sum)| sum.div_exact(divisor)).sum();
        let rest = self - &quotient * divisor;
        (quotient, rest)
    }
}

impl Ranges {
    /// `Div` or `Mod`, as simple as the ranges allow.
    pub(super) fn divide(&self, func: Func, dividend: &Expr, divisor: &Expr) -> Expr {
        let pick = |quotient: Expr, remainder: Expr| if func == Func::Div { quotient } else { remainder };
        if divisor.as_const().is_some_and(|by| by <= 0) {
            return Expr::ZERO;
        }
        let (quotient, rest) = dividend.split(divisor);
        if rest == 0 || self.within(&rest, divisor) {
            return pick(quotient, rest);
        }
        // Only a fact can show that an open divisor is greater than a number.
        let is_near =
            |&turns: &i64| !self.facts.is_empty() && self.within(&(&rest - divisor * turns), divisor);
        if let Some(turns) = [-1, 1].into_iter().find(is_near) {
            return pick(quotient + turns, &rest - divisor * turns);
        }
        let simpler = divisor.as_const().and_then(|by| self.divide_by_constant(func, &rest, by));
        let part = simpler.or_else(|| self.drop_low_digits(func, &rest, divisor));
        let part = part.or_else(|| self.drop_open_digits(func, &rest, divisor));
        let part = part.or_else(|| self.merge_quotients(func, &rest, divisor));
        let part = part.unwrap_or_else(|| Atom::Call(func, Arc::new((rest, divisor.clone()))).into());
        pick(quotient + &part, part)
    }

    fn divide_by_constant(&self, func: Func, rest: &Expr, by: i64) -> Option<Expr> {
        let (low, high) = self.interval(rest);
        if low > i64::MIN && high < i64::MAX && low.div_euclid(by) == high.div_euclid(by) {
            let quotient = low.div_euclid(by);
            return Some(if func == Func::Div { quotient.into() } else { rest - quotient.wrapping_mul(by) });
        }
        let variable = rest - rest.offset();
        let Atom::Call(inner, args) = variable.as_atom()? else { return None };
        let x = &args.0;
        let first = args.1.as_const()?;
        match (func, inner) {
            (Func::Div, Func::Div) => {
                let shifted = x + rest.offset().checked_mul(first)?;
                Some(self.divide(func, &shifted, &first.checked_mul(by)?.into()))
            }
            (Func::Mod, Func::Mod) if first % by == 0 => {
                Some(self.divide(func, &(x + rest.offset()), &by.into()))
            }
            (Func::Div, Func::Mod) if first % by == 0 && rest.offset() == 0 => {
                Some(self.divide(Func::Mod, &self.divide(Func::Div, x, &by.into()), &(first / by).into()))
            }
            _ => None,
        }
    }

    /// `(g*a + b) / (g*d)` is `a / d` when `b` is below `g`.
    fn drop_low_digits(&self, func: Func, rest: &Expr, divisor: &Expr) -> Option<Expr> {
        let content = divisor.terms().iter().fold(divisor.offset(), |g, term| gcd(g, term.coefficient));
        let mut factors: Vec<i64> = rest.terms().iter().map(|term| gcd(term.coefficient, content)).collect();
        factors.sort_unstable_by(|a, b| b.cmp(a));
        factors.dedup();
        factors.into_iter().filter(|&g| g > 1).find_map(|g| {
            let (high, low) = rest.split(&g.into());
            if !self.within(&low, &g.into()) {
                return None;
            }
            // A remainder by zero is zero, and so keeps no low digits.
            let is_positive = || self.nonnegative(&(divisor - 1)) || self.divides_domain(divisor, rest);
            if func == Func::Mod && low != 0 && !is_positive() {
                return None;
            }
            let part = self.divide(func, &high, &divisor.div_exact(&g.into())?);
            Some(if func == Func::Div { part } else { part * g + low })
        })
    }

    /// `(g*a + b) / (g*d)` is `a / d` also for an open `g` and a fixed `d`, as when rows of an open length are paired.
    /// The remainder is then `g * (a % d) + b`.
    fn drop_open_digits(&self, func: Func, rest: &Expr, divisor: &Expr) -> Option<Expr> {
        if divisor.as_const().is_some() {
            return None;
        }
        rest.terms().iter().find_map(|term| {
            let position = term.atoms.iter().position(Atom::varies)?;
            let stride = term.without(position);
            let by = Some(&stride)
                .filter(|stride| **stride != 0 && !stride.varies())
                .and_then(|stride| divisor.div_exact(stride))?;
            let (high, low) = rest.split(&stride);
            let is_digit = by.as_const().is_some_and(|by| by > 1) && low != 0 && self.within(&low, &stride);
            let part = is_digit.then(|| self.divide(func, &high, &by))?;
            Some(if func == Func::Div { part } else { part * stride + low })
        })
    }

    /// Turns `d * (x / d) + x % d` back into `x`.
    pub(super) fn join_digits(&self, mut expr: Expr) -> Expr {
        loop {
            let mut remainders = expr.terms().iter().flat_map(|term| {
                term.atoms.iter().enumerate().filter_map(move |(position, atom)| match atom {
                    Atom::Call(Func::Mod, args) => Some((term, position, args)),
                    _ => None,
                })
            });
            let shorter = remainders.find_map(|(term, position, args)| {
                let (x, d) = &**args;
                let expanded = x - d * self.divide(Func::Div, x, d);
                let joined = &expr - term.clone() + term.without(position) * expanded;
                (joined.size() < expr.size()).then_some(joined)
            });
            match shorter {
                Some(shorter) => expr = shorter,
                None => return expr,
            }
        }
    }
}
