//! Schedules: how the loops of one compute are tiled, ordered, vectorised and shared between threads.
//!
//! No schedule depends on the number of threads, and none lets two tasks share a sum.

mod canonical;
mod choose;
mod contraction;
mod lanes;
mod search;
pub mod spread;
mod text;
mod tiles;

pub use canonical::Canonical;
pub use contraction::Contraction;
pub use lanes::{is_packable, narrow_ranges};
use olc_ir::graph::{AxisSet, Compute, Graph};
use olc_ir::{Axis, Machine};
pub use tiles::{Run, Tiling};

/// The axis that vectors run along, in the index space or last in a fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Vectors {
    pub axis: Axis,
    pub lanes: u8,
    /// How many vectors side by side make a register tile.
    pub count: u8,
}

/// A second axis of the register tile, whose positions are worked out together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Jam {
    pub axis: Axis,
    pub count: u8,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schedule {
    pub vector: Option<Vectors>,
    pub jam: Option<Jam>,
    /// How many steps of a fold's innermost axis make one iteration.
    pub unroll: u8,
    /// Axes that are cut into blocks of at most so many register tiles, outermost first. Each block is a task.
    pub blocks: Vec<(Axis, u32)>,
    /// The loops within a block, outermost first.
    pub order: Vec<Axis>,
    pub parallel: bool,
    /// Whether a contraction fetches its panels before it reads them.
    pub prefetch: bool,
}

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

/// A compute with flat addresses that needs a schedule.
pub struct Problem<'a> {
    pub graph: &'a Graph,
    pub compute: &'a Compute,
    /// The axes of an update whose points depend on each other, and so keep their order.
    pub sequential: AxisSet,
    pub machine: &'a Machine,
    pub setting: Setting,
}

/// Whether work of so many cycles outweighs waking other threads.
pub fn worth_sharing(cycles: f64) -> bool {
    cycles > 6000.0
}
