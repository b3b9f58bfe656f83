//! Assigns registers in one forward walk, after Braun and Hack, "Register spilling and live-range
//! splitting for SSA-form programs".
//!
//! Room is made before a loop is entered, so a loop whose own values fit the registers holds no
//! spill, whatever comes before or after it. A general allocator such as `regalloc2` lets a crowded
//! epilogue push accumulators to memory inside the loop. Elsewhere, the value that is needed last
//! is the one evicted.

mod constants;
mod edges;
mod liveness;
mod slots;

use iced_x86::Register::{self, RAX, RBP, RSP};
use olc_ir::Machine;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::inst::{BlockId, Body, Exit, Inst, Operand, Role};
use super::registers::{Class, PReg, PRegSet, VReg, VRegSet};
use crate::x86::convention::Convention;
pub use constants::hoist_constants;
use liveness::Liveness;

/// `k1` to `k7`, as `k0` cannot guard an instruction.
const MASK_REGISTERS: u8 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Reg(PReg),
    Slot(Slot),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Of(VReg),
    /// Holds one value of a cycle of moves.
    Cycle,
    /// Holds a register while that carries a value from one slot to another.
    Borrowed,
}

/// One thing to emit.
pub enum Step<'a> {
    /// With the place of each of its [operands](Inst::operands).
    Inst(&'a Inst, SmallVec<[Place; 5]>),
    /// At least one end is a register.
    Move { from: Place, to: Place },
}

pub struct Allocated<'a> {
    /// The steps of each block, up to its exit.
    pub blocks: Vec<Vec<Step<'a>>>,
    pub slot_offsets: FxHashMap<Slot, usize>,
    pub spill_bytes: usize,
    pub used: PRegSet,
}

pub fn allocate<'a>(body: &'a Body, machine: &Machine, convention: Convention) -> Allocated<'a> {
    let liveness = Liveness::of(body);
    let first = |class: Class, count: u8| ((1 << count) - 1) << class.numbers().start;
    let mut allocator = Allocator {
        body,
        liveness: &liveness,
        available: [
            first(Class::General, 16) & !general_set(&[RSP, RBP]),
            first(Class::Vector, machine.vector_registers),
            first(Class::Mask, MASK_REGISTERS) << 1,
        ],
        state: State::default(),
        block: 0,
        position: 0,
        steps: body.blocks.iter().map(|_| Vec::new()).collect(),
        entries: FxHashMap::default(),
        exits: Vec::new(),
        homes: vec![None; body.vregs],
        spoken_for: 0,
        used: 0,
        preserved: general_set(convention.preserved())
            | convention.preserved_vectors().map(|number| PReg::vector(number).bit()).sum::<PRegSet>(),
    };
    (0..body.blocks.len()).for_each(|id| allocator.block(id));
    let (slot_offsets, spill_bytes) = slots::lay_out(&allocator.steps, &liveness, body.vector_bytes.into());
    Allocated { blocks: allocator.steps, slot_offsets, spill_bytes, used: allocator.used }
}

fn general_set(registers: &[Register]) -> PRegSet {
    registers.iter().map(|&register| PReg::general(register).bit()).sum()
}

/// Where the live values are. Each is in at most one register, and in its slot if it is in none.
#[derive(Clone)]
struct State {
    holders: [Option<VReg>; PReg::COUNT],
    occupied: PRegSet,
    stored: VRegSet,
}

impl Default for State {
    fn default() -> Self {
        Self { holders: [None; PReg::COUNT], occupied: 0, stored: VRegSet::default() }
    }
}

impl State {
    fn register(&self, vreg: VReg) -> Option<PReg> {
        vreg.class()
            .numbers()
            .find(|&number| self.holders[number] == Some(vreg))
            .map(|number| PReg(number as u8))
    }

    fn place(&self, vreg: VReg) -> Place {
        self.register(vreg).map_or(Place::Slot(Slot::Of(vreg)), Place::Reg)
    }

    fn assign(&mut self, register: PReg, vreg: VReg) {
        self.holders[register.index()] = Some(vreg);
        self.occupied |= register.bit();
    }

    fn release(&mut self, register: PReg) -> Option<VReg> {
        self.occupied &= !register.bit();
        self.holders[register.index()].take()
    }

    fn held(&self) -> impl Iterator<Item = (PReg, VReg)> {
        PReg::each(self.occupied).filter_map(|register| Some((register, self.holders[register.index()]?)))
    }
}

struct Allocator<'a, 'l> {
    body: &'a Body,
    liveness: &'l Liveness,
    available: [PRegSet; 3],
    state: State,
    block: BlockId,
    position: usize,
    steps: Vec<Vec<Step<'a>>>,
    /// The state at the start of each loop.
    entries: FxHashMap<BlockId, State>,
    /// The state at the end of each block so far.
    exits: Vec<State>,
    /// The register that a block ahead expects each value in.
    homes: Vec<Option<PReg>>,
    /// The registers that the current loop needs back by its end.
    spoken_for: PRegSet,
    used: PRegSet,
    /// The registers that cost a save and a restore.
    preserved: PRegSet,
}

