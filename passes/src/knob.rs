//! The choices that tuning can override: each loop nest's schedule, and each layer's algorithm.

use std::hash::Hasher;
use std::sync::Arc;

use crate::schedule::{Canonical, Problem};
use crate::{Error, Options, estimate};

/// One choice, as it was made for one program. Its values are text.
#[derive(Clone, Debug)]
pub struct Knob {
    /// Names what is computed, in any model, for any processor and on any host.
    pub key: String,
    pub value: String,
    space: Space,
}

#[derive(Clone, Debug)]
enum Space {
    Schedules(Arc<Canonical>),
    Algorithms { layer: String, names: Vec<String>, default: usize },
}

/// A value one step from another.
#[derive(Clone, Debug)]
pub struct Move {
    pub value: String,
    /// What it changes, so that a search can learn which changes pay.
    pub kind: &'static str,
    /// How often it deserves a try, beside the other moves.
    pub weight: f64,
}

/// The 64-bit FNV-1a hash of a canonical text.
fn key(text: &str) -> String {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(text.as_bytes());
    format!("{:016x}", hasher.finish())
}

impl Knob {
    /// Schedules a nest: as `options` say, or by the cost model.
    pub(crate) fn schedule(
        problem: &Problem,
        options: &Options,
    ) -> Result<(Self, crate::schedule::Schedule), Error> {
        let canonical = Canonical::of(problem);
        let key = key(&canonical.to_string());
        let schedule = match options.schedules.get(&key) {
            Some(text) => problem.parse(text).map_err(|why| illegal(&key, &canonical.summary(), &why))?,
            None => problem.choose(),
        };
        Ok((Self { key, value: schedule.to_string(), space: Space::Schedules(canonical.into()) }, schedule))
    }

    /// Picks one of `names` for the layer that `problem` computes and `layer` describes.
    pub(crate) fn algorithm(
        problem: &Problem,
        layer: String,
        names: Vec<String>,
        default: usize,
        options: &Options,
    ) -> Result<(Self, usize), Error> {
        let key = key(&format!("algorithm of {}", Canonical::of(problem)));
        let chosen = options.schedules.get(&key).map_or(Ok(default), |text| {
            let named = |name: &String| name.split_whitespace().eq(text.split_whitespace());
            let unknown = || illegal(&key, &layer, &format!("must be one of: {}", names.join(", ")));
            names.iter().position(named).ok_or_else(unknown)
        })?;
        let value = names[chosen].clone();
        Ok((Self { key, value, space: Space::Algorithms { layer, names, default } }, chosen))
    }

    /// One line, for people.
    pub fn describe(&self) -> String {
        match &self.space {
            Space::Schedules(canonical) => canonical.summary(),
            Space::Algorithms { layer, .. } => layer.clone(),
        }
    }

    /// The cost model's value.
    pub fn default_value(&self) -> String {
        match &self.space {
            Space::Schedules(canonical) => canonical.problem().choose().to_string(),
            Space::Algorithms { names, default, .. } => names[*default].clone(),
        }
    }

    /// A schedule that is meant to be slow. An algorithm stays the cost model's.
    pub fn naive_value(&self) -> String {
        match &self.space {
            Space::Schedules(canonical) => canonical.problem().naive().to_string(),
            Space::Algorithms { .. } => self.default_value(),
        }
    }

    /// About how many operations the choice bears on, with those that `value` leaves waiting counted many times.
    pub fn work(&self, value: &str) -> f64 {
        const STARVED: f64 = 25.0;
        match &self.space {
            Space::Schedules(canonical) => {
                let problem = canonical.problem();
                let starved = problem.parse(value).is_ok_and(|schedule| problem.starves(&schedule));
                estimate::work(problem.compute) * if starved { STARVED } else { 1.0 }
            }
            Space::Algorithms { .. } => 1.0,
        }
    }

    /// The legal values one step from `value`, for a model that runs on so many threads.
    pub fn moves(&self, value: &str, threads: usize) -> Vec<Move> {
        match &self.space {
            Space::Schedules(canonical) => {
                let problem = canonical.problem();
                let near = problem.parse(value).map(|from| problem.neighbours(&from, threads));
                let near = near.into_iter().flatten();
                near.map(|(kind, weight, to)| Move { value: to.to_string(), kind, weight }).collect()
            }
            Space::Algorithms { names, .. } => {
                let others = names.iter().filter(|name| *name != value);
                others.map(|name| Move { value: name.clone(), kind: "algorithm", weight: 1.0 }).collect()
            }
        }
    }
}

fn illegal(key: &str, description: &str, why: &str) -> Error {
    Error(format!("the schedule for kernel {key} ({description}) {why}"))
}

#[test]
fn the_hash_is_fnv_1a() {
    assert_eq!(key("foobar"), "85944171f73967e8");
}
