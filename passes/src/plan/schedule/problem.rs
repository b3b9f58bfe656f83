//! All that the choice of a schedule depends on.

use olc_ir::plan::{Body, Buffers, Vectors};
use olc_ir::scalar::{AxisSet, Scalar};
use olc_ir::{Axis, Machine};

use crate::plan::vectors::byte_tables;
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

    /// The size of the lanes of `vector`, unless the body or the machine cannot have such vectors.
    pub(super) fn lane_bytes_of(&self, Vectors { axis, lanes, .. }: Vectors) -> Option<usize> {
        let widest = usize::from(self.machine.vector_bits);
        let bits = |bytes: usize| bytes * 8 * usize::from(lanes);
        let is_half = |bytes: usize| self.setting == Setting::Alone && bits(bytes) == 256 && widest > 256;
        let plain = self.lane_bytes(axis).filter(|&bytes| bits(bytes) == widest || is_half(bytes));
        plain.or_else(|| self.narrow_lane_bytes(axis).find(|&bytes| bits(bytes) == widest))
    }

    /// The sizes of the narrow lanes that vectors along `axis` can have, widest first.
    pub(super) fn narrow_lane_bytes(&self, axis: Axis) -> impl Iterator<Item = usize> + use<> {
        let body = self.body;
        let lacks_entries = |(read, ..): (Scalar, _, _)| {
            lanes::byte_look_up(body, read).is_some() && byte_tables::key(self.buffers, body, read).is_none()
        };
        let least = lanes::narrowest(body, axis)
            .filter(|_| self.lane_bytes(axis).is_some() && !body.reads().any(lacks_entries));
        least.into_iter().flat_map(|least| (least..=lanes::HALF).rev())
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
