//! Decides a claim about fixed sizes by trying every point.

use olc_ir::{Atom, Expr};

use super::points::Points;
use crate::verify::prover::{Counterexample, Domain, Outcome};

const MOST_POINTS: i128 = 1 << 20;

/// Whether `test` accepts the value of `expr` throughout `domain`.
pub fn decide(points: &Points, domain: &Domain, expr: &Expr, test: impl Fn(i64) -> bool) -> Outcome {
    let extents = || domain.extents.iter().map(|(_, extent)| extent);
    let volume =
        extents().fold(1_i128, |all, extent| all.saturating_mul(points.interval(extent).high.max(1)));
    if volume > MOST_POINTS || !extents().chain(&domain.guards).chain([expr]).all(|e| is_closed(domain, e)) {
        return Outcome::Unknown;
    }
    let fails = |at: &Counterexample| {
        !test(at.evaluate(expr)) && domain.guards.iter().all(|guard| at.evaluate(guard) >= 0)
    };
    let mut at = Counterexample::default();
    if search(domain, &mut at, &fails) { Outcome::Disproved(at) } else { Outcome::Proved }
}

/// Whether the axes that `domain` bounds decide `expr`.
fn is_closed(domain: &Domain, expr: &Expr) -> bool {
    !expr.any(&mut |atom| match atom {
        Atom::Axis(axis) => domain.extents.iter().all(|(own, _)| own != axis),
        Atom::Sym(_) | Atom::Scalar(_) => true,
        Atom::Call(..) => false,
    })
}

/// Completes `at` to a point that `fails`, if there is one.
fn search(domain: &Domain, at: &mut Counterexample, fails: &impl Fn(&Counterexample) -> bool) -> bool {
    let Some((axis, extent)) = domain.extents.get(at.point.len()) else { return fails(at) };
    for position in 0..at.evaluate(extent) {
        at.point.push((*axis, position));
        if search(domain, at, fails) {
            return true;
        }
        at.point.pop();
    }
    false
}
