//! Gives a compute over flat addresses the fewest axes on which they are linear, outermost first.

use olc_ir::graph::{Compute, Copier, FoldKind, Graph, ScalarOp, Writer, keep_reads};
use olc_ir::{Atom, Axis, Expr, Func, Machine};

use crate::estimate;
use crate::schedule::{Schedule, is_packable, spread};

pub fn normalise(graph: &Graph, machine: &Machine, mut compute: Compute) -> Compute {
    while let Some(simpler) = splits(&compute)
        .into_iter()
        .filter(|(axis, by)| !leaves_lanes_idle(graph, &compute, *axis, by, machine.lanes(4)))
        .map(|(axis, by)| split(&compute, axis, &by))
        .find(|split| divisions(split) < divisions(&compute))
    {
        compute = simpler;
    }
    sort_axes(graph, &mut compute, machine.lanes(4));
    while let Some((outer, inner)) = mergeable(&compute) {
        compute = merge(&compute, outer, inner);
    }
    compute.axes.retain(|&axis| compute.extents[axis] != 1);
    compute.rewrite(&mut keep_reads)
}

/// Whether splitting `axis` would leave parts shorter than a vector, where vectors along all of it are full.
fn leaves_lanes_idle(graph: &Graph, compute: &Compute, axis: Axis, by: &Expr, lanes: usize) -> bool {
    by.as_const().is_some_and(|by| by < lanes as i64)
        && spread::fills_vectors(compute, axis, lanes, |read| is_packable(graph, compute, read))
}

fn divisions(compute: &Compute) -> usize {
    let mut count = 0;
    for expr in compute.exprs() {
        expr.visit(|atom| {
            count += usize::from(matches!(atom, Atom::Call(Func::Div | Func::Mod, _)) && atom.varies())
        });
    }
    count
}

/// The lists of axes that can be split, reordered and merged: the index space's, and those of most folds.
fn spaces(compute: &Compute) -> impl Iterator<Item = &Vec<Axis>> {
    let ordered =
        |kind| matches!(kind, FoldKind::Arg { .. } | FoldKind::Attention { .. } | FoldKind::Iterate);
    compute
        .folds()
        .filter(move |(_, fold)| !ordered(fold.kind))
        .map(|(_, fold)| &fold.axes)
        .chain([&compute.axes])
}

/// Each axis under a division, with the inner size that would take it out.
fn splits(compute: &Compute) -> Vec<(Axis, Expr)> {
    let mut found = Vec::new();
    for expr in compute.exprs() {
        expr.visit(|atom| {
            let Atom::Call(Func::Div | Func::Mod, args) = atom else { return };
            for &axis in spaces(compute).flatten() {
                let by = args
                    .0
                    .stride(axis)
                    .filter(|stride| *stride != 0)
                    .and_then(|stride| args.1.div_exact(&stride));
                let fits = |by: &Expr| {
                    *by != 1
                        && by.is_nonnegative()
                        && compute.extents[axis].div_exact(by).is_some_and(|outer| outer != 1)
                };
                found.extend(by.filter(fits).map(|by| (axis, by)));
            }
        });
    }
    found.sort();
    found.dedup();
    found
}

/// A copy of `compute` with new axes of `extents` in place of those `replaced`, which are at `positions` of them.
fn reindex(
    compute: &Compute,
    replaced: &[Axis],
    extents: &[Expr],
    positions: impl FnOnce(&[Expr]) -> Vec<Expr>,
) -> Compute {
    let (mut writer, mut copier, mut new) = (Writer::default(), Copier::at(compute, &[]), Vec::new());
    for &axis in &compute.axes {
        if axis == replaced[0] {
            new = extents.iter().map(|extent| writer.outer_axis(extent.clone())).collect();
        } else if !replaced.contains(&axis) {
            copier.bind(axis, writer.outer_axis(compute.extents[axis].clone()));
        }
    }
    if new.is_empty() {
        new = extents.iter().map(|extent| writer.axis(extent.clone()).into()).collect();
    }
    replaced.iter().zip(positions(&new)).for_each(|(&axis, position)| copier.bind(axis, position));
    writer.copy_stores(&mut copier, &mut keep_reads);
    writer.finish(None)
}

