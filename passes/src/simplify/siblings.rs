//! Joins maps over one index space that read the same neighbourhood of a tensor, so that each element is loaded once.
//!
//! The two gradients of an image are such siblings, and so are the channels of a conversion of colours. A map of what
//! siblings make at its own point joins them too. Needs maps to be inlined, since one with several stores can no longer be.

use olc_ir::graph::{Compute, Copier, Graph, Node, Op, Value, Writer, keep_reads};

use crate::lanes;
use crate::rewrite::{MAX_SCALARS, Uses, for_each_region, merge_sources};

/// How many nodes before a map its sibling may be.
const REACH: usize = 4;
/// The fewest elements of one tensor that both must read at each point.
const LEAST_SHARED: usize = 2;

pub fn run(graph: &mut Graph) {
    for_each_region(graph, &mut |graph, nodes, kept| {
        let mut uses = Uses::new(nodes, kept);
        for mut node in std::mem::take(nodes) {
            let mut earlier = (nodes.len().saturating_sub(REACH)..nodes.len()).rev();
            let found = earlier
                .find_map(|position| Some((position, joined(graph, &uses, &nodes[position..], &node)?)));
            if let Some((position, both)) = found {
                let sibling = nodes.remove(position);
                [&sibling, &node].into_iter().for_each(|own| uses.remove(own));
                merge_sources(&mut node.sources, &sibling.sources);
                node.op = Op::Compute(both);
                uses.add(0, &node);
            }
            nodes.push(node);
        }
    });
}

fn as_maps(node: &Node) -> Option<&Compute> {
    let compute = node.compute()?;
    let is_plain = compute.stores.iter().all(|store| compute.is_plain(store));
    (is_plain && compute.folds().next().is_none() && !compute.checks()).then_some(compute)
}

/// The first of `nodes` and `last` as one compute, which takes the place of `last`.
fn joined(graph: &Graph, uses: &Uses, nodes: &[Node], last: &Node) -> Option<Compute> {
    let first = as_maps(&nodes[0])?;
    let second = as_maps(last)?;
    let is_made = |tensor: Value| first.outputs().any(|output| output == tensor);
    let is_awaited =
        |node: &Node| node.compute().is_none_or(|own| own.is_update() || own.inputs().any(is_made));
    let is_directed = graph.directs(&nodes[0]) || graph.directs(last);
    if is_directed || first.shape() != second.shape() || nodes[1..].iter().any(is_awaited) {
        return None;
    }
    let is_taken = |tensor: Value| second.inputs().any(|input| input == tensor);
    let follows = first.outputs().any(is_taken);
    let fits = match follows {
        true => {
            first.stores.len() > 1
                && second
                    .reads()
                    .all(|(_, tensor, index)| !is_made(tensor) || index == second.stores[0].index)
        }
        false => first.inputs().any(is_taken),
    };
    if !fits || !are_alike(first, second) {
        return None;
    }
    let both =
        one_after_another(first, second, |tensor| uses.readers(tensor) > usize::from(is_taken(tensor)));
    let reads_of =
        |compute: &Compute, tensor: Value| compute.reads().filter(|(_, own, _)| *own == tensor).count();
    let is_shared = |tensor: Value| {
        reads_of(first, tensor) + reads_of(second, tensor) >= reads_of(&both, tensor) + LEAST_SHARED
    };
    let gains = follows || both.inputs().any(|tensor| !graph.is_constant(tensor) && is_shared(tensor));
    (gains && both.scalars.len() <= MAX_SCALARS).then_some(both)
}

/// Both maps at each point. `first` still stores the targets that are `needed`.
fn one_after_another(first: &Compute, second: &Compute, needed: impl Fn(Value) -> bool) -> Compute {
    let (mut writer, index) = Writer::over(first.shape());
    let mut copier = Copier::at(first, &index);
    let stores: Vec<_> =
        first.stores.iter().map(|store| copier.store(&mut writer, store, &mut keep_reads)).collect();
    stores.iter().filter(|store| needed(store.target)).for_each(|store| writer.store(store.clone()));
    let made = |tensor: Value| stores.iter().find(|store| store.target == tensor).map(|store| store.value);
    writer.copy_stores(&mut Copier::at(second, &index), &mut |_, tensor, _| made(tensor));
    writer.finish(None)
}

/// Whether neither would cost the other its vectors, or its narrow lanes.
fn are_alike(first: &Compute, second: &Compute) -> bool {
    let lanes_of = |compute: &Compute| {
        let bytes = lanes::along(compute, lanes::likely_axes(compute).next()?)?.bytes;
        Some((bytes, lanes::likely_bytes(compute)))
    };
    lanes_of(first) == lanes_of(second)
}
