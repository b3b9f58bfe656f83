//! Cuts a contraction whose sum is too long for the cache into several, each adding to the one before.
//!
//! This is the cache blocking of the summed axis. Needs epilogues to be fused, and must not be
//! followed by inlining.

use olc_ir::graph::{
    Binary, Compute, Copier, FoldKind, Graph, Node, Op, ScalarOp, Store, Value, Writer, keep_reads,
};
use olc_ir::{DType, Expr, Machine};

use super::for_each_region;
use crate::estimate;

/// The most parts, each of which is a kernel.
const MAX_PARTS: f64 = 32.0;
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

fn split(graph: &mut Graph, compute: &Compute, machine: &Machine) -> Option<Vec<Compute>> {
    let (sum, fold) = compute.only_fold()?;
    let (dtype, dependence) = (compute.dtype(sum), compute.dependence());
    let reused = |&term| {
        let others = compute.axes.iter().copied().filter(|&axis| !dependence.of(term).contains(axis));
        estimate::size(&compute.volume(others)) >= MIN_REUSE
    };
    let certain = !compute.ops().any(|(_, op)| matches!(op, ScalarOp::When { .. }));
    let plain = compute.stores.iter().all(|store| compute.is_plain(store));
    (fold.kind == FoldKind::Dot
        && matches!(dtype, DType::F32 | DType::F64)
        && certain
        && plain
        && fold.terms.iter().all(reused))
    .then_some(())?;
    // A panel is about four vectors wide, and shares the cache with the next one and with rows of the other operand.
    let panel =
        compute.volume(fold.axes.iter().copied()).as_const()? as f64 * f64::from(machine.vector_bits / 2);
    let share = panel / machine.l2 as f64;
    let axis = fold.axes.iter().copied().max_by_key(|&axis| compute.extents[axis].offset())?;
    let extent = compute.extents[axis].offset();
    let length =
        ((extent as f64 / (share / 0.3).ceil().min(MAX_PARTS)).ceil() as u64).next_multiple_of(64) as i64;
    (share > 0.55 && length < extent).then_some(())?;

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
