//! Gives each output of the graph and each result of a region a node that can write it where it must go.
//!
//! An output that cannot be written as soon as it is worked out is copied out at the very end: its
//! size depends on data, or it may share the caller's buffer with an input that is still needed.

mod state;

use olc_ir::graph::{Compute, Graph, Node, Op, Store, Value, Writer};
use rustc_hash::FxHashSet;

pub use self::state::ExtendedState;
use self::state::{Ports, maker, overwrites};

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

fn append_copy(graph: &mut Graph, nodes: &mut Vec<Node>, value: &mut Value) {
    let target = twin(graph, *value);
    nodes.push(Node { op: Op::Compute(copy(graph, *value, target)), sources: Vec::new() });
    *value = target;
}

/// The tensors that `nodes` can write to any place.
fn movable(nodes: &[Node]) -> FxHashSet<Value> {
    let own = |node: &Node| match &node.op {
        Op::Loop(repeat) => repeat.joined.iter().map(|joined| joined.output).collect(),
        _ => node.outputs(),
    };
    nodes.iter().flat_map(own).collect()
}

/// The tensors of `nodes` that may lie anywhere in a buffer, as only plain computes write and read them.
fn shiftable(nodes: &[Node]) -> FxHashSet<Value> {
    let is_plain = |node: &Node| node.compute().is_some_and(|compute| !compute.is_update());
    let mut found: FxHashSet<Value> =
        nodes.iter().filter(|node| is_plain(node)).flat_map(Node::outputs).collect();
    nodes
        .iter()
        .filter(|node| !is_plain(node))
        .flat_map(Node::inputs)
        .for_each(|read| _ = found.remove(&read));
    found
}

fn place_results(graph: &mut Graph, nodes: &mut [Node]) {
    for node in nodes {
        let params: Vec<Value> = if let Op::Loop(repeat) = &node.op {
            repeat.carried.iter().map(|c| c.param).collect()
        } else {
            Vec::new()
        };
        let first_piece = matches!(node.op, Op::Loop(_)).then_some(params.len());
        for region in node.regions_mut() {
            place_results(graph, &mut region.nodes);
            let mut free = movable(&region.nodes);
            if let Some(pieces) =
                first_piece.map(|first| &region.results[first..]).filter(|all| !all.is_empty())
            {
                let shiftable = shiftable(&region.nodes);
                pieces
                    .iter()
                    .filter(|piece| !shiftable.contains(piece))
                    .for_each(|piece| _ = free.remove(piece));
            }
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
    /// The states among them that are most often there already.
    pub states: Vec<ExtendedState>,
}

/// The top level of a graph, while its outputs are placed one by one.
struct Placer<'a> {
    graph: &'a mut Graph,
    nodes: Vec<Node>,
    /// The tensors that can still be written where an output must go.
    free: FxHashSet<Value>,
    /// The tensors that are outputs, and those that are several.
    returned: FxHashSet<Value>,
    repeated: FxHashSet<Value>,
}

pub fn run(graph: &mut Graph) -> Delivery {
    let mut nodes = std::mem::take(&mut graph.nodes);
    place_results(graph, &mut nodes);
    let mut ports = std::mem::take(&mut graph.outputs);
    let mut returned = FxHashSet::default();
    let repeated = ports.iter().map(|port| port.value).filter(|&value| !returned.insert(value)).collect();
    let mut placer = Placer { graph, free: movable(&nodes), nodes, returned, repeated };

    let mut late = Vec::new();
    let mut states = Vec::new();
    for (output, port) in ports.iter_mut().enumerate() {
        let pair = placer
            .graph
            .state
            .iter()
            .find(|(_, own)| *own == output)
            .map(|&(input, _)| Ports { input, output });
        let is_sized = placer.graph.is_sized_by_inputs(port);
        if is_sized && pair.is_none_or(|pair| placer.is_updated_in_place(pair, port.value)) {
            if !placer.free.remove(&port.value) {
                placer.append_copy(&mut port.value);
            }
            continue;
        }
        // Another late output may overwrite an input before this one has been copied from it.
        if placer.graph.state.iter().any(|&(input, _)| placer.input(input) == port.value) {
            placer.append_copy(&mut port.value);
        }
        states.extend(pair.filter(|_| is_sized).and_then(|pair| placer.extended(pair, port.value)));
        late.push(output);
    }
    for &output in &late {
        let value = &mut ports[output].value;
        if states.iter().any(|state| state.extended.is_cut && state.extended.output == output) {
            let cut = placer.nodes.remove(maker(&placer.nodes, *value).expect("a map cuts the state"));
            placer.nodes.push(cut);
        } else {
            placer.append_copy(value);
        }
    }
    graph.nodes = placer.nodes;
    graph.outputs = ports;
    Delivery { late: late.into_iter().map(|output| graph.outputs[output].value).collect(), states }
}

impl Placer<'_> {
    fn input(&self, position: usize) -> Value {
        self.graph.inputs[position].value
    }

    fn append_copy(&mut self, value: &mut Value) {
        append_copy(self.graph, &mut self.nodes, value);
    }

    fn is_updated_in_place(&self, ports: Ports, result: Value) -> bool {
        let input = self.input(ports.input);
        !self.returned.contains(&input) && overwrites(&self.nodes, input, result)
    }

    /// The state at `ports`, if it is extended and no other output needs a stage of it.
    fn extended(&mut self, ports: Ports, result: Value) -> Option<ExtendedState> {
        if self.returned.contains(&self.input(ports.input)) {
            return None;
        }
        let state = ExtendedState::find(self.graph, &self.nodes, ports, result)?;
        let is_needed_whole = self.returned.contains(&state.updated) || self.repeated.contains(&result);
        let is_shared = self.returned.contains(&state.initial) || (state.extended.is_cut && is_needed_whole);
        (!is_shared && self.free.remove(&state.updated)).then_some(state)
    }
}
