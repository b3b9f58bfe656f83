//! Puts the members of each group that a directive asks for next to each other.
//!
//! Needs the nodes to be in their final order otherwise. The other nodes keep their order, before or after the group.

use olc_ir::graph::directive::Refusal;
use olc_ir::graph::{Graph, Node};

use crate::directed::{Directed, with_descendants};

pub fn run(graph: &mut Graph) -> Result<(), Refusal> {
    let groups = Directed::of(graph).groups(graph, &graph.nodes)?;
    let mut groups: Vec<Vec<usize>> = groups.into_iter().rev().map(|members| members.nodes).collect();
    while let Some(members) = groups.pop() {
        let Some(order) = gathered(&graph.nodes, &members) else { continue };
        let mut old: Vec<Option<Node>> = graph.nodes.drain(..).map(Some).collect();
        graph.nodes.extend(order.iter().filter_map(|&position| old[position].take()));
        let mut new_positions = vec![0; order.len()];
        order.iter().enumerate().for_each(|(new, &old)| new_positions[old] = new);
        for later in &mut groups {
            later.iter_mut().for_each(|position| *position = new_positions[*position]);
            later.sort_unstable();
        }
    }
    Ok(())
}

/// Another order of `nodes`, in which the `members` follow each other. There is none if they do already, or if a size
/// that others may need would come late.
fn gathered(nodes: &[Node], members: &[usize]) -> Option<Vec<usize>> {
    let last = *members.last().filter(|&&last| last + 1 - members[0] > members.len())?;
    let later = with_descendants(nodes, members);
    let others = (0..last).filter(|position| !members.contains(position));
    let (after, before): (Vec<usize>, Vec<usize>) = others.partition(|&position| later[position]);
    let is_free = after.iter().all(|&position| nodes[position].symbols().is_empty());
    is_free.then(|| [before, members.to_vec(), after, (last + 1..nodes.len()).collect()].concat())
}
