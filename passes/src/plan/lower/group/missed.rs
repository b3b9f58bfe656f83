//! Says why each large tensor goes through memory from one compute to the next, and is not held by a group.

use std::ops::Range;

use olc_ir::graph::Value;

use super::chain::Chains;
use super::{Grouper, Groups, end_of};
use crate::rewrite::Obstacle;

#[derive(Clone, Copy, Debug)]
pub struct MissedGroup {
    pub tensor: Value,
    pub obstacle: Obstacle,
}

impl Grouper<'_> {
    /// One for each tensor that is too large for the second-level cache, and whose first reader is in another kernel.
    pub fn missed(&self, groups: &Groups) -> Vec<MissedGroup> {
        let nodes = self.chainer.nodes;
        let mut seen = rustc_hash::FxHashSet::default();
        let mut missed = Vec::new();
        let mut first = 0;
        while first < nodes.len() {
            let end = end_of(groups, first);
            for reader in (first..end).filter(|&reader| nodes[reader].compute().is_some()) {
                for tensor in nodes[reader].inputs() {
                    let maker = self.chainer.uses.producer(tensor).filter(|&maker| maker < first);
                    if let Some(maker) =
                        maker.filter(|_| seen.insert(tensor) && self.pricer.is_evicted(tensor))
                    {
                        let obstacle = match self.obstacle(maker, reader) {
                            Obstacle::NoGain if self.is_directed(maker..reader + 1) => Obstacle::Directed,
                            obstacle => obstacle,
                        };
                        missed.push(MissedGroup { tensor, obstacle });
                    }
                }
            }
            first = end;
        }
        missed
    }

    fn is_directed(&self, nodes: Range<usize>) -> bool {
        self.chainer.nodes[nodes].iter().any(|node| self.directed.of_node(node).is_some())
    }

    fn obstacle(&self, maker: usize, reader: usize) -> Obstacle {
        let found = match self.chainer.ending_at(reader) {
            Ok(found) => found,
            Err(obstacle) => return obstacle,
        };
        let holding = |found: &Chains<'_>| found.first <= maker;
        if !found.iter().any(holding) {
            return found.first().map_or(Obstacle::Unbounded, |found| found.obstacle);
        }
        let shortest =
            found.iter().filter_map(|found| found.chains.iter().find(|chain| chain.nodes().start <= maker));
        let mut private = shortest.map(|chain| {
            chain.links().iter().filter(|link| link.position <= maker).all(|link| !link.escapes)
        });
        if private.any(|is_private| is_private) { Obstacle::NoGain } else { Obstacle::ReadElsewhere }
    }
}
