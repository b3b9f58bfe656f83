//! Tells which nodes make each row of their outputs from that row alone of the tensors that are cut into blocks.
//!
//! A compute may read any element of a tensor that stays whole.

use olc_ir::Axis;
use olc_ir::graph::{Carried, Compute, Graph, Loop, Node, Op, Value};
use rustc_hash::FxHashSet;

use super::batch::Batch;

pub struct RowWise<'a> {
    pub graph: &'a Graph,
    pub batch: &'a Batch,
}

impl RowWise<'_> {
    /// `None` unless `node` can run on a block, where each tensor that `is_cut` has only that block's rows. Otherwise
    /// it gives the tensors with rows that the node makes, at any depth.
    pub fn made_by(&self, node: &Node, is_cut: &dyn Fn(Value) -> bool) -> Option<Vec<Value>> {
        let mut made = node.outputs();
        let operands = self.needs_cut(node);
        let has_rows = |&tensor: &Value| self.batch.bytes_of_row(&self.graph.values[tensor]).is_some();
        if made.is_empty() || !made.iter().chain(&operands).all(has_rows) {
            return None;
        }
        let first = self.dimension(made[0]);
        let shared =
            first.filter(|_| made.iter().chain(&operands).all(|&tensor| self.dimension(tensor) == first));
        let is_row_wise = match &node.op {
            Op::Compute(compute) => self.compute(compute, &|tensor| {
                is_cut(tensor) || made.contains(&tensor) || operands.contains(&tensor)
            }),
            Op::Concat { axis, .. } | Op::Sort { axis, .. } => {
                shared.is_some_and(|dimension| dimension != *axis)
            }
            Op::Forest { .. } | Op::Fourier { .. } => shared == Some(0),
            Op::Loop(repeat) => {
                made.extend(self.made_within(repeat, is_cut)?);
                true
            }
            _ => false,
        };
        is_row_wise.then_some(made)
    }

    fn dimension(&self, tensor: Value) -> Option<usize> {
        self.batch.dimension(&self.graph.values[tensor])
    }

    fn row_axes(&self, compute: &Compute, is_cut: &dyn Fn(Value) -> bool) -> Option<Vec<Axis>> {
        row_axes(compute, &|tensor| is_cut(tensor).then(|| self.dimension(tensor)).flatten())
    }

    /// The operands of which `node` needs a block as a tensor of its own.
    pub fn needs_cut(&self, node: &Node) -> Vec<Value> {
        let Some(compute) = node.compute() else { return node.operands() };
        // The layout may copy all of such an operand to transpose it, and would do so for each block.
        let may_transpose = compute.folds().next().is_some() || !compute.roles.contiguous.is_empty();
        let store = &compute.stores[0];
        let row = self.dimension(store.target).and_then(|dimension| store.index[dimension].as_axis());
        let copied = compute.reads().filter(|(_, tensor, index)| {
            let uses_row =
                |from: usize| row.is_some_and(|row| index.iter().skip(from).any(|at| at.uses(row)));
            may_transpose
                && !self.graph.is_constant(*tensor)
                && (uses_row(1) || (uses_row(0) && index.len() > 2))
        });
        compute.initial.into_iter().chain(copied.map(|(_, tensor, _)| tensor)).collect()
    }

    fn compute(&self, compute: &Compute, is_cut: &dyn Fn(Value) -> bool) -> bool {
        let Some(&[row]) = self.row_axes(compute, is_cut).as_deref() else { return false };
        // A fold over the whole batch would be repeated for each block.
        let is_short = |(axis, extent)| axis == row || !self.batch.decides(extent);
        self.batch.is_rows(&compute.extents[row]) && compute.extents.iter().all(is_short)
    }

    /// The tensors with rows in the body of a loop, if it carries only such and is row-wise.
    fn made_within(&self, repeat: &Loop, is_cut: &dyn Fn(Value) -> bool) -> Option<FxHashSet<Value>> {
        let mut made: FxHashSet<Value> = repeat.carried.iter().map(|carried| carried.param).collect();
        for node in &repeat.body.nodes {
            let is_cut = |tensor: Value| is_cut(tensor) || made.contains(&tensor);
            // Only the loop's own operands are sliced for it.
            let needs_no_slice = node.regions().is_empty() && self.needs_cut(node).into_iter().all(is_cut);
            if needs_no_slice && let Some(own) = self.made_by(node, &is_cut) {
                made.extend(own);
                continue;
            }
            // What has all the rows would be worked out again for each block.
            let has_rows = node.outputs().into_iter().any(|output| self.dimension(output).is_some());
            let reads_rows = node.inputs().into_iter().any(is_cut);
            if has_rows || (reads_rows && !(repeat.rows_settle && self.sums_up(node, &is_cut))) {
                return None;
            }
        }
        let keeps_rows = |(carried, &next): (&Carried, &Value)| {
            let own = self.dimension(carried.param);
            made.contains(&next)
                && [carried.init, carried.output, next].iter().all(|&other| self.dimension(other) == own)
        };
        let carries_rows =
            repeat.joined.is_empty() && repeat.carried.iter().zip(&repeat.body.results).all(keeps_rows);
        carries_rows.then_some(made)
    }

    /// Whether `node` folds over all the rows of the tensors that are cut, as the test for the end of a loop does.
    fn sums_up(&self, node: &Node, is_cut: &dyn Fn(Value) -> bool) -> bool {
        let Some(compute) = node.compute().filter(|compute| !compute.is_update()) else { return false };
        let is_folded =
            |axis: Axis| !compute.axes.contains(&axis) && self.batch.is_rows(&compute.extents[axis]);
        self.row_axes(compute, is_cut).is_some_and(|axes| axes.into_iter().all(is_folded))
    }
}

/// The axes at whose positions `compute` reads and writes the rows of the tensors that are cut, if all are plain.
/// `dimension` gives that of the rows for those tensors.
pub fn row_axes(compute: &Compute, dimension: &dyn Fn(Value) -> Option<usize>) -> Option<Vec<Axis>> {
    let reads = compute.reads().map(|(_, tensor, index)| (tensor, index));
    let stores = compute.stores.iter().map(|store| (store.target, &store.index[..]));
    let rows = reads.chain(stores).filter_map(|(tensor, index)| Some(&index[dimension(tensor)?]));
    let mut axes: Vec<Axis> = rows.map(|row| row.as_axis()).collect::<Option<_>>()?;
    axes.sort_unstable();
    axes.dedup();
    Some(axes)
}
