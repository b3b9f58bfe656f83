//! Puts the members of each group that a directive asks for next to each other.
//!
//! Needs the nodes to be in their final order otherwise. The other nodes keep their order, before or after the group.

use olc_ir::graph::directive::Refusal;
use olc_ir::graph::{Graph, Node};

use crate::directed::Directed;

pub fn run(graph: &mut Graph) -> Result<(), Refusal> {
    let count = Directed::of(graph).groups(graph, &graph.nodes)?.len();
    for group in 0..count {
        let groups = Directed::of(graph).groups(graph, &graph.nodes)?;
        let Some(order) = groups.get(group).and_then(|members| members.gathered(&graph.nodes)) else {
            continue;
        };
        let mut old: Vec<Option<Node>> = graph.nodes.drain(..).map(Some).collect();
        graph.nodes.extend(order.into_iter().filter_map(|position| old[position].take()));
    }
    Ok(())
}
