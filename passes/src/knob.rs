//! The choices that tuning can override: each loop nest's schedule, each group, and each layer's algorithm.

use std::sync::Arc;

use olc_ir::graph::{Compute, Graph, Source};
use olc_ir::plan::Nest;

use crate::plan::lower::{GroupChoice, GroupSchedule};
use crate::plan::schedule::{Canonical, Knobs};
use crate::renumber::Renumbering;
use crate::{Error, Options, estimate, key};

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
    Groups { description: String, default: String, others: Vec<String>, is_closed: bool },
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

impl Knobs {
    pub fn of(&self, nest: &Nest) -> Knob {
        Knob {
            key: nest.key.clone(),
            value: nest.schedule.to_string(),
            space: Space::Schedules(self.problem(&nest.key)),
        }
    }
}

impl Knob {
    /// Picks one of `names` for the layer that `compute` is and `layer` describes.
    pub(crate) fn algorithm(
        graph: &Graph,
        compute: &Compute,
        layer: String,
        names: Vec<String>,
        default: usize,
        options: &Options,
    ) -> Result<(Self, usize), Error> {
        let mut new = Renumbering::default();
        let compute = new.dag(compute);
        let describe = |&tensor| key::Described {
            dtype: graph.values[tensor].dtype,
            is_constant: graph.is_constant(tensor),
        };
        let key = key::of("algorithm of kernel", &compute, new.places.iter().map(describe));
        let chosen = options.schedules.get(&key).map_or(Ok(default), |text| {
            let named = |name: &String| name.split_whitespace().eq(text.split_whitespace());
            let unknown =
                || Error::illegal_schedule(&key, &layer, &format!("must be one of: {}", names.join(", ")));
            names.iter().position(named).ok_or_else(unknown)
        })?;
        let value = names[chosen].clone();
        Ok((Self { key, value, space: Space::Algorithms { layer, names, default } }, chosen))
    }

    pub(crate) fn group(choice: GroupChoice) -> (Self, Vec<Source>) {
        let GroupChoice { key, description, chosen, default, others, is_closed, sources } = choice;
        let others = others.iter().map(ToString::to_string).collect();
        let space = Space::Groups { description, default: default.to_string(), others, is_closed };
        (Self { key, value: chosen.to_string(), space }, sources)
    }

    pub fn is_group(&self) -> bool {
        matches!(self.space, Space::Groups { .. })
    }

    /// One line, for people.
    pub fn describe(&self) -> String {
        match &self.space {
            Space::Schedules(canonical) => canonical.summary(),
            Space::Algorithms { layer, .. } => layer.clone(),
            Space::Groups { description, .. } => description.clone(),
        }
    }

    /// The cost model's value.
    pub fn default_value(&self) -> String {
        match &self.space {
            Space::Schedules(canonical) => canonical.choose().to_string(),
            Space::Algorithms { names, default, .. } => names[*default].clone(),
            Space::Groups { default, .. } => default.clone(),
        }
    }

    /// A schedule that is meant to be slow. Any other choice stays the cost model's.
    pub fn naive_value(&self) -> String {
        match &self.space {
            Space::Schedules(canonical) => canonical.naive().to_string(),
            Space::Algorithms { .. } | Space::Groups { .. } => self.default_value(),
        }
    }

    /// About how many operations the choice bears on, with those that `value` leaves waiting counted many times.
    pub fn work(&self, value: &str) -> f64 {
        const STARVED: f64 = 25.0;
        match &self.space {
            Space::Schedules(canonical) => {
                let problem = canonical.problem();
                let starved = problem.parse(value).is_ok_and(|schedule| problem.starves(&schedule));
                estimate::work(problem.body) * if starved { STARVED } else { 1.0 }
            }
            Space::Algorithms { .. } | Space::Groups { .. } => 1.0,
        }
    }

    /// The legal values one step from `value`, for a model that runs on so many threads.
    pub fn moves(&self, value: &str, threads: usize) -> Vec<Move> {
        match &self.space {
            Space::Schedules(canonical) => {
                let near = canonical.parse(value).map(|from| canonical.neighbours(&from, threads));
                let near = near.into_iter().flatten();
                near.map(|near| Move {
                    value: near.schedule.to_string(),
                    kind: near.kind,
                    weight: near.weight,
                })
                .collect()
            }
            Space::Groups { others, is_closed, .. } => {
                let near = GroupSchedule::parse(value)
                    .into_iter()
                    .filter(|_| !is_closed)
                    .flat_map(GroupSchedule::neighbours);
                let near = near.map(|(kind, schedule)| (kind, schedule.to_string()));
                let others =
                    others.iter().filter(|other| *other != value).map(|other| ("group", other.clone()));
                near.chain(others).map(|(kind, value)| Move { value, kind, weight: 1.0 }).collect()
            }
            Space::Algorithms { names, .. } => {
                let others = names.iter().filter(|name| *name != value);
                others.map(|name| Move { value: name.clone(), kind: "algorithm", weight: 1.0 }).collect()
            }
        }
    }
}
