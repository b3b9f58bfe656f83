//! Gives a reduction back the axes that a reshape has merged, where it divides by open sizes to find them again.
//!
//! PyTorch exports GroupNorm so: as a normalisation along one axis that stands for channels, rows and columns. Needs views
//! to be inlined. Leaves no reduction whose position is divided by an open factor of its extent.

use olc_ir::graph::{Compute, Copier, Fold, FoldKind, Graph, ScalarOp, Writer, keep_reads};
use olc_ir::{Atom, Axis, Expr, Func};

use crate::rewrite::replace_computes;

/// The most axes that one is split into is one more than this.
const MOST_SPLITS: usize = 4;

pub fn run(graph: &mut Graph) {
    replace_computes(graph, |_, compute| {
        std::iter::successors(split(compute), split).take(MOST_SPLITS).last()
    });
}

/// An axis of a fold, as a quotient and a remainder.
struct Digits {
    axis: Axis,
    outer: Expr,
    inner: Expr,
}

fn digits(compute: &Compute, fold: &Fold) -> Option<Digits> {
    let mut found = None;
    for position in compute.reads().flat_map(|(.., index)| index) {
        position.visit(|atom| {
            if let Atom::Call(Func::Div, args) = atom
                && let Some(axis) = args.0.as_axis().filter(|axis| fold.axes.contains(axis))
                && args.1.as_const().is_none()
                && !args.1.varies()
                && let Some(outer) = compute.extents[axis].div_exact(&args.1)
            {
                found.get_or_insert_with(|| Digits { axis, outer, inner: args.1.clone() });
            }
        });
    }
    found
}

fn split(compute: &Compute) -> Option<Compute> {
    let (result, fold) = compute.only_fold().filter(|_| !compute.is_update())?;
    if !matches!(fold.kind, FoldKind::Sum | FoldKind::Max | FoldKind::Min) {
        return None;
    }
    let Digits { axis, outer, inner } = digits(compute, fold)?;
    let (mut writer, point) = Writer::over(compute.shape());
    let mut copier = Copier::at(compute, &point);
    let mut axes = Vec::new();
    for &old in &fold.axes {
        if old == axis {
            let [high, low] = [&outer, &inner].map(|extent| writer.axis(extent.clone()));
            copier.bind(old, &inner * high + low);
            axes.extend([high, low]);
        } else {
            let new = writer.axis(compute.extents[old].clone());
            copier.bind(old, new.into());
            axes.push(new);
        }
    }
    let guards = copier.exprs(&mut writer, &fold.guards, &mut keep_reads);
    let terms = fold.terms.iter().map(|&term| copier.scalar(&mut writer, term, &mut keep_reads)).collect();
    let folded =
        writer.push(ScalarOp::Fold(Fold { kind: fold.kind, axes, guards, terms }), compute.dtype(result));
    copier.replace(result, folded);
    writer.copy_stores(&mut copier, &mut keep_reads);
    Some(writer.finish(None))
}
