//! Finds the nodes of each group that the directives ask for.

use olc_ir::graph::directive::{Clause, Directive, Placement, Refusal};
use olc_ir::graph::{Graph, Node, Value};
use rustc_hash::FxHashSet;

use super::{Directed, name_of};

pub struct Members<'a> {
    /// The directive that ends the group.
    pub host: &'a Directive,
    /// Those that lie within it, each with the position of its first node.
    pub guests: Vec<(usize, &'a Directive)>,
    /// The positions of the nodes of all these, and of the nodes that lie between them, in order.
    pub nodes: Vec<usize>,
}

impl Members<'_> {
    /// The guest that needs the node at `position` in the group: the nearest that starts no later.
    pub fn guest_at(&self, position: usize) -> Option<&Directive> {
        let earlier = self.guests.iter().rfind(|(first, _)| *first <= position);
        earlier.or(self.guests.first()).map(|(_, guest)| *guest)
    }

    /// That `guest` cannot be in the group.
    pub fn refuse(&self, guest: &Directive, why: &str) -> Refusal {
        guest.refuse(Clause::Place, format!("cannot be worked out within \"{}\": {why}", self.host.name))
    }
}

/// Marks the nodes that are `chosen`, and those that depend on one.
pub fn with_descendants(nodes: &[Node], chosen: &[usize]) -> Vec<bool> {
    let mut made = FxHashSet::default();
    let mark = |(position, node): (usize, &Node)| {
        let is_marked = chosen.contains(&position) || node.inputs().iter().any(|input| made.contains(input));
        made.extend(node.outputs().into_iter().filter(|_| is_marked));
        is_marked
    };
    nodes.iter().enumerate().map(mark).collect()
}

/// Marks the nodes that are `chosen`, and those that one depends on.
fn with_ancestors(nodes: &[Node], chosen: &[usize]) -> Vec<bool> {
    let mut read = FxHashSet::default();
    let mut marked = vec![false; nodes.len()];
    for (position, node) in nodes.iter().enumerate().rev() {
        if chosen.contains(&position) || node.outputs().iter().any(|output| read.contains(output)) {
            marked[position] = true;
            read.extend(node.inputs());
        }
    }
    marked
}

impl<'a> Directed<'a> {
    /// The groups among `nodes`, which share none.
    pub fn groups(&self, graph: &Graph, nodes: &[Node]) -> Result<Vec<Members<'a>>, Refusal> {
        let mut groups = Vec::<Members>::new();
        for host in (0..self.directives.len()).filter(|&host| !self.directives[host].steps.is_empty()) {
            let members = self.members(nodes, host);
            self.check(graph, nodes, &members)?;
            let shared =
                |other: &Members| members.nodes.iter().copied().find(|own| other.nodes.contains(own));
            match groups.iter().find_map(|other| Some((other, shared(other)?))) {
                Some((other, position)) => {
                    if let Some(guest) = members.guest_at(position) {
                        let between = name_of(graph, &nodes[position]);
                        let why = format!("{between} lies between them, and within \"{}\"", other.host.name);
                        return Err(members.refuse(guest, &why));
                    }
                }
                None if members.nodes.len() > 1 => groups.push(members),
                None => {}
            }
        }
        Ok(groups)
    }

    fn members(&self, nodes: &[Node], host: usize) -> Members<'a> {
        let mut guests = Vec::<(usize, &Directive)>::new();
        let mut placed = Vec::new();
        let mut own = Vec::new();
        for (position, loops) in
            nodes.iter().enumerate().filter_map(|(n, node)| Some((n, self.of_node(node)?)))
        {
            if loops.position == host {
                own.push(position);
            } else if loops.directive.place == Some(Placement::Within(host)) {
                placed.push(position);
                let is_new = guests.iter().all(|(_, guest)| !std::ptr::eq(*guest, loops.directive));
                guests.extend(is_new.then_some((position, loops.directive)));
            }
        }
        placed.extend(&own);
        let later = with_descendants(nodes, &placed);
        let earlier = with_ancestors(nodes, &own);
        let between = (0..nodes.len()).filter(|&position| later[position] && earlier[position]);
        Members { host: &self.directives[host], guests, nodes: between.collect() }
    }

    /// Checks that only the group needs its guests' results, and that no other directive needs a member elsewhere.
    fn check(&self, graph: &Graph, nodes: &[Node], members: &Members) -> Result<(), Refusal> {
        for &(_, guest) in &members.guests {
            let is_given = |tensor: Value| guest.gives(tensor);
            let outside = nodes.iter().enumerate().filter(|(position, _)| !members.nodes.contains(position));
            let reader = outside.map(|(_, node)| node).find(|node| node.inputs().into_iter().any(is_given));
            let is_output = graph.outputs.iter().any(|port| is_given(port.value))
                || reader.is_some_and(|reader| reader.sources.last() == Some(&guest.source));
            let why = match reader {
                _ if is_output => "it is an output, and so is stored whole".into(),
                Some(reader) => format!("{} reads it too, and needs it whole", name_of(graph, reader)),
                None => continue,
            };
            return Err(members.refuse(guest, &why));
        }
        for &position in &members.nodes {
            let Some(between) = self.of_node(&nodes[position]).map(|loops| loops.directive) else { continue };
            let is_listed = std::ptr::eq(between, members.host)
                || members.guests.iter().any(|(_, guest)| std::ptr::eq(*guest, between));
            let needs_kernel = between.place.is_some()
                || between.tile.is_some()
                || !between.steps.is_empty()
                || between.parallel.as_ref().is_some_and(|parallel| !parallel.is_empty());
            if let Some(guest) = members.guest_at(position).filter(|_| needs_kernel && !is_listed) {
                let why =
                    format!("\"{}\" lies between them, and its schedule puts it elsewhere", between.name);
                let help = format!("have \"{}\" worked out at the same place", between.name);
                return Err(members.refuse(guest, &why).help(help));
            }
        }
        Ok(())
    }
}
