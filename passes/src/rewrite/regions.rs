//! Goes through the nodes of a graph, region by region.

use olc_ir::graph::{Compute, Graph, Node, Source, Value};

use super::Tables;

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

/// Replaces each compute that `rewrite` gives another for, and puts the computes of its tables before it.
pub fn replace_computes(graph: &mut Graph, rewrite: impl Fn(&mut Tables, &Compute) -> Option<Compute>) {
    for_each_region(graph, &mut |graph, nodes, _| {
        for node in std::mem::take(nodes) {
            let mut tables = Tables::new(graph);
            match node.compute().and_then(|compute| rewrite(&mut tables, compute)) {
                Some(compute) => {
                    tables.pending.push(compute);
                    nodes.extend(tables.into_nodes(&node.sources));
                }
                None => nodes.push(node),
            }
        }
    });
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
