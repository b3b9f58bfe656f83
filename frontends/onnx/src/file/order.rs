//! Finds the nodes that a graph's outputs need, and an order in which they can run.

use rustc_hash::{FxHashMap, FxHashSet};

use super::proto::{GraphProto, NodeProto};
use crate::{Error, Result};

/// A node's own name, or else that of its first output.
pub(crate) fn node_name(node: &NodeProto) -> &str {
    [&node.name].into_iter().chain(&node.output).find(|name| !name.is_empty()).map_or("", String::as_str)
}

/// A node as the subject of a message.
pub(crate) fn describe(node: &NodeProto) -> String {
    format!("node \"{}\" ({})", node_name(node), node.op_type)
}

pub(crate) fn subgraphs(node: &NodeProto) -> impl Iterator<Item = &GraphProto> {
    node.attribute.iter().filter_map(|attribute| attribute.g.as_deref())
}

pub(crate) fn initializer_names(graph: &GraphProto) -> impl Iterator<Item = &String> {
    let sparse = graph.sparse_initializer.iter().filter_map(|sparse| sparse.values.as_ref());
    graph.initializer.iter().chain(sparse).map(|tensor| &tensor.name)
}

/// Refuses a graph in which one name stands for two initializers, as engines differ in which they take.
pub(crate) fn require_distinct_initializers(graph: &GraphProto) -> Result<()> {
    let mut seen = FxHashSet::default();
    match initializer_names(graph).find(|name| !name.is_empty() && !seen.insert(*name)) {
        Some(name) => Err(Error::invalid("is defined twice").about(format!("initializer \"{name}\""))),
        None => Ok(()),
    }
}

/// The names that a node reads, with those that its subgraphs take from around them.
pub(crate) fn reads(node: &NodeProto) -> Vec<&str> {
    let mut names: Vec<&str> = node.input.iter().map(String::as_str).collect();
    for graph in subgraphs(node) {
        let made = graph.node.iter().flat_map(|node| &node.output).chain(initializer_names(graph));
        let own: FxHashSet<&str> =
            made.chain(graph.input.iter().map(|input| &input.name)).map(String::as_str).collect();
        let read = graph.node.iter().flat_map(reads).chain(graph.output.iter().map(|output| &*output.name));
        names.extend(read.filter(|name| !own.contains(name)));
    }
    names.retain(|name| !name.is_empty());
    names
}

pub(crate) struct Order<'m> {
    /// In the file's order, as far as that is one in which they can run.
    pub nodes: Vec<&'m NodeProto>,
    /// The names that those nodes read, and the outputs.
    pub used: FxHashSet<&'m str>,
}

pub(crate) fn order<'m>(nodes: &'m [NodeProto], outputs: &[&'m str]) -> Result<Order<'m>> {
    let mut makers = FxHashMap::default();
    for (position, node) in nodes.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            if makers.insert(name.as_str(), position).is_some() {
                return Err(
                    Error::invalid(format!("makes \"{name}\", which is already made")).about(describe(node))
                );
            }
        }
    }

    // For each node that is needed, the nodes that it needs.
    let mut needs: Vec<Option<Vec<usize>>> = vec![None; nodes.len()];
    let mut used = FxHashSet::default();
    let mut pending = outputs.to_vec();
    while let Some(name) = pending.pop() {
        used.insert(name);
        if let Some(&maker) = makers.get(name).filter(|&&maker| needs[maker].is_none()) {
            let names = reads(&nodes[maker]);
            needs[maker] = Some(names.iter().rev().filter_map(|name| makers.get(name).copied()).collect());
            pending.extend(names);
        }
    }

    let mut sorted = Vec::new();
    let mut started = vec![false; nodes.len()];
    let mut done = vec![false; nodes.len()];
    for root in 0..nodes.len() {
        let mut path = Vec::from_iter((needs[root].is_some() && !done[root]).then_some(root));
        while let Some(&position) = path.last() {
            started[position] = true;
            match needs[position].as_mut().and_then(Vec::pop) {
                Some(needed) if done[needed] => {}
                Some(needed) if started[needed] => {
                    let cycle = Error::invalid("depends on its own output, so the graph has a cycle");
                    return Err(cycle.about(describe(&nodes[needed])));
                }
                Some(needed) => path.push(needed),
                None => {
                    done[position] = true;
                    sorted.push(&nodes[position]);
                    path.pop();
                }
            }
        }
    }
    Ok(Order { nodes: sorted, used })
}
