//! Finds the state outputs that can be worked out in the caller's own buffer.
//!
//! The caller may give an output the buffer of its input, and may repeat a call that has failed. So
//! until nothing can fail, only writes that can be done in place, and done twice, may reach that buffer.

use olc_ir::graph::{Compute, Graph, Node, ScalarOp, Value};
use olc_ir::plan::Extended;
use olc_ir::{Atom, Expr};

use crate::rewrite::is_map;

/// The tensors of an [`Extended`] state.
#[derive(Clone, Debug)]
pub struct ExtendedState {
    /// The input at the output's size, and that after the update.
    pub initial: Value,
    pub updated: Value,
    pub extended: Extended,
}

/// The positions of a state's input and output.
#[derive(Clone, Copy)]
pub struct Ports {
    pub input: usize,
    pub output: usize,
}

/// The compute that is the only node to read `value`.
fn only_reader(nodes: &[Node], value: Value) -> Option<&Compute> {
    let mut readers = nodes.iter().filter(|node| node.inputs().contains(&value));
    readers.next().and_then(Node::compute).filter(|_| readers.next().is_none())
}

/// Whether `output` is `input` with some elements overwritten, in a way that can be done in place and done twice.
pub fn overwrites(nodes: &[Node], input: Value, output: Value) -> bool {
    only_reader(nodes, input).is_some_and(|update| {
        update.initial == Some(input)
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

/// The tensor that `map` cuts back to its own shape, if it is longer by a symbol along one axis, and the
/// map only copies it where that symbol is 0.
fn cut_by(graph: &Graph, map: &Compute) -> Option<Value> {
    let store = map.stores.first().filter(|_| is_map(map))?;
    let ScalarOp::When { guards, then, .. } = map.op(store.value) else { return None };
    let ScalarOp::Read(source, index) = map.op(*then) else { return None };
    let sizes = graph.values[*source].shape.iter().zip(&graph.values[store.target].shape);
    let excesses: Vec<Expr> = sizes.map(|(long, short)| long - short).filter(|excess| *excess != 0).collect();
    let [excess] = &excesses[..] else { return None };
    let excess = Atom::Sym(excess.as_sym()?);
    let fitting = |expr: &Expr| expr.substitute(&mut |atom| (*atom == excess).then_some(Expr::ZERO));
    let copies = index.iter().map(fitting).eq(store.index.iter().cloned())
        && guards.iter().all(|guard| fitting(guard).is_nonnegative());
    copies.then_some(*source)
}

/// The position of the node that makes `value`.
pub fn maker(nodes: &[Node], value: Value) -> Option<usize> {
    nodes.iter().position(|node| node.outputs().contains(&value))
}

impl ExtendedState {
    /// The state at these ports, if `result`, the output's value, is such a state.
    pub fn find(
        graph: &Graph,
        nodes: &[Node],
        Ports { input, output }: Ports,
        result: Value,
    ) -> Option<Self> {
        let source = graph.inputs[input].value;
        let initial = only_reader(nodes, source).filter(|map| extends(graph, map, source))?.stores[0].target;
        // The cut is put off to the end, so nothing may wait for it, and it may read nothing that is overwritten there.
        let can_wait = |map: &&Compute| {
            nodes.iter().all(|node| !node.inputs().contains(&result))
                && map
                    .inputs()
                    .all(|read| graph.state.iter().all(|&(state, _)| graph.inputs[state].value != read))
        };
        let cut = nodes[maker(nodes, result)?].compute().filter(can_wait).and_then(|map| cut_by(graph, map));
        let updated = cut.unwrap_or(result);
        let sizes = graph.values[source].shape.iter().zip(&graph.values[initial].shape);
        let mut grows = Expr::ONE - sizes.map(|(old, new)| old.equals(new)).product::<Expr>();
        if cut.is_some() {
            let sizes = graph.values[updated].shape.iter().zip(&graph.values[result].shape);
            grows = grows.at_least(sizes.map(|(long, short)| long - short).sum::<Expr>().at_most(1));
        }
        let extended = Extended { input, output, grows, is_cut: cut.is_some() };
        overwrites(nodes, initial, updated).then_some(Self { initial, updated, extended })
    }
}
