//! Looks for accesses outside their tensors in what one rewrite has changed, so that a fault names its pass.
//!
//! Only a disproof matters here: what stays unknown is dealt with once the rewrites are over. So it passes over
//! regions and indices from data, where nothing is disproved.

use std::cell::LazyCell;
use std::hash::{BuildHasher, Hash, Hasher};

use olc_ir::graph::{Compute, Graph, Node, Op, Value};
use rustc_hash::{FxBuildHasher, FxHashSet, FxHasher};

use super::accesses::{Coordinate, accesses};
use super::recipes;
use super::sites::{Sites, uses_data};
use super::walk::{Result, Walk, doubt_checked_sizes, early_assertions};
use crate::verify::prover::Prover;

/// The hash of all that decides whether its accesses are in bounds, unless that is plain.
fn hash_if_doubtful(graph: &Graph, compute: &Compute) -> Option<u64> {
    accesses(compute).find_map(|access| access.doubtful(graph, compute).next())?;
    let mut hasher = FxHasher::default();
    compute.hash(&mut hasher);
    accesses(compute).for_each(|access| graph.values[access.tensor].shape.hash(&mut hasher));
    Some(hasher.finish())
}

/// Whether a run needs the node at `position`. A rewrite may leave any nonsense behind in one that it does not.
fn is_live(graph: &Graph, position: usize) -> bool {
    let mut needed: FxHashSet<Value> = graph.outputs.iter().map(|port| port.value).collect();
    let is_needed =
        |needed: &FxHashSet<Value>, node: &Node| node.outputs().iter().any(|value| needed.contains(value));
    for node in graph.nodes[position + 1..].iter().rev() {
        if is_needed(&needed, node) {
            needed.extend(node.operands());
        }
    }
    is_needed(&needed, &graph.nodes[position])
}

pub fn check(graph: &Graph, prover: &mut Prover, seen: &mut FxHashSet<u64>) -> Result {
    let is_new = |(_, node): &(usize, &Node)| {
        node.compute()
            .and_then(|compute| hash_if_doubtful(graph, compute))
            .is_some_and(|hash| seen.insert(hash))
    };
    let changed: Vec<usize> =
        graph.nodes.iter().enumerate().filter(is_new).map(|(position, _)| position).collect();
    if let Some(&last) = changed.last() {
        let mut walk = Walk::new(graph, prover);
        early_assertions(graph).for_each(|holds| walk.prover.assume(holds));
        for (position, node) in graph.nodes[..=last].iter().enumerate() {
            if let Some(compute) = node.compute().filter(|_| changed.binary_search(&position).is_ok()) {
                walk.node = Some(node);
                walk.look_for_strays(compute, seen)
                    .or_else(|fault| if is_live(graph, position) { Err(fault) } else { Ok(()) })?;
            }
            pass_over(graph, walk.prover, node);
        }
    }
    for needed in recipes::all(graph) {
        let recipe = &needed.recipe;
        let accessed: Vec<_> =
            accesses(&recipe.compute).map(|access| (access.tensor, access.index)).collect();
        if seen.insert(FxBuildHasher.hash_one((accessed, &recipe.compute.extents))) {
            recipes::verify(prover, &needed)?;
        }
    }
    Ok(())
}

/// Tells the prover what a run that gets past `node` has shown of its sizes.
fn pass_over(graph: &Graph, prover: &mut Prover, node: &Node) {
    match &node.op {
        Op::Assert { holds, .. } => holds.iter().for_each(|holds| prover.assume(holds)),
        Op::Compute(compute) if compute.checks() => doubt_checked_sizes(prover, graph, compute),
        // What these establish is not followed here, so it might rule out any size.
        Op::Bind { .. } | Op::If(_) | Op::Loop(_) => prover.doubt_all(),
        _ => {}
    }
}

impl Walk<'_> {
    fn look_for_strays(&mut self, compute: &Compute, seen: &mut FxHashSet<u64>) -> Result {
        let sites = LazyCell::new(|| Sites::find(compute));
        for access in accesses(compute) {
            for Coordinate { position, size, .. } in access.doubtful(self.graph, compute) {
                for site in access.sites(compute, &sites) {
                    let domain = site.domain(compute);
                    let is_decidable = site.is_exact && !uses_data(site.guards.iter().chain([position]));
                    if !is_decidable || !seen.insert(FxBuildHasher.hash_one((&domain, position, size))) {
                        continue;
                    }
                    for claim in [position.clone(), size - 1 - position] {
                        if !self.prover.proves_quickly(&domain, &claim)
                            && let Some(example) = self.prover.counterexample(&domain, &claim)
                        {
                            return Err(self.stray(access, &example));
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
