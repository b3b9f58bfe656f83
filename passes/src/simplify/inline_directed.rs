//! Moves the computes that a directive wants inline into all their readers, whatever that costs.
//!
//! Needs no other compute to have been moved into them, or shared with them. Leaves none of them, but for tables.

use olc_ir::graph::directive::{Clause, Directive, Refusal};
use olc_ir::graph::{Compute, Graph, Node, Op};

use crate::directed::{Directed, name_of};
use crate::rewrite::{is_map, merge_sources, substituted_within};

/// The most scalars of a reader afterwards. It bounds the size of the code.
const MOST_SCALARS: usize = 512;
/// The most that are written to find that out, since equal ones then become one.
const MOST_COPIED: usize = 32 * MOST_SCALARS;

pub fn run(graph: &mut Graph) -> Result<(), Refusal> {
    if !graph.directives.iter().any(Directive::is_inline) {
        return Ok(());
    }
    let directed = Directed::of(graph);
    let mut nodes = graph.nodes.clone();
    let mut kept = Vec::new();
    for position in 0..nodes.len() {
        let (node, later) = nodes[position..].split_first_mut().expect("the position is that of a node");
        match directed.of_node(node).map(|loops| loops.directive).filter(|directive| directive.is_inline()) {
            Some(directive) => inline(graph, node, later)
                .map_err(|why| directive.refuse(Clause::Place, format!("cannot be inline: {why}")))?,
            None => kept.push(node.clone()),
        }
    }
    graph.nodes = kept;
    Ok(())
}

/// An error is a sentence.
fn inline(graph: &Graph, node: &Node, later: &mut [Node]) -> Result<(), String> {
    let map = node.compute().expect("a directive is about computes");
    let target = map.stores[0].target;
    if graph.outputs.iter().any(|port| map.outputs().any(|output| output == port.value)) {
        return Err("it is an output, and so is stored".into());
    } else if map.folds().next().is_some() {
        return Err("it goes through its window in a loop, which every read of it would repeat".into());
    } else if !is_map(map) {
        return Err("it writes its result piece by piece, as a running sum or a count does".into());
    }
    for reader in later.iter_mut().filter(|reader| reader.inputs().contains(&target)) {
        let name = name_of(graph, reader);
        let compute = match reader.compute() {
            Some(compute) if compute.initial != Some(target) => compute,
            Some(_) => return Err("it is changed in place, as by a running sum".into()),
            None => return Err(format!("{name} needs it in memory")),
        };
        let too_large =
            || format!("{name} would then have more than {MOST_SCALARS} operations at each position");
        reader.op = Op::Compute(fused(compute, map).ok_or_else(too_large)?);
        merge_sources(&mut reader.sources, &node.sources);
    }
    Ok(())
}

fn fused(reader: &Compute, map: &Compute) -> Option<Compute> {
    let reads = reader.reads().filter(|(_, read, _)| *read == map.stores[0].target).count();
    (reads * map.scalars.len() <= MOST_COPIED).then(|| substituted_within(reader, map, MOST_SCALARS))?
}
