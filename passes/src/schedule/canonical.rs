//! A scheduling problem taken out of its model, so that equal problems have one name in every model.

use std::fmt;

use olc_ir::Machine;
use olc_ir::graph::{AxisSet, Compute, Graph};

use super::{Problem, Setting};
use crate::renumber::Renumbering;

/// A [`Problem`] that owns its parts, with buffers and symbols numbered as they come.
#[derive(Debug)]
pub struct Canonical {
    graph: Graph,
    compute: Compute,
    sequential: AxisSet,
    machine: Machine,
    setting: Setting,
}

impl Canonical {
    pub fn of(problem: &Problem) -> Self {
        let mut new = Renumbering::default();
        let compute = new.compute(problem.compute);
        let graph = Graph {
            values: new.buffers.iter().map(|&buffer| problem.graph.values[buffer].clone()).collect(),
            symbols: (0..new.symbols.len()).map(|id| format!("n{id}")).collect(),
            ..Graph::default()
        };
        let (sequential, machine, setting) = (problem.sequential, problem.machine.clone(), problem.setting);
        Self { graph, compute, sequential, machine, setting }
    }

    pub fn problem(&self) -> Problem<'_> {
        let Self { graph, compute, machine, .. } = self;
        Problem { graph, compute, machine, sequential: self.sequential, setting: self.setting }
    }

    /// One line that names the axes which a schedule refers to.
    pub fn summary(&self) -> String {
        let compute = &self.compute;
        let sizes = |axes: &mut dyn Iterator<Item = &olc_ir::Axis>| {
            axes.map(|&axis| format!(" {axis}={}", compute.extents[axis])).collect::<String>()
        };
        let folded = sizes(&mut compute.folds().flat_map(|(_, fold)| &fold.axes));
        format!(
            "{} {}{}{}{folded}{}",
            self.graph.values[compute.stores[0].target].dtype,
            crate::plan::kind(compute),
            sizes(&mut compute.axes.iter()),
            if folded.is_empty() { "" } else { " over" },
            if self.setting == Setting::Alone { "" } else { ", inside a tile" },
        )
    }
}

/// All that the best schedule depends on, but for the machine. Keys are hashes of this text, so a
/// change to it makes users' tuning files stale.
impl fmt::Display for Canonical {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.setting {
            Setting::Alone => "kernel",
            Setting::Stage => "stage",
            Setting::ScalarStage => "scalar stage",
        })?;
        self.sequential.iter().try_for_each(|axis| write!(f, ", sequential {axis}"))?;
        for (value, info) in &self.graph.values {
            write!(f, ", {value}: {}{}", if info.constant.is_some() { "constant " } else { "" }, info.dtype)?;
        }
        write!(f, "\n{}", self.graph.describe_compute(&self.compute, ""))
    }
}
