//! Recognises a softmax that is spelled out, and writes it as the operator is, so that attention finds it.
//!
//! Needs views to be inlined, and maps not yet. The search starts from a division by a sum of weights. The
//! weights become the probabilities and the division goes, even where a product lies between the two.
//! Leaves views and dead code behind, if it finds any.

mod canonical;
mod exponentials;
mod normalisation;

use canonical::softmax;
use normalisation::{Summed, summed_by};
use olc_ir::graph::{Graph, Node, Op, Source};
use rustc_hash::FxHashMap;

use crate::rewrite::{Uses, for_each_region, is_map, merge_sources};

/// Returns whether it found any.
pub fn run(graph: &mut Graph) -> bool {
    let mut changed = false;
    for_each_region(graph, &mut |graph, nodes, kept| {
        let uses = Uses::new(nodes, kept);
        let contracted: Summed =
            nodes.iter().filter_map(Node::compute).flat_map(|compute| summed_by(graph, compute)).collect();
        let mut replacements: FxHashMap<usize, Vec<Node>> = FxHashMap::default();
        for (position, node) in nodes.iter().enumerate() {
            let Some(quotient) = node.compute().filter(|map| is_map(map)) else { continue };
            let Some(found) = normalisation::find(graph, nodes, &uses, &contracted, quotient) else {
                continue;
            };
            let Some(weights) = exponentials::find(graph, nodes, &uses, found.weights, found.key) else {
                continue;
            };
            if weights.spares_row && !found.is_summed {
                continue;
            }
            let mut sources: Vec<Source> = Vec::new();
            for &absorbed in found.absorbed.iter().chain(&weights.absorbed).chain([&position]) {
                merge_sources(&mut sources, &nodes[absorbed].sources);
            }
            let node = |compute| Node { op: Op::Compute(compute), sources: sources.clone() };
            let maker = uses.producer(found.weights).expect("the weights have been unfolded");
            replacements
                .insert(maker, softmax(graph, weights.scores, found.key, found.weights).map(node).into());
            replacements.insert(position, vec![node(found.undivided)]);
        }
        changed |= !replacements.is_empty();
        for (position, node) in std::mem::take(nodes).into_iter().enumerate() {
            nodes.extend(replacements.remove(&position).unwrap_or_else(|| vec![node]));
        }
    });
    changed
}
