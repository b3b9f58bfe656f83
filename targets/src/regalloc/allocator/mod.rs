//! Assigns registers in one forward walk over the blocks.

mod edges;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::allocation::{Allocated, Place, Places, Slot, Step};
use super::body::{BlockId, Body, Exit, Instruction, Role};
use super::liveness::{LiveMention, Liveness};
use super::registers::{PReg, PRegSet, RegisterFile, VReg};
use super::slots;
use super::state::State;

pub fn allocate<'a, I: Instruction>(body: &'a Body<I>, registers: &RegisterFile) -> Allocated<'a, I> {
    let liveness = Liveness::of(body);
    let mut allocator = Allocator {
        body,
        liveness: &liveness,
        registers,
        state: State::default(),
        block: 0,
        position: 0,
        steps: body.blocks.iter().map(|_| Vec::new()).collect(),
        entries: FxHashMap::default(),
        exits: Vec::new(),
        homes: vec![None; body.vregs],
        spoken_for: PRegSet::EMPTY,
        used: PRegSet::EMPTY,
    };
    allocator.state.stored = body.constants.clone();
    (0..body.blocks.len()).for_each(|id| allocator.block(id));
    let spills = slots::lay_out(&allocator.steps, &liveness, registers, body.vector_bytes.into());
    Allocated { blocks: allocator.steps, spills, used: allocator.used }
}

struct Allocator<'a, 'l, I: Instruction> {
    body: &'a Body<I>,
    liveness: &'l Liveness,
    registers: &'l RegisterFile,
    state: State,
    block: BlockId,
    position: usize,
    steps: Vec<Vec<Step<'a, I>>>,
    /// The state at the start of each loop.
    entries: FxHashMap<BlockId, State>,
    /// The state at the end of each block so far.
    exits: Vec<State>,
    /// The register that a block ahead expects each value in.
    homes: Vec<Option<PReg>>,
    /// The registers that the current loop needs back by its end.
    spoken_for: PRegSet,
    used: PRegSet,
}

