//! Lets tuning override the cost model's schedules, and keeps each problem for a search to work on.

use std::sync::Arc;

use olc_ir::plan::Schedule;
use rustc_hash::FxHashMap;

use super::demands::Demands;
use super::{Canonical, Problem};
use crate::plan::block_starts::BlockStarts;
use crate::{Error, Options};

#[derive(Default)]
pub struct Knobs {
    /// The problems that have been scheduled, by their keys.
    problems: FxHashMap<String, Arc<Canonical>>,
    /// Those of the graph that is being planned.
    pub(super) block_starts: BlockStarts,
}

impl Knobs {
    /// Schedules a nest, as `options` say or by the cost model, and gives its key.
    pub fn schedule(
        &mut self,
        problem: &Problem,
        demands: Demands,
        options: &Options,
    ) -> Result<(String, Schedule), Error> {
        let problem = &Problem { body: &self.block_starts.first_block(problem.body), ..*problem };
        let canonical = Canonical::of(problem, demands);
        let key = canonical.key();
        let schedule = match options.schedules.get(&key) {
            Some(text) => canonical
                .parse(text)
                .map_err(|why| Error::illegal_schedule(&key, &canonical.summary(), &why))?,
            None => canonical.demands.choose(problem),
        };
        self.problems.entry(key.clone()).or_insert_with(|| canonical.into());
        Ok((key, schedule))
    }

    /// The problem of a nest that has been scheduled.
    pub fn problem(&self, key: &str) -> Arc<Canonical> {
        self.problems[key].clone()
    }
}
