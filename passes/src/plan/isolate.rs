//! Gives each output of the graph and each result of a region a node that can write it where it must go.
//!
//! An output that cannot be written as soon as it is worked out is copied out at the very end: its
//! size depends on data, or it may share the caller's buffer with an input that is still needed.

use olc_ir::graph::{Compute, Graph, Node, Op, ScalarOp, Store, Value, Writer};
use olc_ir::{Atom, Expr, Number};
use rustc_hash::FxHashSet;

use crate::rewrite::is_map;

/// A compute that copies `source` to `target`, which has the same shape.
pub fn copy(graph: &Graph, source: Value, target: Value) -> Compute {
    let (mut writer, index) = Writer::over(graph.values[source].shape.clone());
    let value = writer.read(graph, source, index.clone());
    writer.store(Store { target, index, guards: Vec::new(), value });
    writer.finish(None)
}

/// A new tensor with the type and shape of `value`.
pub fn twin(graph: &mut Graph, value: Value) -> Value {
    graph.add_value(graph.values[value].dtype, graph.values[value].shape.clone())
}

/// Whether the inputs' shapes decide `expr`.
pub fn follows_from_inputs(graph: &Graph, expr: &Expr) -> bool {
    let given = |sym| graph.inputs.iter().flat_map(|port| &port.shape).any(|size| size.as_sym() == Some(sym));
    !expr.any(&mut |atom| matches!(atom, Atom::Sym(sym) if !given(*sym)))
}

fn append_copy(graph: &mut Graph, nodes: &mut Vec<Node>, value: &mut Value) {
    let target = twin(graph, *value);
    nodes.push(Node { op: Op::Compute(copy(graph, *value, target)), sources: Vec::new() });
    *value = target;
}

/// The tensors that `nodes` can write to any place.
fn movable(nodes: &[Node]) -> FxHashSet<Value> {
    nodes.iter().filter(|node| !matches!(node.op, Op::Loop(_))).flat_map(Node::outputs).collect()
}

fn isolate_regions(graph: &mut Graph, nodes: &mut [Node]) {
    for node in nodes {
        let params: Vec<Value> = if let Op::Loop(repeat) = &node.op {
            repeat.carried.iter().map(|c| c.param).collect()
        } else {
            Vec::new()
        };
        for region in node.regions_mut() {
            isolate_regions(graph, &mut region.nodes);
            let mut free = movable(&region.nodes);
            for (position, result) in region.results.iter_mut().enumerate() {
                if params.get(position) != Some(result) && !free.remove(result) {
                    append_copy(graph, &mut region.nodes, result);
                }
            }
        }
    }
}

/// Whether `output` is `input` with some elements overwritten, in a way that can be done in place and done twice.
fn overwrites(nodes: &[Node], input: Value, output: Value) -> bool {
    let mut readers = nodes.iter().filter(|node| node.inputs().contains(&input));
    let update = readers.next().and_then(Node::compute).filter(|_| readers.next().is_none());
    update.is_some_and(|update| {
        update.seed == Some(input)
            && update.stores[0].target == output
            && update.reads().all(|(_, read, _)| read != input && read != output)
    })
}

/// The tensor that is `input` made larger with zeros, if nothing else reads `input`.
pub fn enlarged(graph: &Graph, nodes: &[Node], input: Value) -> Option<Value> {
    let mut readers = nodes.iter().filter(|node| node.inputs().contains(&input));
    let map = readers.next().and_then(Node::compute).filter(|map| is_map(map) && readers.next().is_none())?;
    let store = &map.stores[0];
    let ScalarOp::When { guards, then, otherwise } = map.op(store.value) else { return None };
    let ends: Vec<Expr> =
        graph.values[input].shape.iter().zip(&store.index).map(|(size, at)| size - 1 - at).collect();
    let pads = *map.op(*then) == ScalarOp::Read(input, store.index.clone())
        && *map.op(*otherwise) == ScalarOp::Const(Number(0))
        && guards.iter().all(|guard| ends.contains(guard));
    pads.then_some(store.target)
}

/// Returns the outputs that are copied out at the end, by the graph's last nodes.
pub fn isolate(graph: &mut Graph) -> Vec<Value> {
    let mut nodes = std::mem::take(&mut graph.nodes);
    isolate_regions(graph, &mut nodes);
    let (mut free, mut ports) = (movable(&nodes), std::mem::take(&mut graph.outputs));
    let (mut late, returned) = (Vec::new(), FxHashSet::from_iter(ports.iter().map(|port| port.value)));
    for (position, port) in ports.iter_mut().enumerate() {
        let state = graph
            .state
            .iter()
            .find(|(_, output)| *output == position)
            .map(|(input, _)| graph.inputs[*input].value);
        let sized = port
            .shape
            .iter()
            .chain(&graph.values[port.value].shape)
            .all(|size| follows_from_inputs(graph, size));
        let in_place = |input| {
            let seed = enlarged(graph, &nodes, input).unwrap_or(input);
            overwrites(&nodes, seed, port.value)
                && !returned.contains(&seed)
                && !returned.contains(&input)
                && free.contains(&port.value)
        };
        if !sized || state.is_some_and(|input| !in_place(input)) {
            // Another late output may overwrite an input before this one has been copied from it.
            if graph.state.iter().any(|(input, _)| graph.inputs[*input].value == port.value) {
                append_copy(graph, &mut nodes, &mut port.value);
            }
            late.push(position);
        } else if !free.remove(&port.value) {
            append_copy(graph, &mut nodes, &mut port.value);
        }
    }
    late.iter().for_each(|&position| append_copy(graph, &mut nodes, &mut ports[position].value));
    (graph.nodes, graph.outputs) = (nodes, ports);
    late.into_iter().map(|position| graph.outputs[position].value).collect()
}
