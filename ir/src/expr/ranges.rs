//! Proves facts about expressions from the ranges of their axes.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;

use super::{Atom, Axis, Expr, Func};

/// The largest factor by which a size is scaled, so that the product cannot wrap.
pub(super) const MAX_SCALE: i64 = 1 << 12;

/// The least and greatest value of some axes. One that is not listed is only known to be at least zero.
#[derive(Clone, Default)]
pub struct Ranges {
    axes: SecondaryMap<Axis, Option<(Expr, Expr)>>,
    /// Expressions of the symbols that are known to be at least zero.
    pub facts: Vec<Expr>,
}

/// An interval's end, where the extreme `i64`s stand for no bound.
fn saturate(end: i128) -> i64 {
    end.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl Ranges {
    /// Both ends are included, and may use axes that do not in turn depend on this one.
    pub fn set(&mut self, axis: Axis, low: Expr, high: Expr) {
        self.axes[axis] = Some((low, high));
    }

    pub fn set_extent(&mut self, axis: Axis, extent: &Expr) {
        self.set(axis, Expr::ZERO, extent - 1);
    }

    /// [`Expr::substitute`], and then every simplification that the ranges allow.
    pub fn substitute(&self, expr: &Expr, new: &mut impl FnMut(&Atom) -> Option<Expr>) -> Expr {
        self.join_digits(expr.rebuild(new, self).unwrap_or_else(|| expr.clone()))
    }

    pub fn simplify(&self, expr: &Expr) -> Expr {
        self.substitute(expr, &mut |atom| match atom {
            Atom::Axis(axis) => {
                self.axes[*axis].as_ref().filter(|(low, high)| low == high).map(|r| r.0.clone())
            }
            _ => None,
        })
    }

    pub fn call(&self, func: Func, a: &Expr, b: &Expr) -> Expr {
        if let (Some(a), Some(b)) = (a.as_const(), b.as_const()) {
            return func.apply(a, b).into();
        }
        let (first, second) = match func {
            Func::Div | Func::Mod => return self.divide(func, a, b),
            Func::Min => (self.at_least(b, a), self.at_least(a, b)),
            Func::Max => (self.at_least(a, b), self.at_least(b, a)),
            Func::Broadcast => (self.absorbs(a, b), self.absorbs(b, a)),
        };
        match (first, second) {
            (true, true) => a.min(b).clone(),
            (true, _) => a.clone(),
            (_, true) => b.clone(),
            _ => (self.merge_extremes(func, a, b).or_else(|| self.merge_extremes(func, b, a)))
                .unwrap_or_else(|| Atom::Call(func, Arc::new((a.min(b).clone(), a.max(b).clone()))).into()),
        }
    }

    /// Whether broadcasting `a` with `b` gives `a`, if it is legal at all.
    fn absorbs(&self, a: &Expr, b: &Expr) -> bool {
        let contains = || {
            matches!(a.as_atom(), Some(Atom::Call(Func::Broadcast, args))
                if self.absorbs(&args.0, b) || self.absorbs(&args.1, b))
        };
        let one_only_if_b_is =
            || b.substitute(&mut |atom| (a.as_atom() == Some(atom)).then_some(Expr::ONE)) == 1;
        a == b || *a == 0 || a.is_never_one() || self.interval(a).0 > 1 || one_only_if_b_is() || contains()
    }

    pub(super) fn at_least(&self, a: &Expr, b: &Expr) -> bool {
        // Limits such as `i64::MAX` would wrap in a difference.
        let huge = |e: &Expr| e.offset().unsigned_abs() > 1 << 61;
        if huge(a) || huge(b) { self.interval(a).0 >= self.interval(b).1 } else { self.nonnegative(&(a - b)) }
    }

    /// Whether `0 <= expr < limit` everywhere.
    pub fn within(&self, expr: &Expr, limit: &Expr) -> bool {
        self.nonnegative(expr) && self.nonnegative(&(limit - 1 - expr))
    }

    /// Whether `expr` can be proved never to be negative.
    pub fn nonnegative(&self, expr: &Expr) -> bool {
        const DEPTH: u32 = 3;
        self.prove(expr, DEPTH) || expr.without_rounding().is_some_and(|scaled| self.prove(&scaled, DEPTH))
    }

    /// Whether `expr` can be proved always to be negative.
    pub fn negative(&self, expr: &Expr) -> bool {
        self.nonnegative(&(-expr - 1))
    }

    fn prove(&self, expr: &Expr, depth: u32) -> bool {
        let (low, high) = self.interval(expr);
        if low >= 0 || high < 0 || depth == 0 {
            return low >= 0;
        }
        if self.facts.iter().any(|fact| self.follows(expr, fact)) {
            return true;
        }
        let extreme = expr.terms().iter().find_map(|term| match &term.atoms[..] {
            [Atom::Call(func @ (Func::Min | Func::Max), args)] => Some((term, *func, args)),
            _ => None,
        });
        if let Some((term, func, args)) = extreme {
            let with = |side: &Expr| self.prove(&(expr - term.clone() + side * term.coefficient), depth - 1);
            let either_suffices = (func == Func::Max) == (term.coefficient > 0);
            if if either_suffices { with(&args.0) || with(&args.1) } else { with(&args.0) && with(&args.1) } {
                return true;
            }
        }
        expr.varies() && self.bound(expr, false).is_some_and(|low| self.prove(&low, depth - 1))
    }

    /// Whether a multiple of `expr` exceeds the multiple of `fact` that has the same first term.
    fn follows(&self, expr: &Expr, fact: &Expr) -> bool {
        let Some(first) = fact.terms().first().filter(|_| expr.is_modest() && fact.is_modest()) else {
            return false;
        };
        let Some(own) = expr.terms().iter().find(|term| term.atoms == first.atoms) else { return false };
        let [a, b] = [own, first].map(|term| term.coefficient.abs());
        // A multiple of `b` that is above `-b` is at least zero.
        a.max(b) <= MAX_SCALE && self.interval(&(expr * b - fact * a)).0 > -b
    }

    /// An upper or lower bound that uses no axis or scalar.
    pub fn bound(&self, expr: &Expr, upper: bool) -> Option<Expr> {
        let mut bound = Expr::from(expr.offset());
        for term in expr.terms() {
            let varying = term.atoms.iter().filter(|atom| atom.varies()).count();
            let signless = |atom: &Atom| self.atom_interval(atom).0 >= 0;
            if varying > 0 && term.atoms.len() > 1 && !term.atoms.iter().all(signless) {
                return None;
            }
            let upper = upper == (term.coefficient > 0);
            // Two lower bounds below zero would multiply to one above it.
            let floor = |end: Expr| if upper || varying < 2 { end } else { end.at_least(0) };
            let factors: Option<Expr> =
                term.atoms.iter().map(|atom| self.atom_bound(atom, upper).map(floor)).product();
            bound = bound + factors? * term.coefficient;
        }
        Some(bound)
    }

    fn atom_bound(&self, atom: &Atom, upper: bool) -> Option<Expr> {
        match atom {
            _ if !atom.varies() => Some(atom.clone().into()),
            Atom::Axis(axis) => match &self.axes[*axis] {
                Some((low, high)) => self.bound(if upper { high } else { low }, upper),
                None => (!upper).then_some(Expr::ZERO),
            },
            Atom::Call(Func::Mod, _) if !upper => Some(Expr::ZERO),
            Atom::Call(Func::Mod, args) => {
                let last = self.bound(&(&args.1 - 1), true)?;
                Some(if self.divides_domain(&args.1, &args.0) { last } else { last.at_least(0) })
            }
            Atom::Call(Func::Div, args) if !args.1.varies() => {
                Some(self.bound(&args.0, upper)?.div_floor(&args.1))
            }
            Atom::Call(func @ (Func::Min | Func::Max), args) => {
                match (self.bound(&args.0, upper), self.bound(&args.1, upper)) {
                    (Some(a), Some(b)) => Some(self.call(*func, &a, &b)),
                    (a, b) => a.or(b).filter(|_| upper == (*func == Func::Min)),
                }
            }
            _ => None,
        }
    }

    /// Whether `divisor` is a factor of the number of points at which `expr` has a value, and so is
    /// not zero at any of them. That holds of the divisors that a reshape brings.
    pub(super) fn divides_domain(&self, divisor: &Expr, expr: &Expr) -> bool {
        let ranges = self.axes.iter().filter_map(|(axis, range)| range.as_ref().filter(|_| expr.uses(axis)));
        divisor.as_const().is_none()
            && ranges.map(|(low, high)| high - low + 1).product::<Expr>().div_exact(divisor).is_some()
    }

    /// The least and greatest value, with the extreme `i64`s for no bound.
    pub fn interval(&self, expr: &Expr) -> (i64, i64) {
        let mut sum = (expr.offset(), expr.offset());
        for term in expr.terms() {
            let product = term.atoms.iter().fold((term.coefficient, term.coefficient), |(a, b), atom| {
                let (c, d) = self.atom_interval(atom);
                // Doubling keeps a missing bound saturated when it is multiplied by -1.
                let wide = |end: i64| if end == i64::MAX { 2 * i128::from(end) } else { end.into() };
                let corners =
                    [(a, c), (a, d), (b, c), (b, d)].map(|(x, y)| saturate(wide(x).saturating_mul(wide(y))));
                (corners.into_iter().fold(i64::MAX, i64::min), corners.into_iter().fold(i64::MIN, i64::max))
            });
            let add =
                |a: i64, b: i64, open: i64| if a == open || b == open { open } else { a.saturating_add(b) };
            sum = (add(sum.0, product.0, i64::MIN), add(sum.1, product.1, i64::MAX));
        }
        sum
    }

    fn atom_interval(&self, atom: &Atom) -> (i64, i64) {
        let (func, args) = match atom {
            Atom::Sym(sym) if !sym.signed => {
                return (sym.range.least(), sym.range.most().unwrap_or(i64::MAX));
            }
            Atom::Sym(_) | Atom::Scalar(_) => return (i64::MIN, i64::MAX),
            Atom::Axis(axis) => {
                let known = |(low, high): &(Expr, Expr)| (self.interval(low).0.max(0), self.interval(high).1);
                return self.axes[*axis].as_ref().map_or((0, i64::MAX), known);
            }
            Atom::Call(func, args) => (func, args),
        };
        let (a, b) = self.interval(&args.0);
        let (c, d) = self.interval(&args.1);
        let divide = |end: i64| if end == i64::MIN || end == i64::MAX { end } else { end.div_euclid(c) };
        match func {
            Func::Div if c == d && c > 0 => (divide(a), divide(b)),
            Func::Div => (a.min(0), b.max(0)),
            Func::Mod => (0, if d == i64::MAX { d } else { d.max(1) - 1 }),
            Func::Min => (a.min(c), b.min(d)),
            Func::Max => (a.max(c), b.max(d)),
            Func::Broadcast => (a.min(c).max(0), b.max(d)),
        }
    }
}
