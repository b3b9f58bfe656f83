//! What the allocator decides.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::registers::{PReg, PRegSet, VReg};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Reg(PReg),
    Slot(Slot),
}

impl Place {
    pub fn register(self) -> Option<PReg> {
        match self {
            Self::Reg(register) => Some(register),
            Self::Slot(_) => None,
        }
    }
}

/// Memory in the frame for one register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Of(VReg),
    /// Holds one value of a cycle of moves.
    Cycle,
    /// Holds a register while that carries a value from one slot to another.
    Borrowed,
}

pub type Places = SmallVec<[Place; 5]>;

/// One thing to emit.
pub enum Step<'a, I> {
    /// With the place of each register that it [mentions](super::Instruction::mentions).
    Inst(&'a I, Places),
    /// At least one end is a register. It may stand between a comparison and the reader of its flags.
    Move { from: Place, to: Place },
}

pub struct Allocated<'a, I> {
    /// The steps of each block, up to its exit.
    pub blocks: Vec<Vec<Step<'a, I>>>,
    pub spills: SpillArea,
    /// The registers that it has chosen.
    pub used: PRegSet,
}

pub struct SpillArea {
    /// Of each slot that is written.
    pub offsets: FxHashMap<Slot, usize>,
    pub bytes: usize,
}
