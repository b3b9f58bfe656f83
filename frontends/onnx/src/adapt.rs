//! Changes a decoded model's inputs and outputs to those that its caller wants.

use rustc_hash::FxHashSet;

use crate::file::order;
use crate::proto::{
    Dimension, GraphProto, ModelProto, NodeProto, TensorShapeProto, TensorTypeProto, TypeProto,
    ValueInfoProto,
};
use crate::{Error, Feed, MAX_PORT_RANK, Result};

/// How many names that are like an unknown one a message offers.
const SUGGESTIONS: usize = 5;

/// Makes the tensors with these names the outputs, unless there are none.
pub(crate) fn choose_outputs(model: &mut ModelProto, names: &[String]) -> Result<()> {
    let Some(graph) = model.graph.as_mut().filter(|_| !names.is_empty()) else { return Ok(()) };
    let known: FxHashSet<&String> = tensor_names(graph).collect();
    let mut chosen = FxHashSet::default();
    let mut outputs = Vec::new();
    for name in names.iter().filter(|name| chosen.insert(*name)) {
        if !known.contains(name) {
            return Err(Error::usage(format!("the model has no tensor \"{name}\"")).help(advice(graph, name)));
        }
        let declared = graph.output.iter().find(|output| output.name == *name).cloned();
        outputs.push(declared.unwrap_or_else(|| ValueInfoProto { name: name.clone(), r#type: None }));
    }
    graph.output = outputs;
    Ok(())
}

fn tensor_names(graph: &GraphProto) -> impl Iterator<Item = &String> {
    let made = graph.node.iter().flat_map(|node| &node.output);
    let given = graph.input.iter().map(|input| &input.name).chain(order::initializer_names(graph));
    made.chain(given).filter(|name| !name.is_empty())
}

fn lies_in_subgraph(graph: &GraphProto, name: &str) -> bool {
    let has = |inner| tensor_names(inner).any(|own| own == name) || lies_in_subgraph(inner, name);
    graph.node.iter().flat_map(order::subgraphs).any(has)
}

/// What someone who asked for the tensor `name` may have meant.
fn advice(graph: &GraphProto, name: &str) -> String {
    if let Some(node) = graph.node.iter().find(|node| !name.is_empty() && node.name == name) {
        return format!("that is a node, whose outputs are {:?}", node.output);
    }
    if lies_in_subgraph(graph, name) {
        return "it lies in a branch or a loop, and only the main graph's tensors can be outputs".into();
    }
    let alike: Vec<_> = tensor_names(graph).filter(|own| own.contains(name)).take(SUGGESTIONS).collect();
    match alike.is_empty() {
        true => "name the output of a node".into(),
        false => format!("it has {alike:?}"),
    }
}

/// Leaves just the inputs that `feed` gives, none of them optional or without a rank that it knows.
pub(crate) fn fit_to_feed(model: &mut ModelProto, feed: &Feed) -> Result<()> {
    let Some(graph) = &mut model.graph else { return Ok(()) };
    graph.initializer.retain(|tensor| !feed.overridden.contains(&tensor.name));
    graph.input.retain(|input| !feed.absent.contains(&input.name));
    graph.node.extend(feed.absent.iter().map(|name| NodeProto {
        op_type: "Optional".into(),
        output: vec![name.clone()],
        ..NodeProto::default()
    }));
    for input in &mut graph.input {
        let Some(declared) = &mut input.r#type else { continue };
        *declared = declared.unwrapped().clone();
        if let Some((&rank, tensor)) = feed.ranks.get(&input.name).zip(tensors_of(declared)) {
            if rank > MAX_PORT_RANK {
                let problem = format!("is given rank {rank}, and the limit is {MAX_PORT_RANK}");
                return Err(Error::usage(problem).about(format!("input \"{}\"", input.name)));
            }
            tensor.shape = Some(TensorShapeProto { dim: vec![Dimension::default(); rank] });
        }
    }
    Ok(())
}

/// The type of a tensor, or of each tensor of a sequence.
fn tensors_of(declared: &mut TypeProto) -> Option<&mut TensorTypeProto> {
    match &mut declared.sequence_type {
        Some(sequence) => sequence.elem_type.as_mut()?.tensor_type.as_mut(),
        None => declared.tensor_type.as_mut(),
    }
}
