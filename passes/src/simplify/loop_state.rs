//! Moves each node that overwrites a loop's state after the other nodes that read it, where they do not need its result.
//!
//! Needs dead code to be gone, since a dead read would hold a node back. Leaves the state free to change in place.

use olc_ir::graph::{Graph, Node, Op, Value, walk};
use olc_ir::{Atom, Expr, Sym};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::rewrite::for_each_region;
use crate::rewrite::loop_state::Overwritten;

pub fn read_first(graph: &mut Graph) {
    let overwritten = Overwritten::find(graph);
    if overwritten.is_empty() {
        return;
    }
    for_each_region(graph, &mut |graph, nodes, _| {
        let mut last_readers = FxHashMap::default();
        for (position, node) in nodes.iter().enumerate() {
            last_readers.extend(overwritten.writers(node).into_iter().map(|output| (output, position)));
        }
        let is_early =
            |position: usize, output: &Value| last_readers.get(output).is_some_and(|&last| last > position);
        let outputs = nodes.iter().enumerate().flat_map(|(position, node)| {
            node.outputs().into_iter().filter(move |output| is_early(position, output))
        });
        for output in outputs.collect::<Vec<_>>() {
            let writer = nodes.iter().position(|node| node.outputs().contains(&output));
            let reader = nodes.iter().rposition(|node| overwritten.writers(node).contains(&output));
            if let Some((writer, reader)) = writer.zip(reader).filter(|(writer, reader)| writer < reader) {
                sink_first(graph, &mut nodes[writer..=reader]);
            }
        }
    });
}

/// Moves the first of `nodes`, and those that depend on it, behind the others.
fn sink_first(graph: &Graph, nodes: &mut [Node]) {
    let mut values = FxHashSet::default();
    let mut symbols = FxHashSet::default();
    let mut hoisted = 0;
    for position in 0..nodes.len() {
        let node = &nodes[position];
        let reads_values = node.inputs().iter().any(|input| values.contains(input));
        if position > 0 && !reads_values && !uses_any(graph, node, &symbols) {
            nodes[hoisted..=position].rotate_right(1);
            hoisted += 1;
        } else if matches!(node.op, Op::Assert { .. }) {
            // Any later node may rely on it.
            return;
        } else {
            values.extend(node.outputs());
            symbols.extend(node.symbols());
        }
    }
}

fn uses_any(graph: &Graph, node: &Node, symbols: &FxHashSet<Sym>) -> bool {
    let uses = |expr: &Expr| expr.any(&mut |atom| matches!(atom, Atom::Sym(sym) if symbols.contains(sym)));
    let mut found = false;
    walk(std::slice::from_ref(node), &mut |node| {
        let mut sizes = node.outputs().into_iter().flat_map(|output| &graph.values[output].shape);
        found |= node.exprs().into_iter().any(uses) || sizes.any(uses);
    });
    found
}
