//! Joins neighbouring computes that share outer axes into one kernel, which runs them tile by tile.
//!
//! What they pass each other then lives in a small scratch buffer. Around a reduction this gives softmax and layer
//! normalisation a few rows at a time, in the first-level cache. Across convolutions it gives bands or rectangles of
//! an image in the second. The rows between two tiles are worked out twice, unless the tiles slide.

mod asked;
mod bounds;
mod chain;
mod footprint;
mod gain;
mod missed;
mod narrow;
mod schedule;
mod sites;
mod tile;
mod tiling;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;

use olc_ir::graph::Node;

pub use self::chain::Chain;
use self::chain::Chainer;
use self::gain::{Best, LinkCost, Pricer};
pub use self::missed::MissedGroup;
pub use self::schedule::GroupSchedule;
pub use self::sites::GroupChoice;
pub use self::tile::{Tiled, Tiler};
pub use self::tiling::Tiling;
use crate::directed::Directed;
use crate::plan::layout::LaidOut;
use crate::rewrite::{Uses, merge_sources};
use crate::typical::Typical;
use crate::{Error, Options};

/// Chooses the groups of one region.
pub struct Grouper<'a> {
    chainer: Chainer<'a>,
    pricer: Pricer<'a>,
    directed: &'a Directed<'a>,
    options: &'a Options,
    /// That of each node which has been a link.
    costs: Vec<OnceCell<LinkCost>>,
}

/// A chain, and how it is to be tiled.
pub struct Candidate<'a> {
    pub chain: Chain<'a>,
    pub tiling: Tiling,
    /// In cycles.
    gain: f64,
}

/// For each node, the group to start with it, if any.
type Groups<'a> = Vec<Option<Candidate<'a>>>;

fn schedule_of(group: Option<&Candidate>) -> GroupSchedule {
    group.map_or(GroupSchedule::Alone, |group| GroupSchedule::Group {
        members: group.chain.links().len(),
        shared: group.chain.levels(),
        shape: group.tiling.shape,
    })
}

/// The end of the nodes that start at `first`, and that one kernel takes.
fn end_of(groups: &Groups, first: usize) -> usize {
    groups[first].as_ref().map_or(first + 1, |group| group.chain.nodes().end)
}

impl<'a> Grouper<'a> {
    pub fn new(
        laid_out: &'a LaidOut,
        typical: &'a Typical,
        directed: &'a Directed<'a>,
        options: &'a Options,
        nodes: &'a [Node],
        uses: &'a Uses,
    ) -> Self {
        Self {
            chainer: Chainer { laid_out, nodes, uses },
            pricer: Pricer { laid_out, typical, machine: &options.machine },
            directed,
            options,
            costs: nodes.iter().map(|_| OnceCell::new()).collect(),
        }
    }

