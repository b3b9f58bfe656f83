//! Makes the nodes of a stretch the body of a loop over blocks.
//!
//! All blocks of a run have one size, which the inputs' shapes decide, so the workspace is laid out as for any model.
//! The batch is divided evenly, and the last block goes back over the few rows that it takes to be whole.

use olc_ir::graph::{
    Compute, Counter, Graph, Joined, Loop, Node, Op, Region, ScalarOp, Store, Value, Writer,
};
use olc_ir::{Atom, Expr, SizeRange};
use rustc_hash::FxHashMap;

use super::batch::Batch;
use super::row_wise::{RowWise, row_axes};
use super::stretch::Stretch;
use crate::rewrite::merge_sources;

/// A loop that runs `nodes` on at most `most` rows at a time. Its outputs stand for the results of `stretch`.
pub fn in_blocks(graph: &mut Graph, batch: &Batch, stretch: &Stretch, nodes: Vec<Node>, most: usize) -> Node {
    let total = &batch.rows;
    let even = total.div_ceil(total.div_ceil(most)).at_least(1).at_most(total.at_most(most));
    let rows = if even.as_const().is_some() { even } else { named(graph, even, batch, most) };
    let done = graph.add_symbol("rows_done", false);
    let start = Expr::from(done).at_most(total - &rows);

    let row_wise = RowWise { graph, batch };
    let operands: Vec<Vec<Value>> = nodes.iter().map(|node| row_wise.needs_cut(node)).collect();
    let dimension =
        |&tensor: &Value| (tensor, batch.dimension(&graph.values[tensor]).expect("the tensor has rows"));
    let cut: FxHashMap<Value, usize> = stretch.made.iter().map(dimension).collect();
    let join = |result: &Value| {
        let info = &graph.values[*result];
        Joined {
            axis: cut[result],
            start: start.clone(),
            output: graph.add_value(info.dtype, info.shape.clone()),
        }
    };
    let joined = stretch.results.iter().map(join).collect();
    cut.iter().for_each(|(&tensor, &dimension)| graph.values[tensor].shape[dimension] = rows.clone());

    let mut block = Block { start, rows, cut };
    let mut slices = FxHashMap::default();
    let mut body = Region { nodes: Vec::new(), results: stretch.results.clone() };
    let mut sources = Vec::new();
    for (mut node, operands) in nodes.into_iter().zip(operands) {
        let mut own = FxHashMap::default();
        for whole in operands.into_iter().filter(|operand| !stretch.made.contains(operand)) {
            let slice = *slices.entry(whole).or_insert_with(|| {
                let copy = block.slice(graph, batch, whole);
                let slice = copy.stores[0].target;
                body.nodes.push(Node { op: Op::Compute(copy), sources: node.sources.clone() });
                slice
            });
            own.insert(whole, slice);
        }
        node.rename_inputs(&|tensor| own.get(&tensor).copied().unwrap_or(tensor));
        block.shorten(&mut node);
        merge_sources(&mut sources, &node.sources);
        body.nodes.push(node);
    }
    let counters = vec![Counter { sym: done, init: Expr::ZERO, next: &block.rows + done }];
    let repeat = Loop { counters, condition: total - 1 - done, joined, body, ..Loop::default() };
    Node { op: Op::Loop(repeat), sources }
}

/// A plain symbol leaves the kernels within a block as they would be for a whole batch, and so their tuning keys.
/// It has a range only if the batch has, since kernels are planned for the end of a range.
fn named(graph: &mut Graph, size: Expr, batch: &Batch, most: usize) -> Expr {
    let range = if batch.most_rows.is_some() { SizeRange::around(0, most as i64) } else { SizeRange::ANY };
    let sym = graph.add_size("block_rows", range);
    graph.derived.insert(sym, size);
    sym.into()
}

/// Has `node` read other tensors, at any depth.
pub fn rename_inputs(node: &mut Node, new: &FxHashMap<Value, Value>) {
    node.rename_inputs(&|tensor| new.get(&tensor).copied().unwrap_or(tensor));
    let inner = node.regions_mut().iter_mut().flat_map(|region| &mut region.nodes);
    inner.for_each(|inner| rename_inputs(inner, new));
}

struct Block {
    start: Expr,
    rows: Expr,
    /// The tensors that have only its rows, each with the dimension of those.
    cut: FxHashMap<Value, usize>,
}

impl Block {
    /// A compute that copies its rows of `whole`.
    fn slice(&mut self, graph: &mut Graph, batch: &Batch, whole: Value) -> Compute {
        let dimension = batch.dimension(&graph.values[whole]).expect("the tensor has rows");
        let mut shape = graph.values[whole].shape.clone();
        shape[dimension] = self.rows.clone();
        let target = graph.add_value(graph.values[whole].dtype, shape.clone());
        self.cut.insert(target, dimension);
        let (mut writer, index) = Writer::over(shape);
        let mut source = index.clone();
        source[dimension] = &source[dimension] + &self.start;
        let value = writer.read(graph, whole, source);
        writer.store(Store { target, index, guards: Vec::new(), value });
        writer.finish(None)
    }

    fn shorten(&self, node: &mut Node) {
        if let Op::Compute(compute) = &mut node.op {
            self.shorten_compute(compute);
        }
        node.regions_mut()
            .iter_mut()
            .flat_map(|region| &mut region.nodes)
            .for_each(|inner| self.shorten(inner));
    }

    /// The axes of rows count from the block's start, so each use of one as a row of the whole batch is moved.
    fn shorten_compute(&self, compute: &mut Compute) {
        let dimension = |tensor: Value| self.cut.get(&tensor).copied();
        let axes = row_axes(compute, &dimension).expect("the compute is row-wise");
        axes.iter().for_each(|&axis| compute.extents[axis] = self.rows.clone());
        let mut in_batch = |atom: &Atom| match *atom {
            Atom::Axis(axis) if axes.contains(&axis) => Some(&self.start + axis),
            _ => None,
        };
        let mut shift = |exprs: &mut dyn Iterator<Item = &mut Expr>, kept: Option<usize>| {
            for (_, expr) in exprs.enumerate().filter(|(position, _)| Some(*position) != kept) {
                *expr = expr.substitute(&mut in_batch);
            }
        };
        for (op, _) in compute.scalars.values_mut() {
            let kept = if let ScalarOp::Read(tensor, _) = op { dimension(*tensor) } else { None };
            shift(&mut op.exprs_mut().iter_mut(), kept);
        }
        for store in &mut compute.stores {
            let kept = dimension(store.target);
            shift(&mut store.exprs_mut(), kept);
        }
    }
}
