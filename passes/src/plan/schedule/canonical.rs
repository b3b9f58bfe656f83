//! A scheduling problem taken out of its model, so that equal problems have one name in every model.

use olc_ir::plan::{Body, Buffers, Kind, Schedule};
use olc_ir::scalar::AxisSet;
use olc_ir::{Axis, Machine};

use super::demands::Demands;
use super::search::Neighbour;
use super::{Problem, Setting};
use crate::key;
use crate::renumber::Renumbering;

/// A [`Problem`] that owns its parts, with buffers and symbols numbered as they come.
#[derive(Debug)]
pub struct Canonical {
    buffers: Buffers,
    body: Body,
    sequential: AxisSet,
    queries: AxisSet,
    machine: Machine,
    setting: Setting,
    pub(super) demands: Demands,
}

impl Canonical {
    pub(super) fn of(problem: &Problem, demands: Demands) -> Self {
        let mut new = Renumbering::default();
        Self {
            body: new.dag(problem.body),
            buffers: new.places.iter().map(|&buffer| problem.buffers[buffer].clone()).collect(),
            sequential: problem.sequential,
            queries: problem.queries,
            machine: problem.machine.clone(),
            setting: problem.setting,
            demands,
        }
    }

    pub fn problem(&self) -> Problem<'_> {
        let Self { buffers, body, sequential, queries, machine, setting, .. } = self;
        Problem { buffers, body, sequential: *sequential, queries: *queries, machine, setting: *setting }
    }

    /// The cost model's schedule.
    pub fn choose(&self) -> Schedule {
        self.demands.choose(&self.problem())
    }

    /// See [`Problem::naive`].
    pub fn naive(&self) -> Schedule {
        let problem = self.problem();
        self.demands.fit(&problem, &problem.naive()).unwrap_or_else(|| self.choose())
    }

    /// Reads a schedule. An error is words that follow "the schedule".
    pub fn parse(&self, text: &str) -> Result<Schedule, String> {
        let problem = self.problem();
        let schedule = problem.parse(text)?;
        match self.demands.fit(&problem, &schedule) {
            Some(fitted) if fitted == schedule => Ok(schedule),
            _ => Err(format!("must keep what the model's own schedule fixes{}", self.demands)),
        }
    }

    /// The moves from a schedule that keep what is demanded.
    pub fn neighbours(&self, from: &Schedule, threads: usize) -> Vec<Neighbour> {
        let problem = self.problem();
        let fit = |near: Neighbour| {
            let schedule = self.demands.fit(&problem, &near.schedule)?;
            (schedule != *from && problem.check(&schedule).is_ok()).then_some(Neighbour { schedule, ..near })
        };
        problem.neighbours(from, threads).into_iter().filter_map(fit).collect()
    }

    /// One line that names the axes which a schedule refers to.
    pub fn summary(&self) -> String {
        let body = &self.body;
        let size = |&axis: &Axis| format!(" {axis}={}", body.extents[axis]);
        let folded: String = body.folds().flat_map(|(_, fold)| &fold.axes).map(size).collect();
        format!(
            "{} {}{}{}{folded}{}",
            self.buffers[body.stores[0].target].dtype,
            Kind::of(body).name(),
            body.axes.iter().map(size).collect::<String>(),
            if folded.is_empty() { "" } else { " over" },
            if self.setting == Setting::Alone { "" } else { ", inside a tile" },
        )
    }

    /// Names all that the best schedule depends on, but for the machine.
    pub fn key(&self) -> String {
        let setting = match self.setting {
            Setting::Alone => "kernel",
            Setting::Stage => "stage",
            Setting::ScalarStage => "scalar stage",
        };
        let sequential: String = self.sequential.iter().map(|axis| format!(", sequential {axis}")).collect();
        let places = self
            .buffers
            .values()
            .map(|info| key::Described { dtype: info.dtype, is_constant: info.is_constant() });
        key::of(&format!("{setting}{sequential}{}", self.demands), &self.body, places)
    }
}