    /// Where the options ask for them or give some, it adds to `choices`.
    pub fn choose(&self, choices: &mut Vec<GroupChoice>) -> Result<Groups<'a>, Error> {
        let asked = self.asked(choices)?;
        let taken: Vec<Range<usize>> = asked.iter().map(|group| group.chain.nodes()).collect();
        let mut chosen = self.choose_beside(&taken, choices)?;
        taken.iter().zip(asked).for_each(|(nodes, group)| chosen[nodes.start] = Some(group));
        Ok(chosen)
    }

    /// The groups that hold none of the nodes that are `taken`.
    fn choose_beside(
        &self,
        taken: &[Range<usize>],
        choices: &mut Vec<GroupChoice>,
    ) -> Result<Groups<'a>, Error> {
        let defaults = self.best(taken, &BTreeMap::new());
        if !self.options.lists_groups && self.options.schedules.is_empty() {
            return Ok(defaults);
        }
        let mut sites = BTreeMap::new();
        let mut given = BTreeMap::new();
        for (first, mut chains) in self.chains(taken) {
            chains.retain(|chain| (0..chain.levels()).all(|level| chain.unit(level).is_some()));
            chains.retain(|chain| {
                (0..chain.levels().saturating_sub(2)).all(|level| chain.unit(level) == Some(1))
            });
            if chains.is_empty() {
                continue;
            }
            let key = sites::key(&self.chainer.laid_out.graph, &chains);
            let description = sites::describe(&chains);
            if let Some(text) = self.options.schedules.get(&key) {
                let group = sites::given(text, &chains)
                    .map_err(|why| Error::illegal_schedule(&key, &description, &why))?;
                given.insert(first, group.map(|(chain, tiling)| Candidate { chain, tiling, gain: 0.0 }));
            }
            sites.insert(first, (key, description, chains));
        }
        let mut chosen = self.best(taken, &given);
        let is_given: Vec<bool> = (0..chosen.len()).map(|first| given.contains_key(&first)).collect();
        given.into_iter().for_each(|(first, group)| chosen[first] = group);
        let mut first = 0;
        let mut searched = 0;
        while first < chosen.len() {
            if let Some((key, description, chains)) = sites.remove(&first) {
                let mut choice = GroupChoice {
                    key,
                    description,
                    chosen: schedule_of(chosen[first].as_ref()),
                    default: schedule_of(if is_given[first] { &defaults } else { &chosen }[first].as_ref()),
                    others: Vec::new(),
                    is_closed: false,
                    sources: Vec::new(),
                };
                if first >= searched && self.options.lists_groups {
                    searched = self.offer(&mut choice, chains, &chosen, first);
                }
                choices.push(choice);
            }
            first = end_of(&chosen, first);
        }
        Ok(chosen)
    }

    /// Fills in what a search may try at `first`, and returns the end of the nodes that this bears on.
    fn offer(
        &self,
        choice: &mut GroupChoice,
        chains: Vec<Chain<'a>>,
        chosen: &Groups,
        first: usize,
    ) -> usize {
        let own = end_of(chosen, first);
        let free = (own..chosen.len()).find(|&next| chosen[next].is_some()).unwrap_or(chosen.len());
        let may_gain = |chain: &Chain| self.pricer.may_gain(chain, &self.costs(chain));
        let within = chains.into_iter().filter(|chain| chain.nodes().end <= free && may_gain(chain));
        let others: Vec<Candidate> = within.filter_map(|chain| self.tiled(chain)).collect();
        let end = others.iter().map(|other| other.chain.nodes().end).fold(own, usize::max);
        if end > first + 1 {
            choice.others = others.iter().map(Some).chain([None]).map(schedule_of).collect();
            self.chainer.nodes[first..end]
                .iter()
                .for_each(|node| merge_sources(&mut choice.sources, &node.sources));
        }
        end
    }

    /// The chains that start at each node, from the last node to the first. Those of one node come shortest first.
    fn chains(&self, taken: &[Range<usize>]) -> impl Iterator<Item = (usize, Vec<Chain<'a>>)> {
        let mut waiting = BTreeMap::<usize, Vec<Chain>>::new();
        (0..self.chainer.nodes.len()).rev().map(move |position| {
            let ending = self.chainer.ending_at(position).into_iter().flatten();
            for chain in ending.flat_map(|found| found.chains).filter(|chain| self.is_free(chain, taken)) {
                waiting.entry(chain.nodes().start).or_default().push(chain);
            }
            let mut own = waiting.remove(&position).unwrap_or_default();
            own.sort_by_key(|chain| (chain.links().len(), chain.levels()));
            (position, own)
        })
    }

    /// For each node, the group with the greatest gain over it and all later nodes. None holds a node that is `given`.
    ///
    /// The longest group is not always the best: it may end at a large tensor that the next could have held.
    fn best(&self, taken: &[Range<usize>], given: &BTreeMap<usize, Option<Candidate>>) -> Groups<'a> {
        let mut gains = vec![0.0; self.chainer.nodes.len() + 1];
        let mut chosen = Vec::new();
        for (first, chains) in self.chains(taken) {
            let free = chains.into_iter().filter(|chain| given.range(chain.nodes()).next().is_none());
            // In whole cycles, so that sums tie exactly. The last of equals is the longest.
            let total = |group: &Candidate| group.gain.round() + gains[group.chain.nodes().end];
            let best =
                free.filter_map(|chain| self.gainful(chain)).max_by(|a, b| total(a).total_cmp(&total(b)));
            let best = best.filter(|group| total(group) >= gains[first + 1]);
            gains[first] = best.as_ref().map_or(gains[first + 1], total);
            chosen.push(best);
        }
        chosen.reverse();
        chosen
    }

    fn costs(&self, chain: &Chain) -> Vec<&LinkCost> {
        chain
            .links()
            .iter()
            .map(|link| self.costs[link.position].get_or_init(|| self.pricer.link(link)))
            .collect()
    }

    /// The chain with its best tiles, if it has any.
    fn tiled(&self, chain: Chain<'a>) -> Option<Candidate<'a>> {
        let rows = self.pricer.reduces_rows(&chain).then(|| self.pricer.best_rows(&chain)).flatten();
        let Best { tiling, gain } = rows.or_else(|| self.pricer.best_tiles(&chain, &self.costs(&chain)))?;
        Some(Candidate { chain, tiling, gain })
    }

    fn gainful(&self, chain: Chain<'a>) -> Option<Candidate<'a>> {
        let rows = self.pricer.reduces_rows(&chain).then(|| self.pricer.best_rows(&chain)).flatten();
        let tiles = || {
            let is_large = self.pricer.saved(&chain) > 0.0;
            let costs =
                is_large.then(|| self.costs(&chain)).filter(|costs| self.pricer.may_gain(&chain, costs))?;
            self.pricer.best_tiles(&chain, &costs).filter(|best| best.gain > 0.0)
        };
        let Best { tiling, gain } = rows.or_else(tiles)?;
        Some(Candidate { chain, tiling, gain })
    }
}
