//! That a kernel's scratch buffers lie apart, within the memory that each worker has.

use olc_ir::Expr;
use olc_ir::plan::{Buffer, Kernel, Stage};

use crate::verify::Property::{Bounds, Order};
use crate::verify::plan::claims::{Judge, Verdict, ensure};

/// Every buffer that a stage refers to.
fn buffers(stage: &Stage) -> Vec<Buffer> {
    match stage {
        Stage::Nest(nest) => {
            let reads = nest.body.reads().map(|(_, buffer, _)| buffer);
            reads.chain(nest.body.outputs()).chain(nest.widened().map(|panel| panel.buffer)).collect()
        }
        Stage::Routine(routine) => routine.clone().references().scratch.into_iter().map(|own| *own).collect(),
        Stage::Bind { buffer, .. } => vec![*buffer],
        Stage::Repeat { .. } | Stage::Let { .. } => Vec::new(),
    }
}

pub fn check(judge: &mut Judge, kernel: &Kernel) -> Verdict {
    let plan = judge.plan;
    let scratch = &kernel.scratch;
    for buffer in kernel.all_stages().into_iter().flat_map(buffers) {
        let is_placed = plan.buffers[buffer].is_scratch() == scratch.holds(buffer);
        ensure!(is_placed, Order, "its scratch is wrong about {buffer}");
    }
    for panel in kernel.nests().filter_map(|nest| nest.widened()) {
        let is_used = |stage: &&Stage| buffers(stage).contains(&panel.buffer);
        let is_private =
            scratch.holds(panel.buffer) && kernel.all_stages().into_iter().filter(is_used).count() == 1;
        ensure!(is_private, Order, "its panel {} is not its own", panel.buffer);
    }
    // Each offset is the one before it plus a size, so the nearest is the one with the fewest terms.
    let mut left: Vec<_> = scratch.buffers.iter().collect();
    let mut start = Expr::ZERO;
    let mut end = Expr::ZERO;
    while !left.is_empty() {
        let nearness = |offset: &Expr, bytes: Expr| {
            let gap = offset - &start;
            (gap.terms().len(), gap.size(), gap.offset(), bytes != 0)
        };
        let key = |&n: &usize| nearness(&left[n].offset, plan.buffers[left[n].buffer].bytes());
        let mut order: Vec<usize> = (0..left.len()).collect();
        order.sort_by_cached_key(key);
        let is_first = |judge: &mut Judge, n: usize| {
            left.iter().all(|other| {
                other.offset == left[n].offset || judge.holds(&(&other.offset - &left[n].offset))
            })
        };
        let next = order.iter().copied().find(|&n| is_first(judge, n)).unwrap_or(order[0]);
        let next = left.swap_remove(next);
        let bytes = plan.buffers[next.buffer].bytes();
        judge.at_most(Order, "the end of a scratch buffer", &end, &next.offset)?;
        judge.points.assume(bytes.clone());
        start = next.offset.clone();
        end = &start + bytes;
    }
    judge.at_most(Bounds, "the end of the scratch", &end, &scratch.bytes)
}
