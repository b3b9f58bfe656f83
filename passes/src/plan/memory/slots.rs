//! Shares the slots of the workspace between buffers that are not alive together.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use olc_ir::Expr;
use olc_ir::graph::Graph;
use olc_ir::plan::{Buffer, Memory, Slot, Swap};

use super::lives::{Life, Lives};
use crate::estimate;

/// A slot that holds a buffer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Busy {
    /// The buffer's last step.
    until: usize,
    slot: usize,
}

/// A free slot. The smallest comes first, and of equals the latest freed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Free {
    bytes: u64,
    since: Reverse<usize>,
    slot: usize,
}

pub struct Slots<'a> {
    graph: &'a Graph,
    lives: &'a Lives,
    memory: &'a mut Memory,
    busy: BTreeSet<Busy>,
    /// Those of fixed size, and those that grow.
    free: [BTreeSet<Free>; 2],
}

fn estimated_bytes(sizes: &[Expr]) -> u64 {
    sizes.iter().map(estimate::size).fold(0.0, f64::max) as u64
}

impl<'a> Slots<'a> {
    pub fn new(graph: &'a Graph, lives: &'a Lives, memory: &'a mut Memory) -> Self {
        Self { graph, lives, memory, busy: BTreeSet::new(), free: Default::default() }
    }

    pub fn add(&mut self, slot: Slot) -> usize {
        self.memory.slots.push(slot);
        self.memory.slots.len() - 1
    }

    /// Gives what a loop carries, unless it is changed in place, two slots that trade places.
    pub fn place_swapped(&mut self, swap: Swap) {
        let sizes = swap.buffers().map(|buffer| &self.lives.of(buffer).sizes[..]).concat();
        for buffer in swap.buffers() {
            let own = self.add(Slot { grows: self.grows(&sizes), moves: true, ..Slot::default() });
            self.occupy(own, buffer, &sizes);
        }
    }

    /// Buffers must come in the order of their first use. One that `is_updated` starts as a plain copy.
    pub fn place(&mut self, buffer: Buffer, is_updated: bool) {
        let life = self.lives.of(buffer);
        if life.kept {
            let own = self.add(Slot { grows: true, ..Slot::default() });
            return self.occupy(own, buffer, &life.sizes);
        }
        if self.memory.slot_of.contains_key(&buffer) {
            return;
        }
        let grows = self.grows(&life.sizes);
        // A slot that may grow could move away from what is to be overwritten, unless this is a plain copy.
        let inherited = if !grows || is_updated { self.inherit(life, grows) } else { None };
        self.free_before(life.first);
        let slot = inherited
            .or_else(|| self.take(grows, estimated_bytes(&life.sizes)))
            .unwrap_or_else(|| self.add(Slot { grows, ..Slot::default() }));
        self.busy.insert(Busy { until: life.last, slot });
        self.occupy(slot, buffer, &life.sizes);
    }

    /// Whether data decides one of `sizes`.
    fn grows(&self, sizes: &[Expr]) -> bool {
        !sizes.iter().all(|size| self.graph.follows_from_inputs(size))
    }

    /// Takes the slot of a buffer that dies as it is overwritten.
    fn inherit(&mut self, life: &Life, grows: bool) -> Option<usize> {
        let dying = life.overwrites.iter().filter(|&&source| self.lives.of(source).last == life.first);
        let mut slots = dying.filter_map(|source| self.memory.slot_of.get(source).copied());
        slots.find(|&slot| {
            self.memory.slots[slot].grows == grows && self.busy.remove(&Busy { until: life.first, slot })
        })
    }

    /// Frees the slots whose buffers die before `now`.
    fn free_before(&mut self, now: usize) {
        while let Some(&Busy { until, slot }) = self.busy.first().filter(|busy| busy.until < now) {
            self.busy.pop_first();
            let Slot { sizes, grows, .. } = &self.memory.slots[slot];
            self.free[usize::from(*grows)].insert(Free {
                bytes: estimated_bytes(sizes),
                since: Reverse(until),
                slot,
            });
        }
    }

    /// The smallest free slot with room for `bytes`, or else the largest.
    fn take(&mut self, grows: bool, bytes: u64) -> Option<usize> {
        let free = &mut self.free[usize::from(grows)];
        let least = Free { bytes: bytes.min(free.last()?.bytes), since: Reverse(usize::MAX), slot: 0 };
        let best = *free.range(least..).next()?;
        free.remove(&best);
        Some(best.slot)
    }

    fn occupy(&mut self, slot: usize, buffer: Buffer, sizes: &[Expr]) {
        self.memory.slot_of.insert(buffer, slot);
        let own = &mut self.memory.slots[slot].sizes;
        for size in sizes {
            if !own.iter().any(|other| (other - size).is_nonnegative()) {
                own.retain(|other| !(size - other).is_nonnegative());
                own.push(size.clone());
            }
        }
    }
}
