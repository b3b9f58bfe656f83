//! Finds the layers that can transform the parts of a concatenation where they lie.
//!
//! A part that was made long before, as in a U-Net, then needs no place beside the others, and those can stay in a
//! group's scratch.

use olc_ir::graph::{Graph, Node, Op, ScalarOp, Value};
use olc_ir::{DType, Machine};
use rustc_hash::FxHashMap;

use super::layer::Layer;
use crate::rewrite::Uses;

/// Each part has a transform of its own, whose code is long.
const MOST_PARTS: usize = 3;

/// A concatenation that has one reader.
pub struct Joined {
    parts: Vec<Value>,
    dimension: usize,
}

/// Some of a layer's input channels, which are all of one tensor's.
pub struct Part {
    pub tensor: Value,
    /// That of its channels.
    pub dimension: usize,
}

pub fn find(nodes: &[Node], kept: &[Value]) -> FxHashMap<Value, Joined> {
    let uses = Uses::new(nodes, kept);
    let joined = |node: &Node| match &node.op {
        Op::Concat { parts, axis, output } if uses.readers(*output) == 1 && parts.len() <= MOST_PARTS => {
            Some((*output, Joined { parts: parts.clone(), dimension: *axis }))
        }
        _ => None,
    };
    nodes.iter().filter_map(joined).collect()
}

/// The parts of the layer's image, or none if that is to be read whole.
pub fn parts(
    graph: &Graph,
    layer: &Layer,
    joined: &FxHashMap<Value, Joined>,
    machine: &Machine,
) -> Vec<Part> {
    let compute = layer.compute;
    let ScalarOp::Read(image, index) = compute.op(layer.fold.terms[0]) else { return Vec::new() };
    let Some(&Joined { ref parts, dimension }) = joined.get(image) else { return Vec::new() };
    let shape = &graph.values[*image].shape;
    let lanes = machine.lanes(DType::F32.bytes()) as i64;
    let fills_vectors = |&part: &Value| {
        graph.values[part].shape[dimension]
            .as_const()
            .is_some_and(|channels| channels > 0 && channels % lanes == 0)
    };
    let is_apart = compute.reads().filter(|(_, read, _)| read == image).count() == 1
        && index[dimension].as_axis() == Some(layer.inputs)
        && index.iter().chain(&layer.fold.guards).filter(|at| at.uses(layer.inputs)).count() == 1
        && shape[dimension] == layer.extent(layer.inputs)
        && shape.iter().all(|size| graph.follows_from_inputs(size))
        && parts.iter().all(fills_vectors);
    parts.iter().filter(|_| is_apart).map(|&tensor| Part { tensor, dimension }).collect()
}
