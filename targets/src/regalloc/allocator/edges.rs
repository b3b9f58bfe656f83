//! Decides where values are at the start of a block, and moves them there on each edge into it.

use super::Allocator;
use crate::regalloc::allocation::{Place, Slot, Step};
use crate::regalloc::body::{BlockId, Exit, Instruction};
use crate::regalloc::registers::{Class, PReg, PRegSet, VReg};
use crate::regalloc::state::State;

struct Move {
    from: Place,
    to: Place,
    class: Class,
}

impl<I: Instruction> Allocator<'_, '_, I> {
    /// Sets the state at the start of a block. Its first predecessor needs the fewest moves.
    pub(super) fn enter(&mut self, id: BlockId) {
        let facts = &self.liveness.blocks[id];
        let Some(&first) = facts.predecessors.first() else { return };
        let mut state = State::default();
        for (register, vreg) in self.exits[first].held().filter(|&(_, vreg)| facts.live_in.contains(vreg)) {
            state.assign(register, vreg);
        }
        for vreg in facts.live_in.iter() {
            let everywhere = facts.predecessors.iter().all(|&from| self.exits[from].stored.contains(vreg));
            state.stored.set(vreg, everywhere || state.register(vreg).is_none());
        }
        let invariants = match facts.back_edge {
            Some(last) => self.make_room(&mut state, id, last),
            None => Vec::new(),
        };

        // A parameter stays where its argument is, unless that lives on there.
        let mut homeless = Vec::new();
        for (param, arg) in self.passed(first, id) {
            match self.exits[first].register(arg).filter(|&register| !state.occupied.contains(register)) {
                Some(register) => state.assign(register, param),
                None => homeless.push(param),
            }
        }
        for vreg in homeless.into_iter().chain(invariants) {
            match self.choose(vreg, state.occupied, &[]) {
                Some(register) => state.assign(register, vreg),
                None => _ = state.stored.set(vreg, true),
            }
        }

        facts.predecessors.iter().for_each(|&from| self.connect(from, id, &state));
        if facts.back_edge.is_some() {
            self.entries.insert(id, state.clone());
        }
        self.state = state;
    }

    /// Closes a loop, or tells the other ways into the next block where its parameters will be.
    pub(super) fn leave(&mut self, id: BlockId) {
        let Exit::Jump(next, _) = self.body.blocks[id].exit else { return };
        if let Some(entry) = self.entries.remove(&next) {
            return self.connect(id, next, &entry);
        }
        for (param, arg) in self.passed(id, next) {
            self.homes[param.index()] = self.homes[param.index()].or(self.exits[id].register(arg));
        }
    }

    /// The parameters that matter on an edge, each with its argument.
    fn passed(&self, from: BlockId, to: BlockId) -> Vec<(VReg, VReg)> {
        let pairs = self.body.blocks[to].params.iter().zip(self.body.blocks[from].exit.passed());
        pairs.map(|(&param, &arg)| (param, arg)).filter(|&(param, _)| self.liveness.is_used(param)).collect()
    }

    /// Evicts the invariants that a loop reads least, until the rest of it fits the registers.
    /// Returns those that should be loaded before it.
    fn make_room(&self, state: &mut State, header: BlockId, last: BlockId) -> Vec<VReg> {
        let liveness = self.liveness;
        let mut to_load = Vec::new();
        for class in Class::ALL {
            let pressures = liveness.blocks[header..=last].iter().map(|block| block.pressure[class as usize]);
            let registers = self.registers.of(class).count();
            let excess = pressures.max().unwrap_or(0).saturating_sub(registers);

            let invariants = liveness.blocks[header].live_in.iter().filter(|vreg| vreg.class() == class);
            let mut invariants: Vec<_> =
                invariants.map(|vreg| (liveness.reads_in_loop(vreg, header), vreg)).collect();
            let start = liveness.blocks[header].positions.start;
            invariants.sort_by_cached_key(|&(reads, vreg)| {
                (
                    reads,
                    state.register(vreg).is_some(),
                    std::cmp::Reverse(liveness.next_use(vreg, header, start)),
                )
            });
            // Reading an evicted value takes a register too.
            let unread = invariants.partition_point(|&(reads, _)| reads == 0);
            let evicted = excess + usize::from(excess > unread);
            for (rank, (reads, vreg)) in invariants.into_iter().enumerate() {
                match state.register(vreg) {
                    Some(register) if rank < evicted => _ = state.release(register),
                    None if rank >= evicted && reads > 0 => to_load.push(vreg),
                    _ => {}
                }
                // What the loop may yet evict is stored once, here.
                if rank < evicted || excess > unread {
                    state.stored.set(vreg, true);
                }
            }
        }
        to_load
    }

    /// Adds to the end of `from` the moves that turn its state into `wanted`.
    fn connect(&mut self, from: BlockId, to: BlockId, wanted: &State) {
        let state = &self.exits[from];
        let mut moves = Vec::new();
        let invariants = self.liveness.blocks[to].live_in.iter().map(|vreg| (vreg, vreg));
        for (vreg, source) in invariants.chain(self.passed(from, to)) {
            let needs_store =
                wanted.stored.contains(vreg) && !(vreg == source && state.stored.contains(vreg));
            let slot = needs_store.then_some(Place::Slot(Slot::Of(vreg)));
            for to in wanted.register(vreg).map(Place::Reg).into_iter().chain(slot) {
                moves.push(Move { from: state.place(source), to, class: vreg.class() });
            }
        }
        moves.retain(|step| step.from != step.to);
        let spare = self.used - state.occupied - wanted.occupied;
        for step in in_sequence(moves, |class| self.first_of(class, spare)) {
            self.transfer(from, step, spare);
        }
    }

    fn first_of(&self, class: Class, set: PRegSet) -> Option<PReg> {
        (self.registers.of(class) & set).first()
    }

    /// Goes through a register if both places are slots. The first spare one may hold part of a cycle.
    fn transfer(&mut self, block: BlockId, Move { from, to, class }: Move, spare: PRegSet) {
        let spare = (self.registers.of(class) & spare).iter().nth(1);
        let mut copy = |from, to| self.steps[block].push(Step::Move { from, to });
        if from.register().is_some() || to.register().is_some() {
            copy(from, to);
        } else if let Some(via) = spare.map(Place::Reg) {
            copy(from, via);
            copy(via, to);
        } else {
            let via = Place::Reg(self.registers.of(class).first().expect("a class has registers"));
            let kept = Place::Slot(Slot::Borrowed);
            copy(via, kept);
            copy(from, via);
            copy(via, to);
            copy(kept, via);
        }
    }
}

/// Orders moves that are meant to happen at once, so that none overwrites what another reads.
fn in_sequence(mut pending: Vec<Move>, spare: impl Fn(Class) -> Option<PReg>) -> Vec<Move> {
    let mut ordered = Vec::new();
    while !pending.is_empty() {
        match pending.iter().position(|step| pending.iter().all(|other| other.from != step.to)) {
            Some(ready) => ordered.push(pending.remove(ready)),
            // Only cycles are left. The one that is opened here ends before the next is.
            None => {
                let Move { from, class, .. } = pending[0];
                let to = spare(class).map_or(Place::Slot(Slot::Cycle), Place::Reg);
                ordered.push(Move { from, to, class });
                pending[0].from = to;
            }
        }
    }
    ordered
}
