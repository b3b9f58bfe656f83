//! Writes each quantised product as computes that read its weights as 32-bit words, and take those apart in registers.
//!
//! Needs nothing, and runs before inlining so that what it writes is shared and fused like any other compute.
//! Leaves no quantised product. Constant weights are neither copied nor widened: their words are the same memory.

mod rounded;
mod widened;
mod words;

use olc_ir::Machine;
use olc_ir::graph::{Compute, Graph, Node, Op, QuantisedProduct, Value, walk};
use rustc_hash::{FxHashMap, FxHashSet};
use words::Words;

use crate::rewrite::Tables;

/// The words that were made before a loop, by the output of the product inside it that reads them.
type Hoisted = FxHashMap<Value, Option<Words>>;

pub fn run(graph: &mut Graph, machine: &Machine) {
    let mut nodes = std::mem::take(&mut graph.nodes);
    expand_region(graph, &mut nodes, &mut Hoisted::default(), machine);
    graph.nodes = nodes;
}

fn expand_region(graph: &mut Graph, nodes: &mut Vec<Node>, hoisted: &mut Hoisted, machine: &Machine) {
    for mut node in std::mem::take(nodes) {
        if matches!(node.op, Op::Loop(_)) {
            nodes.extend(hoist_words(graph, &node, hoisted));
        }
        node.regions_mut()
            .iter_mut()
            .for_each(|region| expand_region(graph, &mut region.nodes, hoisted, machine));
        let Op::QuantisedProduct(product) = &node.op else {
            nodes.push(node);
            continue;
        };
        let mut tables = Tables::new(graph);
        let words =
            hoisted.remove(&product.output).unwrap_or_else(|| Words::of(&mut tables, &product.weights));
        let compute = expand(&mut tables, product, words, machine);
        tables.pending.push(compute);
        nodes.extend(tables.into_nodes(&node.sources));
    }
}

fn expand(
    tables: &mut Tables,
    product: &QuantisedProduct,
    words: Option<Words>,
    machine: &Machine,
) -> Compute {
    match words {
        Some(words) if product.rounds_rows => rounded::multiply(tables, product, words, machine),
        Some(words) => widened::multiply(tables.graph, product, words),
        None => widened::multiply_dequantised(tables, product),
    }
}

/// The nodes that make the words of the weights which are the same in every iteration of `repeat`.
fn hoist_words(graph: &mut Graph, repeat: &Node, hoisted: &mut Hoisted) -> Vec<Node> {
    let mut made_inside = FxHashSet::default();
    let mut nodes = Vec::new();
    walk(std::slice::from_ref(repeat), &mut |node| {
        made_inside.extend(node.outputs());
        match &node.op {
            Op::Loop(inner) => made_inside.extend(inner.carried.iter().map(|carried| carried.param)),
            Op::QuantisedProduct(product) => {
                let codes = product.weights.codes;
                // A size that is not fixed may be checked only inside the loop.
                let is_invariant =
                    !made_inside.contains(&codes) && graph.values[codes].fixed_shape().is_some();
                if is_invariant && !hoisted.contains_key(&product.output) {
                    let mut tables = Tables::new(graph);
                    hoisted.insert(product.output, Words::of(&mut tables, &product.weights));
                    nodes.extend(tables.into_nodes(&node.sources));
                }
            }
            _ => {}
        }
    });
    nodes
}
