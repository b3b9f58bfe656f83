//! Finds the state outputs that can be worked out in the caller's own buffer.
//!
//! The caller may give an output the buffer of its input, and may repeat a call that has failed. So
//! until nothing can fail, only writes that can be done in place, and done twice, may reach that buffer.

use olc_ir::Expr;
use olc_ir::graph::{Compute, Graph, Node, ScalarOp, Value};

use crate::rewrite::is_map;

/// A state that is lengthened if it must be, and then has some elements overwritten.
///
/// It is worked out in the output's buffer, and nothing is copied if that is the input's buffer and
/// long enough. Only if it must grow within one buffer does it go by way of the workspace.
#[derive(Clone, Debug)]
pub struct Extended {
    /// The positions of its ports.
    pub input: usize,
    pub output: usize,
    /// The input at the output's size, and that after the update.
    pub seed: Value,
    pub updated: Value,
    /// 1 if the output's shape is not the input's, and else 0.
    pub grows: Expr,
}

/// The compute that is the only node to read `value`.
fn only_reader(nodes: &[Node], value: Value) -> Option<&Compute> {
    let mut readers = nodes.iter().filter(|node| node.inputs().contains(&value));
    readers.next().and_then(Node::compute).filter(|_| readers.next().is_none())
}

/// Whether `output` is `input` with some elements overwritten, in a way that can be done in place and done twice.
pub fn overwrites(nodes: &[Node], input: Value, output: Value) -> bool {
    only_reader(nodes, input).is_some_and(|update| {
        update.seed == Some(input)
            && update.stores[0].target == output
            && update.reads().all(|(_, read, _)| read != input && read != output)
    })
}

/// Whether `map` is `source` wherever that has an element.
fn extends(graph: &Graph, map: &Compute, source: Value) -> bool {
    let store = &map.stores[0];
    let ScalarOp::When { guards, then, .. } = map.op(store.value) else { return false };
    let inside = |guard: &Expr| {
        store.index.iter().zip(&graph.values[source].shape).any(|(at, size)| *guard == size - 1 - at)
    };
    is_map(map) && *map.op(*then) == ScalarOp::Read(source, store.index.clone()) && guards.iter().all(inside)
}

impl Extended {
    /// The pair of ports at these positions, if `updated`, the output's value, is such a state.
    pub fn find(
        graph: &Graph,
        nodes: &[Node],
        (input, output): (usize, usize),
        updated: Value,
    ) -> Option<Self> {
        let source = graph.inputs[input].value;
        let seed = only_reader(nodes, source).filter(|map| extends(graph, map, source))?.stores[0].target;
        let sizes = graph.values[source].shape.iter().zip(&graph.values[seed].shape);
        let grows = Expr::ONE - sizes.map(|(old, new)| old.equals(new)).product::<Expr>();
        overwrites(nodes, seed, updated).then_some(Self { input, output, seed, updated, grows })
    }
}
