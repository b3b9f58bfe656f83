//! Counts the vector registers that are spare at each point of a block.

use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::aarch64::inst::{Body, Inst};
use crate::regalloc::{BlockId, Class, Liveness, Role, VReg};

/// For each instruction, how many are spare both during and after it.
pub struct Room(Vec<isize>);

/// How many vector registers an instruction fills.
pub fn vectors_defined(inst: &Inst) -> isize {
    inst.defined().filter(|vreg| vreg.class() == Class::Vector).count() as isize
}

impl Room {
    /// What only passes through a loop is not counted, as the allocator evicts it beforehand. Nor are the constants
    /// that the block does not use.
    pub fn of(body: &Body, liveness: &Liveness, id: BlockId, registers: usize) -> Self {
        let block = &body.blocks[id];
        let is_whole_loop = liveness.blocks[id].back_edge == Some(id + 1);
        let mentions = block.insts.iter().flat_map(|inst| &inst.registers);
        let mentioned: FxHashSet<VReg> =
            mentions.map(|mention| mention.vreg).chain(block.params.clone()).collect();
        let counts = |vreg: &VReg| {
            let is_evicted = is_whole_loop || body.constants.contains(*vreg);
            vreg.class() == Class::Vector && (mentioned.contains(vreg) || !is_evicted)
        };
        let afterwards = block.exit.successors().flat_map(|next| liveness.blocks[next].live_in.iter());
        let mut live: FxHashSet<VReg> =
            afterwards.chain(block.exit.passed().iter().copied()).filter(counts).collect();
        let mut spare = vec![0; block.insts.len()];
        for (inst, spare) in block.insts.iter().zip(&mut spare).rev() {
            let after = live.len();
            let copies =
                inst.registers.iter().filter(|own| own.role == Role::Overwritten && live.contains(&own.vreg));
            let copied = copies.count();
            inst.defined().for_each(|vreg| _ = live.remove(&vreg));
            live.extend(
                inst.registers.iter().filter(|own| !own.role.defines()).map(|own| own.vreg).filter(counts),
            );
            *spare = registers as isize - after.max(live.len() + copied) as isize;
        }
        Self(spare)
    }

    pub fn has(&self, position: usize, vectors: isize) -> bool {
        self.0[position] >= vectors
    }

    /// Has so many more vectors live across some instructions, if there is room for them.
    pub fn take(&mut self, positions: Range<usize>, vectors: isize) -> bool {
        let fits = positions.clone().all(|position| self.has(position, vectors));
        if fits {
            self.0[positions].iter_mut().for_each(|spare| *spare -= vectors);
        }
        fits
    }

    /// The instruction at `from` has moved up to `to`, and its vectors were [taken](Self::take) on the way.
    pub fn move_up(&mut self, from: usize, to: usize) {
        self.0[from] = self.0[to];
        self.0[to..=from].rotate_right(1);
    }

    /// Forgets the instructions that are not `kept`.
    pub fn retain(&mut self, kept: &[bool]) {
        let mut kept = kept.iter();
        self.0.retain(|_| kept.next() == Some(&true));
    }
}
