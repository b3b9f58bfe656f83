//! The reads that attention makes where the graph makes none, and which the graph's proof therefore leaves out.
//!
//! A hidden key is scored with the rest of its block, and the queries are packed whatever guards lie around
//! their product with the keys.

use olc_ir::graph::{Compute, Scalar, ScalarOp};
use olc_ir::scalar::{Dependence, FoldKind};
use olc_ir::{Atom, Axis, Expr};
use rustc_hash::FxHashSet;

use crate::verify::plan::claims::{Judge, Positions, Verdict};

/// The guards around a scalar.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Path {
    tested: Vec<Expr>,
    ignored: Vec<Expr>,
}

struct Search<'a> {
    compute: &'a Compute,
    dependence: Dependence,
    /// The axis of the keys, if what does not vary with it may be taken out of a product.
    key: Option<Axis>,
    point: Positions,
    seen: FxHashSet<(Scalar, Path)>,
}

/// `enforced` are the guards of the attention that the bounds on its keys keep.
pub fn check(judge: &mut Judge, compute: &Compute, enforced: &[Expr], moves_terms: bool) -> Verdict {
    for (_, fold) in compute.folds().filter(|(_, fold)| matches!(fold.kind, FoldKind::Attention { .. })) {
        let mut search = Search {
            compute,
            dependence: compute.dependence(),
            key: fold.axes.first().copied().filter(|_| moves_terms),
            point: judge.any_point(&compute.extents),
            seen: FxHashSet::default(),
        };
        judge.scoped(|judge| {
            let axes = compute.axes.iter().chain(&fold.axes).filter_map(|&axis| search.point[axis].as_axis());
            axes.for_each(|axis| judge.points.enter(axis));
            let (tested, ignored) = fold.guards.iter().cloned().partition(|guard| enforced.contains(guard));
            let path = Path { tested, ignored };
            fold.terms.iter().try_for_each(|&term| search.visit(judge, term, &path))
        })?;
    }
    Ok(())
}

impl Search<'_> {
    fn visit(&mut self, judge: &mut Judge, scalar: Scalar, path: &Path) -> Verdict {
        if !self.seen.insert((scalar, path.clone())) {
            return Ok(());
        }
        let op = self.compute.op(scalar);
        let inside = || Path { tested: [&path.tested, op.exprs()].concat(), ignored: path.ignored.clone() };
        for operand in op.operands() {
            let is_moved = self.key.is_some_and(|key| !self.dependence.of(operand).contains(key));
            let path = match op {
                ScalarOp::Fold(fold) if fold.kind.is_dot() && fold.guards.is_empty() && is_moved => {
                    Path { tested: Vec::new(), ignored: [&path.ignored[..], &path.tested].concat() }
                }
                ScalarOp::Fold(fold) if fold.terms.contains(&operand) => inside(),
                ScalarOp::When { then, .. } if *then == operand => inside(),
                _ => path.clone(),
            };
            self.visit(judge, operand, &path)?;
        }
        let ScalarOp::Read(tensor, index) = op else { return Ok(()) };
        let shape = &judge.plan.graph.values[*tensor].shape;
        for (position, size) in
            index.iter().zip(shape).filter(|(position, _)| bears_on(&path.ignored, position))
        {
            judge.scoped(|judge| {
                path.tested.iter().for_each(|guard| judge.points.assume(judge.place(guard, &self.point)));
                position.visit(|atom| self.assume_checked(judge, atom));
                judge.within(
                    "the position of a read for a hidden key",
                    &judge.place(position, &self.point),
                    size,
                )
            })?;
        }
        Ok(())
    }

    /// An index that fails its check is zero until the run ends.
    fn assume_checked(&self, judge: &mut Judge, atom: &Atom) {
        if let Atom::Scalar(scalar) = atom
            && let ScalarOp::Checked { limit, .. } = self.compute.op(*scalar)
        {
            judge.points.assume(atom.clone().into());
            judge.points.assume(judge.place(limit, &self.point) - 1 - atom.clone());
        }
    }
}

/// Whether any of `guards` has an axis or a scalar in common with `position`.
fn bears_on(guards: &[Expr], position: &Expr) -> bool {
    position.any(&mut |atom| {
        matches!(atom, Atom::Axis(_) | Atom::Scalar(_))
            && guards.iter().any(|guard| guard.any(&mut |own| own == atom))
    })
}
