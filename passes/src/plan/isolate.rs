//! Gives each output of the graph and each result of a region a node that can write it where it must go.
//!
//! An output that cannot be written as soon as it is worked out is copied out at the very end: its
//! size depends on data, or it may share the caller's buffer with an input that is still needed.

use olc_ir::graph::{Compute, Graph, Node, Op, Store, Value, Writer};
use olc_ir::{Atom, Expr};
use rustc_hash::FxHashSet;

use super::state::{Extended, overwrites};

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

/// How the outputs reach the caller.
pub struct Delivery {
    /// The outputs that are copied out at the end, by the graph's last nodes.
    pub late: Vec<Value>,
    /// Those of them that are most often there already.
    pub extended: Vec<Extended>,
}

pub fn isolate(graph: &mut Graph) -> Delivery {
    let mut nodes = std::mem::take(&mut graph.nodes);
    isolate_regions(graph, &mut nodes);
    let (mut free, mut ports) = (movable(&nodes), std::mem::take(&mut graph.outputs));
    let (mut late, mut extended) = (Vec::new(), Vec::new());
    let returned: FxHashSet<Value> = ports.iter().map(|port| port.value).collect();
    for (position, port) in ports.iter_mut().enumerate() {
        let pair = graph.state.iter().copied().find(|(_, output)| *output == position);
        let state = pair.map(|(input, _)| graph.inputs[input].value);
        let sized = port
            .shape
            .iter()
            .chain(&graph.values[port.value].shape)
            .all(|size| follows_from_inputs(graph, size));
        let in_place = |input| !returned.contains(&input) && overwrites(&nodes, input, port.value);
        if !sized || state.is_some_and(|input| !in_place(input)) {
            // Another late output may overwrite an input before this one has been copied from it.
            if graph.state.iter().any(|(input, _)| graph.inputs[*input].value == port.value) {
                append_copy(graph, &mut nodes, &mut port.value);
            }
            let found = pair
                .filter(|_| sized && state.is_some_and(|input| !returned.contains(&input)))
                .and_then(|pair| Extended::find(graph, &nodes, pair, port.value));
            extended
                .extend(found.filter(|state| !returned.contains(&state.seed) && free.remove(&state.updated)));
            late.push(position);
        } else if !free.remove(&port.value) {
            append_copy(graph, &mut nodes, &mut port.value);
        }
    }
    late.iter().for_each(|&position| append_copy(graph, &mut nodes, &mut ports[position].value));
    (graph.nodes, graph.outputs) = (nodes, ports);
    Delivery { late: late.into_iter().map(|position| graph.outputs[position].value).collect(), extended }
}
