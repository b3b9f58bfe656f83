//! Joins maps over one index space that read the same neighbourhood of a tensor, so that each element is loaded once.
//!
//! The two gradients of an image are such siblings, and so are the channels of a conversion of colours. Needs maps to
//! be inlined, since one with several stores can no longer be.

use olc_ir::Expr;
use olc_ir::graph::{Compute, Copier, Graph, Node, Op, Value, Writer, keep_reads};

use crate::lanes;
use crate::rewrite::{MAX_SCALARS, for_each_region, merge_sources};

/// How many nodes before a map its sibling may be.
const REACH: usize = 4;
/// The fewest elements of one tensor that both must read at each point.
const LEAST_SHARED: usize = 2;

pub fn run(graph: &mut Graph) {
    for_each_region(graph, &mut |graph, nodes, _| {
        for mut node in std::mem::take(nodes) {
            let earlier = (nodes.len().saturating_sub(REACH)..nodes.len()).rev();
            let found = earlier
                .into_iter()
                .find_map(|position| Some((position, joined(graph, &nodes[position..], &node)?)));
            if let Some((position, both)) = found {
                merge_sources(&mut node.sources, &nodes.remove(position).sources);
                node.op = Op::Compute(both);
            }
            nodes.push(node);
        }
    });
}

fn as_maps(node: &Node) -> Option<&Compute> {
    let compute = node.compute()?;
    let is_plain = compute.stores.iter().all(|store| compute.is_plain(store));
    (is_plain && compute.folds().next().is_none() && !compute.checks()).then_some(compute)
}

/// The first of `nodes` and `last` as one compute, which takes the place of `last`.
fn joined(graph: &Graph, nodes: &[Node], last: &Node) -> Option<Compute> {
    let first = as_maps(&nodes[0])?;
    let second = as_maps(last)?;
    let is_made = |tensor: &Value| first.outputs().any(|output| output == *tensor);
    let is_awaited = |node: &Node| {
        node.compute().is_none_or(|own| own.is_update() || own.inputs().any(|input| is_made(&input)))
    };
    let shares_a_tensor = || first.inputs().any(|own| second.inputs().any(|other| own == other));
    if first.shape() != second.shape()
        || nodes[1..].iter().chain([last]).any(is_awaited)
        || !shares_a_tensor()
    {
        return None;
    }
    let (mut writer, index) = Writer::over(first.shape());
    for map in [first, second] {
        writer.copy_stores(&mut Copier::at(map, &index), &mut keep_reads);
    }
    let both = writer.finish(None);
    let reads_of =
        |compute: &Compute, tensor: Value| compute.reads().filter(|(_, own, _)| *own == tensor).count();
    let shared = |tensor: Value| reads_of(first, tensor) + reads_of(second, tensor) - reads_of(&both, tensor);
    let gains = both.inputs().any(|tensor| !graph.is_constant(tensor) && shared(tensor) >= LEAST_SHARED);
    (gains && both.scalars.len() <= MAX_SCALARS && are_alike(first, second)).then_some(both)
}

/// Whether neither would cost the other its vectors, or its narrow lanes.
fn are_alike(first: &Compute, second: &Compute) -> bool {
    let lanes_of = |compute: &Compute| {
        let axis = compute.axes.iter().copied().rfind(|&axis| compute.extents[axis] != Expr::ONE)?;
        let has_floats = compute.scalars.values().any(|(_, dtype)| dtype.is_float());
        Some((lanes::along(compute, axis)?.bytes, has_floats))
    };
    lanes_of(first) == lanes_of(second)
}
