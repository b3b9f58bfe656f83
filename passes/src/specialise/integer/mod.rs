//! Turns contractions of 8-bit operands into sums of integers, four bytes at a time.
//!
//! With zero points `y` and `z`, the sum of `(a - y) * (b - z)` is `sum(a * b) - y * sum(b) - z * sum(a - y)`,
//! and the scales multiply that.
//!
//! Needs views to be inlined and maps not to be, and the parameters to be folded and simplified while the weights
//! are still bytes. Leaves the maps that dequantised the operands as dead code, and tables that may be equal.

mod blocks;
mod product;
pub mod signs;
mod words;

use olc_ir::graph::{Compute, Graph, Node, ScalarOp, Source};
use olc_ir::{DType, Dot, Machine};
use product::{Product, contraction};

use crate::rewrite::quantised::dequantises;
use crate::rewrite::{Tables, Uses, for_each_region, is_map, merge_sources, substituted};

/// Whether the pass has anything to look for, and so whether the graph is worth preparing for it.
pub fn applies(graph: &Graph) -> bool {
    graph.values.values().any(|info| matches!(info.dtype, DType::U8 | DType::I8))
}

/// Whether the machine's dot product of bytes wants both its operands signed.
pub fn wants_signed(machine: &Machine) -> bool {
    machine.has_dot(Dot::I8_I8)
}

pub fn run(graph: &mut Graph, machine: &Machine) {
    for_each_region(graph, &mut |graph, nodes, kept| {
        let uses = Uses::new(nodes, kept);
        let old = std::mem::take(nodes);
        for node in &old {
            let mut tables = Tables::new(graph);
            let mut sources = node.sources.clone();
            let whole = with_operands(node, &old, &uses, &mut sources);
            let rewritten = whole.and_then(|whole| match Product::of(tables.graph, &whole) {
                Some(product) => product.in_integers(&mut tables, machine),
                None => blocks::in_integers(&whole, &mut tables, machine),
            });
            match rewritten {
                Some(compute) => {
                    tables.pending.push(compute);
                    nodes.extend(tables.into_nodes(&sources));
                }
                None => nodes.push(node.clone()),
            }
        }
    });
}

/// The contraction of `node` with the maps that dequantise both its operands inside it. Adds their sources to `sources`.
fn with_operands(node: &Node, nodes: &[Node], uses: &Uses, sources: &mut Vec<Source>) -> Option<Compute> {
    let compute = node.compute()?;
    let (_, fold) = contraction(compute)?;
    let mut whole = compute.clone();
    for &term in &fold.terms {
        let ScalarOp::Read(value, _) = compute.op(term) else { return None };
        let producer = &nodes[uses.producer(*value)?];
        whole = substituted(&whole, producer.compute().filter(|map| is_map(map) && dequantises(map))?)?;
        merge_sources(sources, &producer.sources);
    }
    Some(whole)
}
