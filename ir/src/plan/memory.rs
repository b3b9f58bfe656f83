//! Where a plan's buffers lie.

use std::collections::BTreeMap;

use super::Buffer;
use crate::{Expr, Machine, Sym};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Home {
    Input(usize),
    Output(usize),
    /// An offset in the weights.
    Weights(usize),
    Slot(usize),
}

/// A part of the workspace that holds one buffer after another.
#[derive(Clone, Debug, Default)]
pub struct Slot {
    /// The bytes that those buffers need, of which it has the greatest.
    pub sizes: Vec<Expr>,
    /// Whether data decides a size. It is then taken from an arena behind the others, when it is needed.
    pub grows: bool,
    /// Whether it trades places with another in a loop.
    pub moves: bool,
    /// If it grows, the most bytes that it is ever asked for, in whole lines. For scratch, that is for one worker.
    /// A workspace with room for the most of all such slots gives it to each at the start, so that none leaves waste.
    pub most: Option<i64>,
}

impl Slot {
    /// The sizes that it has room for from the start of a run.
    pub fn early_sizes(&self) -> &[Expr] {
        if self.grows { &[] } else { &self.sizes }
    }
}

/// A state that is lengthened if it must be, and then has some elements overwritten.
///
/// It is worked out in the output's buffer, and nothing is copied if that is the input's buffer and
/// long enough. Only if it must grow within one buffer does it go by way of its slot.
///
/// One that is cut back to its old length in the end goes that way whenever it grows.
#[derive(Clone, Debug)]
pub struct Extended {
    /// The positions of its ports.
    pub input: usize,
    pub output: usize,
    /// 1 if the updated shape is not the input's, or is cut, and else 0.
    pub grows: Expr,
    /// Whether the output is a map that cuts the updated state back, and not that state itself.
    pub is_cut: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// The slots come first in the workspace, then each worker's scratch, the table and the arena.
    pub slots: Vec<Slot>,
    pub slot_of: BTreeMap<Buffer, usize>,
    /// In bytes.
    pub weight_offsets: BTreeMap<Buffer, usize>,
    /// The buffers that use their slots only when the caller's output cannot hold them yet.
    pub extended: BTreeMap<Buffer, Extended>,
    /// The bytes of scratch that each kernel with any needs for one worker.
    pub scratch: Vec<Expr>,
    /// The slot that holds every worker's scratch instead, for kernels where data decides its size.
    pub late_scratch: Option<usize>,
    /// The position in the table of each symbol that a step defines.
    pub symbols: BTreeMap<Sym, usize>,
    /// Whether the table has the graph's derived symbols too, as they are too many for the stack.
    pub holds_derived_sizes: bool,
}

/// The bytes of a workspace, its arena aside.
#[derive(Clone, Debug, Default)]
pub struct WorkspaceSize {
    pub shared: Expr,
    pub each_worker: Expr,
}

/// The greatest of `sizes`, or zero. It is a balanced tree, so that it is shallow however many there are.
fn largest(sizes: &[Expr]) -> Expr {
    match sizes {
        [] => Expr::ZERO,
        [size] => size.at_least(0),
        _ => {
            let (left, right) = sizes.split_at(sizes.len() / 2);
            largest(left).at_least(largest(right))
        }
    }
}

impl Memory {
    /// The bytes of an address or a symbol in the table.
    pub const CELL: usize = 8;

    /// `bytes`, rounded up to whole cache lines.
    pub fn whole_lines(bytes: &Expr) -> Expr {
        bytes.div_ceil(Machine::CACHE_LINE) * Machine::CACHE_LINE
    }

    pub fn workspace(&self) -> WorkspaceSize {
        let room = |sizes: &[Expr]| Self::whole_lines(&largest(sizes));
        let fixed: Expr = self.slots.iter().filter(|slot| !slot.grows).map(|slot| room(&slot.sizes)).sum();
        WorkspaceSize {
            shared: fixed + self.table_bytes() + self.alignment(),
            each_worker: room(&self.scratch),
        }
    }

    /// The bytes that aligning the caller's workspace may skip.
    pub fn alignment(&self) -> i64 {
        let is_empty = self.slots.is_empty() && self.scratch.is_empty() && self.symbols.is_empty();
        if is_empty { 0 } else { Machine::CACHE_LINE as i64 }
    }

    /// Whether each slot lies at one offset in every run, so that the table need not say where.
    pub fn has_fixed_slots(&self) -> bool {
        let is_constant = |size: &Expr| size.as_const().is_some();
        self.slots.iter().all(|slot| !slot.grows && !slot.moves && slot.sizes.iter().all(is_constant))
    }

    /// The bytes of the table in which the entry point keeps a cell for each symbol, and two for each slot.
    pub fn table_bytes(&self) -> i64 {
        let slots = if self.has_fixed_slots() { 0 } else { self.slots.len() };
        self.slot_entry(slots).next_multiple_of(Machine::CACHE_LINE) as i64
    }

    pub fn symbol_entry(&self, sym: Sym) -> usize {
        Self::CELL * self.symbols[&sym]
    }

    pub fn slot_entry(&self, slot: usize) -> usize {
        Self::CELL * (self.symbols.len() + 2 * slot)
    }
}