impl<'a> Allocator<'a, '_> {
    fn block(&mut self, id: BlockId) {
        let (block, facts) = (&self.body.blocks[id], &self.liveness.blocks[id]);
        (self.block, self.position) = (id, facts.positions.start);
        self.enter(id);
        self.spoken_for = 0;
        if let Some(entry) = facts.loops.first().map(|header| &self.entries[header]) {
            entry.held().for_each(|(register, vreg)| self.homes[vreg.index()] = Some(register));
            self.spoken_for = entry.occupied;
        }
        for inst in &block.insts {
            self.inst(inst);
            self.position += 1;
        }
        if let Exit::Return(Some(result)) = block.exit {
            self.copy(self.state.place(result), Place::Reg(PReg::general(RAX)));
        }
        self.exits.push(std::mem::take(&mut self.state));
        self.leave(id);
    }

    fn inst(&mut self, inst: &'a Inst) {
        let operands = &self.liveness.operands[self.position];
        let fixed = |&(operand, _): &(Operand, bool)| match operand.role {
            Role::UseIn(register) | Role::DefIn(register) => Some(register),
            _ => None,
        };
        let mut locked = operands.iter().filter_map(fixed).fold(0, |set, register| set | register.bit());
        PReg::each(locked).for_each(|register| self.vacate(register, locked));
        let mut written = locked;
        let mut places: SmallVec<[Place; 5]> =
            operands.iter().map(|(operand, _)| self.state.place(operand.vreg)).collect();
        locked |= places
            .iter()
            .fold(0, |set, place| if let Place::Reg(register) = place { set | register.bit() } else { set });

        // All that must not share a register with an input.
        let mut dying = SmallVec::<[PReg; 4]>::new();
        for (index, &(Operand { vreg, role }, dead)) in operands.iter().enumerate() {
            let from =
                if let Place::Slot(_) = places[index] { self.state.place(vreg) } else { places[index] };
            let register = match (role, from) {
                (Role::Use, Place::Slot(_)) => {
                    let register = self.take(vreg, locked, &[]);
                    self.state.assign(register, vreg);
                    register
                }
                (Role::Overwritten, Place::Reg(register)) if dead => register,
                (Role::Overwritten, _) => self.take(operands[index + 1].0.vreg, locked, &[]),
                (Role::EarlyDef, _) => self.take(vreg, locked, &[]),
                (Role::Use | Role::Anywhere, Place::Reg(register)) => register,
                (Role::UseIn(register) | Role::DefIn(register), _) => register,
                (Role::Anywhere | Role::Def | Role::Updated, _) => continue,
            };
            places[index] = Place::Reg(register);
            locked |= register.bit();
            if matches!(role, Role::Overwritten | Role::EarlyDef) {
                written |= register.bit();
            }
            if !role.defines() {
                self.copy(from, places[index]);
                if dead {
                    dying.extend(self.state.register(vreg));
                }
            }
        }
        dying.iter().for_each(|&register| _ = self.state.release(register));

        for (index, &(Operand { vreg, role }, dead)) in operands.iter().enumerate() {
            match role {
                Role::Def => places[index] = Place::Reg(self.take(vreg, written, &dying)),
                Role::Updated => places[index] = places[index - 1],
                _ => {}
            }
            if let Place::Reg(register) = places[index]
                && role.defines()
                && !dead
            {
                self.state.assign(register, vreg);
            }
        }
        self.steps[self.block].push(Step::Inst(inst, places));
    }

    fn copy(&mut self, from: Place, to: Place) {
        if from != to {
            self.steps[self.block].push(Step::Move { from, to });
        }
    }

    /// An empty register for `vreg` outside `locked`, from which another value may be evicted.
    fn take(&mut self, vreg: VReg, locked: PRegSet, preferred: &[PReg]) -> PReg {
        self.choose(vreg, self.state.occupied | locked, preferred).unwrap_or_else(|| {
            let allowed = self.available[vreg.class() as usize] & !locked;
            let candidates = self.state.held().filter(|(register, _)| allowed & register.bit() != 0);
            let distance =
                |&(_, held): &(PReg, VReg)| self.liveness.next_use(held, self.block, self.position);
            let (register, _) =
                candidates.max_by_key(distance).expect("a class has more registers than an instruction");
            self.vacate(register, !0);
            register
        })
    }

    /// The best register for `vreg` outside `taken`: the one that saves a move later, if there is one.
    fn choose(&mut self, vreg: VReg, taken: PRegSet, preferred: &[PReg]) -> Option<PReg> {
        const MAX_HOPS: usize = 8;
        let free = self.available[vreg.class() as usize] & !taken;
        let flow = std::iter::successors(Some(vreg), |&vreg| self.liveness.flows_to(vreg));
        let home = flow.take(MAX_HOPS).find_map(|vreg| self.homes[vreg.index()]).map_or(0, PReg::bit);
        let spare = free & !self.spoken_for;
        let tiers = [free & home].into_iter().chain(preferred.iter().map(|register| spare & register.bit()));
        let tiers = tiers.chain([spare & !self.preserved, spare, free]);
        tiers.flat_map(PReg::each).next().inspect(|register| self.used |= register.bit())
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
