//! Schedules: how the loops of one compute are tiled, ordered, vectorised and shared between threads.
//!
//! No schedule depends on the number of threads, and none lets two tasks share a sum.

mod choose;
mod contraction;
mod lanes;
mod text;
mod tiles;

use std::hash::{Hash, Hasher};

pub use contraction::Contraction;
pub use lanes::is_packable;
use olc_ir::graph::{AxisSet, Compute, Graph, ScalarOp, Value};
use olc_ir::{Atom, Axis, Machine, Sym};
pub use tiles::{Run, Tiling};

/// The axis that vectors run along, in the index space or last in a fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vectors {
    pub axis: Axis,
    pub lanes: u8,
    /// How many vectors side by side make a register tile.
    pub count: u8,
}

/// A second axis of the register tile, whose positions are worked out together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Jam {
    pub axis: Axis,
    pub count: u8,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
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
    /// Whether a contraction fetches its next panel while it works on this one.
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

impl Problem<'_> {
    /// A hash of all that the best schedule depends on, with buffers and symbols numbered as they come.
    pub fn key(&self) -> String {
        let (mut buffers, mut symbols): (Vec<Value>, Vec<Sym>) = Default::default();
        fn number<T: PartialEq>(seen: &mut Vec<T>, item: T) -> u32 {
            seen.iter().position(|other| *other == item).unwrap_or_else(|| {
                seen.push(item);
                seen.len() - 1
            }) as u32
        }
        let mut compute = self.compute.clone();
        let stored =
            compute.stores.iter_mut().flat_map(|store| store.index.iter_mut().chain(&mut store.guards));
        for expr in compute
            .extents
            .values_mut()
            .chain(compute.scalars.values_mut().flat_map(|(op, _)| op.exprs_mut()))
            .chain(stored)
        {
            *expr = expr.substitute(&mut |atom| match *atom {
                Atom::Sym(sym) => Some(Sym { id: number(&mut symbols, sym), ..sym }.into()),
                _ => None,
            });
        }
        let read = compute
            .scalars
            .values_mut()
            .filter_map(|(op, _)| if let ScalarOp::Read(value, _) = op { Some(value) } else { None });
        for value in
            read.chain(compute.stores.iter_mut().map(|store| &mut store.target)).chain(&mut compute.seed)
        {
            *value = Value::from_u32(number(&mut buffers, *value));
        }
        for (op, _) in compute.scalars.values_mut() {
            if let ScalarOp::Checked { failure, .. } = op {
                *failure = olc_ir::graph::Failure::from_u32(0);
            }
        }
        let constant: Vec<bool> = buffers.iter().map(|&buffer| self.graph.is_constant(buffer)).collect();
        let mut hasher = rustc_hash::FxHasher::default();
        (compute, constant, self.setting, self.machine).hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    }
}