impl<'a, I: Instruction> Allocator<'a, '_, I> {
    fn block(&mut self, id: BlockId) {
        let block = &self.body.blocks[id];
        let facts = &self.liveness.blocks[id];
        self.block = id;
        self.position = facts.positions.start;
        self.enter(id);
        self.spoken_for = PRegSet::EMPTY;
        if let Some(entry) = facts.loops.first().map(|header| &self.entries[header]) {
            entry.held().for_each(|(register, vreg)| self.homes[vreg.index()] = Some(register));
            self.spoken_for = entry.occupied;
        }
        for inst in &block.insts {
            self.inst(inst);
            self.position += 1;
        }
        if let Exit::Return(Some(result)) = block.exit {
            self.copy(self.state.place(result), Place::Reg(self.registers.result));
        }
        self.exits.push(std::mem::take(&mut self.state));
        self.leave(id);
    }

    fn inst(&mut self, inst: &'a I) {
        let mentions = &self.with_list_placed(&self.liveness.mentions[self.position]);
        let fixed: PRegSet = mentions.iter().filter_map(|mention| mention.role.fixed()).collect();
        fixed.iter().for_each(|register| self.vacate(register, fixed));
        let mut written = fixed;
        let mut places: Places = mentions.iter().map(|mention| self.state.place(mention.vreg)).collect();
        let mut locked = fixed | places.iter().filter_map(|place| place.register()).collect();

        // First the inputs, and the results that must not share a register with one.
        let mut dying = SmallVec::<[PReg; 4]>::new();
        for (index, &LiveMention { vreg, role, dies }) in mentions.iter().enumerate() {
            let from =
                if let Place::Slot(_) = places[index] { self.state.place(vreg) } else { places[index] };
            let register = match (role, from) {
                (Role::Use, Place::Slot(_)) => {
                    let register = self.take(vreg, locked, &[]);
                    self.state.assign(register, vreg);
                    register
                }
                (Role::Overwritten, Place::Reg(register)) if dies => register,
                (Role::Overwritten, _) => self.take(mentions[index + 1].vreg, locked, &[]),
                (Role::EarlyDef, _) => self.take(vreg, locked, &[]),
                (Role::Use | Role::Anywhere, Place::Reg(register)) => register,
                (Role::UseIn(register) | Role::DefIn(register), _) => register,
                _ => continue,
            };
            places[index] = Place::Reg(register);
            locked.insert(register);
            if matches!(role, Role::Overwritten | Role::EarlyDef) {
                written.insert(register);
            }
            if !role.defines() {
                self.copy(from, places[index]);
                if dies {
                    dying.extend(self.state.register(vreg));
                }
            }
        }
        dying.iter().for_each(|&register| _ = self.state.release(register));

        for (index, &LiveMention { vreg, role, dies }) in mentions.iter().enumerate() {
            match role {
                Role::Def => {
                    let register = self.take(vreg, written, &dying);
                    written.insert(register);
                    places[index] = Place::Reg(register);
                }
                Role::Updated => places[index] = places[index - 1],
                _ => {}
            }
            if let Place::Reg(register) = places[index]
                && role.defines()
                && !dies
            {
                self.state.assign(register, vreg);
            }
        }
        self.steps[self.block].push(Step::Inst(inst, places));
    }

    /// Gives a list the consecutive registers that hold the fewest values, and spares those that a loop expects back.
    fn with_list_placed(&mut self, mentions: &[LiveMention]) -> SmallVec<[LiveMention; 5]> {
        let listed = || mentions.iter().filter(|mention| mention.role.is_in_list());
        let Some(member) = listed().next() else { return mentions.into() };
        let length = listed().count() as u8;
        let available = self.registers.of(member.vreg.class());
        let list = |first: PReg| (0..length).map(|position| first.after(position)).collect::<PRegSet>();
        let fits = |first: &PReg| {
            first.number() + length <= PReg::PER_CLASS && list(*first) - available == PRegSet::EMPTY
        };
        let cost = |first: &PReg| {
            [self.state.occupied, self.spoken_for, self.registers.preserved]
                .map(|set| (set & list(*first)).count())
        };
        let first = available.iter().filter(fits).min_by_key(cost).expect("a class has room for a list");
        self.used = self.used | list(first);
        mentions
            .iter()
            .map(|&mention| LiveMention { role: mention.role.in_list_from(first), ..mention })
            .collect()
    }

    fn copy(&mut self, from: Place, to: Place) {
        if from != to {
            self.steps[self.block].push(Step::Move { from, to });
        }
    }

    /// An empty register for `vreg` outside `locked`, from which another value may be evicted.
    fn take(&mut self, vreg: VReg, locked: PRegSet, preferred: &[PReg]) -> PReg {
        self.choose(vreg, self.state.occupied | locked, preferred).unwrap_or_else(|| {
            let allowed = self.registers.of(vreg.class()) - locked;
            let candidates = self.state.held().filter(|&(register, _)| allowed.contains(register));
            let distance = |&(_, held): &(PReg, VReg)| {
                (self.body.constants.contains(held), self.liveness.next_use(held, self.block, self.position))
            };
            let (register, _) =
                candidates.max_by_key(distance).expect("a class has more registers than an instruction");
            self.vacate(register, self.registers.available);
            register
        })
    }

    /// The best register for `vreg` outside `taken`: the one that saves a move later, if there is one.
    fn choose(&mut self, vreg: VReg, taken: PRegSet, preferred: &[PReg]) -> Option<PReg> {
        const MAX_HOPS: usize = 8;
        let free = self.registers.of(vreg.class()) - taken;
        let spare = free - self.spoken_for;
        let flow = std::iter::successors(Some(vreg), |&vreg| self.liveness.flows_to(vreg));
        let home = flow.take(MAX_HOPS).find_map(|vreg| self.homes[vreg.index()]);
        let register = home
            .filter(|&home| free.contains(home))
            .or_else(|| preferred.iter().copied().find(|&register| spare.contains(register)))
            .or_else(|| {
                [spare - self.registers.preserved, spare, free].into_iter().find_map(PRegSet::first)
            })?;
        self.used.insert(register);
        Some(register)
    }

    /// Moves a register's value to a free register outside `locked`, or else to its slot.
    fn vacate(&mut self, register: PReg, locked: PRegSet) {
        let Some(vreg) = self.state.release(register) else { return };
        if let Some(other) = self.choose(vreg, self.state.occupied | locked, &[]) {
            self.state.assign(other, vreg);
            self.copy(Place::Reg(register), Place::Reg(other));
        } else if self.state.stored.set(vreg, true) {
            self.copy(Place::Reg(register), Place::Slot(Slot::Of(vreg)));
        }
    }
}
