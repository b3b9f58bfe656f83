//! Cuts a long fold that has few results into parts, which threads can share, and combines those in a second compute.
//!
//! The shapes alone fix the parts, so the result has the same bits for any number of threads. Needs epilogues to be
//! fused for the last time. Leaves the epilogue with the compute that combines the parts.

mod cut;
mod innermost;
mod write;

use olc_ir::Machine;
use olc_ir::graph::{Compute, Fold, FoldKind, Graph, Node, Op, Scalar, ScalarOp};

use self::cut::Survey;
use crate::rewrite::for_each_region;

pub fn run(graph: &mut Graph, machine: &Machine) {
    let survey = Survey::of(graph, machine);
    for_each_region(graph, &mut |graph, nodes, _| {
        for node in std::mem::take(nodes) {
            let long = node.compute().and_then(LongFold::of);
            let Some((long, cut)) =
                long.and_then(|long| Some((long, cut::choose(graph, &survey, long, machine)?)))
            else {
                nodes.push(node);
                continue;
            };
            let computes = write::split(graph, long, &cut).into_iter();
            nodes.extend(
                computes.map(|compute| Node { op: Op::Compute(compute), sources: node.sources.clone() }),
            );
        }
    });
}

/// The one fold of a compute, which every point works out and whose parts can be combined.
#[derive(Clone, Copy)]
struct LongFold<'a> {
    compute: &'a Compute,
    result: Scalar,
    fold: &'a Fold,
}

impl<'a> LongFold<'a> {
    fn of(compute: &'a Compute) -> Option<Self> {
        let (result, fold) = compute.only_fold()?;
        let can_combine = match fold.kind {
            FoldKind::Sum | FoldKind::Product | FoldKind::Max | FoldKind::Min | FoldKind::FastMax => true,
            FoldKind::Dot(_) => fold.kind == FoldKind::DOT,
            FoldKind::Arg { .. } => fold.guards.is_empty(),
            FoldKind::Attention { .. } | FoldKind::Iterate => false,
        };
        let terms = compute.cone([result]);
        let is_guarded =
            compute.ops().any(|(scalar, op)| !terms[scalar] && matches!(op, ScalarOp::When { .. }))
                || compute.stores.iter().any(|store| !store.guards.is_empty());
        if !can_combine || is_guarded || compute.is_update() || !compute.roles.fields.is_empty() {
            return None;
        }
        Some(Self { compute, result, fold })
    }

    fn is_search(self) -> bool {
        matches!(self.fold.kind, FoldKind::Arg { .. })
    }
}
