//! Cuts a contraction whose sum is too long for the cache into several, each adding to the one before.
//!
//! This is the cache blocking of the summed axis. Needs epilogues to be fused for the last time.
//! Leaves the epilogue with the last part.

use olc_ir::graph::{
    Binary, Compute, Copier, Fold, Graph, Node, Op, ScalarOp, Store, Value, Writer, keep_reads,
};
use olc_ir::{Axis, DType, Expr, Machine};

use crate::estimate;
use crate::rewrite::for_each_region;

/// The most parts, each of which is a kernel.
const MAX_PARTS: f64 = 32.0;
/// The length of each part but the last is a multiple of this.
const LENGTH_STEP: u64 = 64;
/// About how many vectors wide a panel is.
const PANEL_VECTORS: usize = 4;
/// An operand that is read fewer times than this gains nothing from staying in the cache.
const MIN_REUSE: f64 = 16.0;

pub fn run(graph: &mut Graph, machine: &Machine) {
    for_each_region(graph, &mut |graph, nodes, _| {
        for node in std::mem::take(nodes) {
            match node.compute().and_then(|compute| split(graph, compute, machine)) {
                Some(parts) => nodes.extend(
                    parts
                        .into_iter()
                        .map(|part| Node { op: Op::Compute(part), sources: node.sources.clone() }),
                ),
                None => nodes.push(node),
            }
        }
    });
}

/// Where a sum is cut: along one of its axes, into parts of a length.
struct Cut {
    axis: Axis,
    length: i64,
}

/// The cut that keeps a panel of `fold` in the second-level cache, unless it stays there whole.
fn cut(compute: &Compute, fold: &Fold, machine: &Machine) -> Option<Cut> {
    let steps = compute.volume(fold.axes.iter().copied()).as_const()?;
    let panel_bytes = steps as f64 * (PANEL_VECTORS * machine.lanes(1)) as f64;
    let share = panel_bytes / machine.l2 as f64;
    let fraction = |percent: u8| f64::from(percent) / 100.0;
    if share <= fraction(machine.costs.longest_panel_percent) {
        return None;
    }
    let parts = (share / fraction(machine.costs.split_panel_percent)).ceil().min(MAX_PARTS);
    let axis = fold.axes.iter().copied().max_by_key(|&axis| compute.extents[axis].offset())?;
    let extent = compute.extents[axis].offset();
    let length = ((extent as f64 / parts).ceil() as u64).next_multiple_of(LENGTH_STEP) as i64;
    (length < extent).then_some(Cut { axis, length })
}

fn split(graph: &mut Graph, compute: &Compute, machine: &Machine) -> Option<Vec<Compute>> {
    let (sum, fold) = compute.only_fold().filter(|(_, fold)| fold.kind.is_dot())?;
    let dtype = compute.dtype(sum);
    let dependence = compute.dependence();
    let is_reused = |&term| {
        let others = compute.axes.iter().copied().filter(|&axis| !dependence.of(term).contains(axis));
        estimate::size(&compute.volume(others)) >= MIN_REUSE
    };
    let is_guarded = compute.ops().any(|(_, op)| matches!(op, ScalarOp::When { .. }));
    let is_plain = compute.stores.iter().all(|store| compute.is_plain(store));
    if !matches!(dtype, DType::F32 | DType::F64)
        || is_guarded
        || !is_plain
        || !fold.terms.iter().all(is_reused)
    {
        return None;
    }
    let Cut { axis, length } = cut(compute, fold, machine)?;
    let extent = compute.extents[axis].offset();

    let mut earlier: Option<Value> = None;
    let part = |start: i64| {
        let (mut writer, point) = Writer::over(compute.shape());
        let mut copier = Copier::at(compute, &point);
        copier.bind(axis, Expr::from(writer.axis(length.min(extent - start).into())) + start);
        let mut value = copier.scalar(&mut writer, sum, &mut keep_reads);
        if let Some(earlier) = earlier {
            let so_far = writer.read(graph, earlier, point.clone());
            value = writer.binary(Binary::Add, so_far, value);
        }
        if start + length < extent {
            let target = *earlier.insert(graph.add_value(dtype, compute.shape()));
            writer.store(Store { target, index: point, guards: Vec::new(), value });
        } else {
            copier.replace(sum, value);
            writer.copy_stores(&mut copier, &mut keep_reads);
        }
        writer.finish(None)
    };
    Some((0..extent).step_by(length as usize).map(part).collect())
}
