//! Passes from graph to graph.

pub mod attention;
pub mod bfloat;
pub mod dead_channels;
pub mod dead_code;
pub mod epilogues;
pub mod fold_constants;
pub mod fold_scales;
pub mod inline;
pub mod integer;
mod obstacle;
pub mod share;
pub mod simplify;
pub mod split_sums;
mod tables;
mod uses;
pub mod widen;
pub mod winograd;

pub use obstacle::Obstacle;
use olc_ir::Expr;
use olc_ir::graph::{Compute, Graph, Node, ScalarOp, Source, Value};
pub(crate) use uses::Uses;

/// Calls `pass` with each region's nodes, inner regions first, and the values that must outlast them.
pub fn for_each_region(graph: &mut Graph, pass: &mut impl FnMut(&mut Graph, &mut Vec<Node>, &[Value])) {
    fn visit(
        graph: &mut Graph,
        nodes: &mut Vec<Node>,
        kept: &[Value],
        pass: &mut impl FnMut(&mut Graph, &mut Vec<Node>, &[Value]),
    ) {
        for region in nodes.iter_mut().flat_map(Node::regions_mut) {
            visit(graph, &mut region.nodes, &region.results, pass);
        }
        pass(graph, nodes, kept);
    }
    let mut nodes = std::mem::take(&mut graph.nodes);
    let outputs: Vec<Value> = graph.outputs.iter().map(|port| port.value).collect();
    visit(graph, &mut nodes, &outputs, pass);
    graph.nodes = nodes;
}

/// Whether it has one store, at its own index.
pub fn is_simple(compute: &Compute) -> bool {
    compute.stores.len() == 1 && compute.is_plain(&compute.stores[0])
}

/// Whether it is [simple](is_simple) and has no fold.
pub fn is_map(compute: &Compute) -> bool {
    is_simple(compute) && compute.folds().next().is_none()
}

/// The read that a map passes on unchanged, if it does nothing else.
pub fn as_view(compute: &Compute) -> Option<(Value, &[Expr])> {
    match compute.op(compute.stores[0].value) {
        ScalarOp::Read(value, index) if compute.scalars.len() == 1 && is_simple(compute) => {
            Some((*value, index))
        }
        _ => None,
    }
}

/// Keeps `into` sorted, with each source once.
pub fn merge_sources(into: &mut Vec<Source>, from: &[Source]) {
    let follows =
        from.is_sorted_by(|a, b| a < b) && from.first().is_none_or(|first| into.last() < Some(first));
    into.extend_from_slice(from);
    if !follows {
        into.sort_unstable();
        into.dedup();
    }
}
