//! Rules that keep a size flat as one layer after another rounds or clamps it.
//!
//! They leave indices alone, whose digits and guards later passes read.

use super::ranges::MAX_SCALE;
use super::{Atom, Expr, Func, Monomial, Ranges};

/// The largest coefficient or constant that is scaled.
const MAX_NUMBER: u64 = 1 << 32;

/// A term that is a multiple of one call.
struct CallTerm<'a> {
    term: &'a Monomial,
    func: Func,
    args: &'a (Expr, Expr),
}

impl Expr {
    /// Whether it is made of sizes and small numbers alone, so that it behaves as an integer does.
    pub(crate) fn is_modest(&self) -> bool {
        let modest = |atom: &Atom| match atom {
            Atom::Sym(sym) => !sym.signed,
            Atom::Axis(_) | Atom::Scalar(_) => false,
            Atom::Call(_, args) => args.0.is_modest() && args.1.is_modest(),
        };
        self.offset().unsigned_abs() <= MAX_NUMBER
            && (self.terms().iter())
                .all(|term| term.coefficient.unsigned_abs() <= MAX_NUMBER && term.atoms.iter().all(modest))
    }

    fn call_terms(&self) -> impl Iterator<Item = CallTerm<'_>> {
        self.terms().iter().filter_map(|term| match &term.atoms[..] {
            [Atom::Call(func, args)] => Some(CallTerm { term, func: *func, args }),
            _ => None,
        })
    }

    /// The terms that are quotients by a small constant, each with that constant.
    fn quotients(&self) -> impl Iterator<Item = (CallTerm<'_>, i64)> {
        self.call_terms().filter_map(|call| {
            let by = call.args.1.as_const().filter(|&by| call.func == Func::Div && by <= MAX_SCALE)?;
            Some((call, by))
        })
    }

    /// An expression with fewer quotients that is negative wherever this size is.
    pub(super) fn without_rounding(&self) -> Option<Expr> {
        let (CallTerm { term, args, .. }, by) = self.quotients().next().filter(|_| self.is_modest())?;
        // `by * (x / by)` lies between `x - (by - 1)` and `x`.
        let nearest = if term.coefficient > 0 { &args.0 - (by - 1) } else { args.0.clone() };
        if term.coefficient.abs() > MAX_SCALE {
            return None;
        }
        let scaled = (self - term.clone()) * by + nearest * term.coefficient + (by - 1);
        Some(scaled.without_rounding().unwrap_or(scaled))
    }
}

impl Ranges {
    /// `(y + x / a) / b` is `(a*y + x) / (a*b)`.
    pub(super) fn merge_quotients(&self, func: Func, dividend: &Expr, divisor: &Expr) -> Option<Expr> {
        let outer = divisor.as_const().filter(|&by| func == Func::Div && by <= MAX_SCALE)?;
        let (CallTerm { term, args, .. }, inner) = dividend
            .quotients()
            .find(|(call, inner)| call.term.coefficient.unsigned_abs() == 1 && inner * outer <= MAX_SCALE)
            .filter(|_| dividend.is_modest())?;
        let own = if term.coefficient > 0 { args.0.clone() } else { -&args.0 + (inner - 1) };
        Some(self.divide(func, &((dividend - term.clone()) * inner + own), &(inner * outer).into()))
    }

    /// `max(k + max(x, y), other)` is `max(k + x, other)` if `other` is at least `k + y`, and so for `min`.
    pub(super) fn merge_extremes(&self, func: Func, nested: &Expr, other: &Expr) -> Option<Expr> {
        let opposite = match func {
            Func::Min => Func::Max,
            Func::Max => Func::Min,
            _ => return None,
        };
        let CallTerm { term, args, .. } = nested
            .call_terms()
            .find(|call| call.func == if call.term.coefficient > 0 { func } else { opposite })
            .filter(|_| nested.is_modest() && other.is_modest())?;
        let [x, y] = [&args.0, &args.1].map(|side| nested - term.clone() + side * term.coefficient);
        let is_idle = |side: &Expr| match func {
            Func::Max => self.at_least(other, side),
            _ => self.at_least(side, other),
        };
        let kept = if is_idle(&y) { x } else { is_idle(&x).then_some(y)? };
        Some(self.call(func, &kept, other))
    }
}