fn split(compute: &Compute, axis: Axis, by: &Expr) -> Compute {
    reindex(compute, &[axis], &[compute.extents[axis].div_floor(by), by.clone()], |new| {
        vec![&new[0] * by + &new[1]]
    })
}

/// Two neighbouring axes that every expression steps through as if they were one.
fn mergeable(compute: &Compute) -> Option<(Axis, Axis)> {
    spaces(compute).find_map(|axes| {
        let long: Vec<Axis> = axes.iter().copied().filter(|&axis| compute.extents[axis] != 1).collect();
        long.windows(2).map(|pair| (pair[0], pair[1])).find(|&(outer, inner)| {
            compute.exprs().all(|expr| match (expr.stride(outer), expr.stride(inner)) {
                (Some(far), Some(near)) => far == near * &compute.extents[inner],
                _ => false,
            })
        })
    })
}

fn merge(compute: &Compute, outer: Axis, inner: Axis) -> Compute {
    reindex(compute, &[outer, inner], &[compute.volume([outer, inner])], |new| {
        vec![Expr::ZERO, new[0].clone()]
    })
}

/// Orders the index space as the first store lies in memory, and each fold as its first operand that is not constant.
fn sort_axes(graph: &Graph, compute: &mut Compute, lanes: usize) {
    let extents = compute.extents.clone();
    let sort = |axes: &mut Vec<Axis>, address: &Expr| {
        let stride = |axis: Axis| {
            Some(estimate::stride(address, axis, &extents[axis]))
                .filter(|&stride| stride > 0.0)
                .unwrap_or(f64::MAX)
        };
        axes.sort_by(|&a, &b| stride(b).total_cmp(&stride(a)));
    };
    sort(&mut compute.axes, &compute.stores[0].index[0]);
    for scalar in compute.scalars.keys() {
        let cone =
            if matches!(compute.op(scalar), ScalarOp::Fold(_)) { compute.cone([scalar]) } else { continue };
        let lead = compute
            .reads()
            .filter(|(read, ..)| cone[*read])
            .min_by_key(|(_, value, _)| graph.is_constant(*value));
        let address = lead.map(|(.., index)| index[0].clone());
        if let (ScalarOp::Fold(fold), Some(address)) = (&mut compute.scalars[scalar].0, address) {
            sort(&mut fold.axes, &address);
            // Neighbouring windows share the shuffles of a spread read, so their taps go inside the channels.
            if let (Some(&channel), [_, .., taps, within]) = (compute.axes.last(), &mut fold.axes[..])
                && spread::spreads(&address, channel, lanes)
                && address.stride(*within).is_some_and(|stride| stride == 1)
            {
                std::mem::swap(taps, within);
            }
        }
    }
}

/// Takes a window of a planar image column by column, if the register tile is several rows tall. The
/// unrolled steps of a column then share their loads between those rows.
pub fn slide_down(compute: &mut Compute, schedule: &Schedule) {
    let sliding = compute.only_fold().and_then(|(scalar, fold)| {
        let (&[down, across], ScalarOp::Read(_, index)) = (&fold.axes[..], compute.op(fold.terms[0])) else {
            return None;
        };
        let stride = |axis: Axis| index[0].stride(axis)?.as_const().filter(|&stride| stride > 0);
        let (tap, row) = (stride(down)?, stride(schedule.jam?.axis)?);
        let overlaps = row % tap == 0 && row / tap < compute.extents[down].as_const()?;
        (overlaps && stride(across)? == 1 && schedule.vector?.axis != across).then_some(scalar)
    });
    if let Some((ScalarOp::Fold(fold), _)) = sliding.map(|scalar| &mut compute.scalars[scalar]) {
        fold.axes.reverse();
    }
}
