//! All that the choice of a schedule depends on.

use olc_ir::plan::{Body, Buffers};
use olc_ir::scalar::AxisSet;
use olc_ir::{Axis, Machine};

use crate::{estimate, lanes};

/// Where a nest runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Setting {
    /// As a kernel of its own, whose operands can be packed beforehand.
    Alone,
    /// As one stage of a tile, on one thread.
    Stage,
    /// As a stage of a kernel that cannot hold vectors.
    ScalarStage,
}

/// A body that needs a schedule.
pub struct Problem<'a> {
    pub buffers: &'a Buffers,
    pub body: &'a Body,
    /// See [`Nest`](olc_ir::plan::Nest).
    pub sequential: AxisSet,
    pub queries: AxisSet,
    pub machine: &'a Machine,
    pub setting: Setting,
}

impl Problem<'_> {
    /// The size of a lane if vectors run along `axis`, unless they cannot.
    pub(super) fn lane_bytes(&self, axis: Axis) -> Option<usize> {
        if self.sequential.contains(axis) || self.setting == Setting::ScalarStage {
            return None;
        }
        lanes::along(self.body, axis).map(|lanes| lanes.bytes)
    }

    /// Whether work of so many cycles is to be cut into tasks.
    pub(super) fn is_worth_sharing(&self, cycles: f64) -> bool {
        self.setting == Setting::Alone && self.machine.costs.worth_sharing(cycles)
    }

    /// About how many points some axes span. Each is sized alone, so that one which is guessed to be empty hides no other.
    pub(super) fn size(&self, axes: impl IntoIterator<Item = Axis>) -> f64 {
        axes.into_iter().map(|axis| estimate::size(&self.body.extents[axis])).product()
    }
}
