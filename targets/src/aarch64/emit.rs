//! Emits an allocated function: its instructions, its moves and constants, and the jumps between its blocks.

use smallvec::SmallVec;

use super::assembler::{Assembled, Assembler, Settings};
use super::constants::{Constants, Source};
use super::encode::Line;
use super::forms::syntax::Register;
use super::forms::{Form, Size, memory, neon, scalar, sve, sve_memory};
use super::frame::Frame;
use super::immediates;
use super::inst::{Body, Exit, Inst};
use super::registers::{POOL, SCRATCH};
use crate::Platform;
use crate::error::Result;
use crate::regalloc::{Allocated, Class, PReg, Place, RegisterFile, Role, Slot, Step};
use crate::unwind::Unwind;

/// All that is known of a function once it has its registers.
pub struct Emitter<'a> {
    pub body: &'a Body,
    pub constants: &'a Constants,
    pub allocated: &'a Allocated<'a, Inst>,
    pub registers: &'a RegisterFile,
    pub frame: Frame,
    pub is_sve: bool,
    pub platform: Platform,
}

#[derive(Clone, Copy)]
enum Direction {
    Load,
    Store,
}

impl Emitter<'_> {
    pub fn emit(&self, settings: Settings) -> Result<Assembled> {
        let mut asm = Assembler::new(settings);
        if self.platform.marks_branch_targets() {
            asm.emit(scalar::BTI, Size::D, &[], &[]);
        }
        let mut unwind = self.frame.enter(&mut asm);
        if !self.body.pool.is_empty() {
            asm.find_pool();
        }
        self.blocks(&mut asm, &mut unwind);
        asm.finish(&self.body.pool, self.frame.local_bytes, unwind)
    }

    fn blocks(&self, asm: &mut Assembler, unwind: &mut Unwind) {
        let labels: Vec<_> = self.body.blocks.iter().map(|_| asm.label()).collect();
        for placed in self.allocated.layout(self.body) {
            asm.bind(labels[placed.block]);
            for step in &self.allocated.blocks[placed.block] {
                match *step {
                    Step::Inst(inst, ref places) => self.inst(asm, inst, places),
                    Step::Move { from, to } => self.copy(asm, from, to),
                }
            }
            if let Some(branch) = placed.branch {
                let condition = if branch.is_negated { branch.condition.negated() } else { branch.condition };
                asm.branch(Some(condition), labels[branch.to]);
            }
            if let Some(to) = placed.jump {
                asm.branch(None, labels[to]);
            }
            if let Exit::Return(_) = self.body.blocks[placed.block].exit {
                self.frame.leave(asm, unwind);
            }
        }
    }

    fn inst(&self, asm: &mut Assembler, inst: &Inst, places: &[Place]) {
        if inst.form == Form::ARGUMENTS {
            return;
        }
        let named = inst.registers.iter().zip(places).filter(|(mention, _)| mention.role != Role::Updated);
        let number =
            |(_, place): (_, &Place)| place.register().expect("no operand may be in memory").number();
        let registers: SmallVec<[u8; 6]> = named.map(number).collect();
        let &Inst { form, size, mode, .. } = inst;
        asm.line(Line { form, size, registers: &registers, immediates: &inst.immediates, mode });
    }

    /// Leaves the flags alone, since it may stand between a comparison and its reader.
    fn copy(&self, asm: &mut Assembler, from: Place, to: Place) {
        let spilled = |slot| self.allocated.spills.offsets[&slot];
        match (from, to) {
            (Place::Reg(from), Place::Reg(to)) => {
                let form = match to.class() {
                    Class::General => scalar::MOV,
                    Class::Vector if self.is_sve => sve::MOV,
                    Class::Vector => neon::MOV,
                    Class::Mask => sve::MOV_MASK,
                };
                asm.emit(form, Size::D, &[to.number(), from.number()], &[]);
            }
            (Place::Slot(Slot::Of(vreg)), Place::Reg(to))
                if let Some(source) = self.constants.source(vreg) =>
            {
                self.constant(asm, to, source);
            }
            (Place::Slot(slot), Place::Reg(to)) => {
                self.transfer(asm, Direction::Load, to, Register::STACK_POINTER, spilled(slot));
            }
            (Place::Reg(from), Place::Slot(slot)) => {
                self.transfer(asm, Direction::Store, from, Register::STACK_POINTER, spilled(slot));
            }
            (Place::Slot(_), Place::Slot(_)) => unreachable!("a move has a register"),
        }
    }

    fn constant(&self, asm: &mut Assembler, to: PReg, source: Source) {
        let number = to.number();
        match source {
            Source::Integer(bits, size) => asm.integer(number, bits, size),
            Source::Slots(offset) => {
                asm.address(number, Register::STACK_POINTER, self.frame.spill_bytes + offset as usize);
            }
            // Writing a NEON register clears the rest of its SVE register.
            Source::Bytes(0) => asm.emit(neon::ZERO, Size::D, &[number], &[]),
            Source::Bytes(byte) if self.is_sve => {
                asm.emit(sve::DUP_IMM, Size::B, &[number], &[(byte as i8).into()])
            }
            Source::Bytes(byte) => asm.emit(neon::MOVI, Size::B, &[number], &[byte.into()]),
            Source::AllTrue => asm.emit(sve::PTRUE, Size::B, &[number], &[]),
            Source::Pool(offset) => self.transfer(asm, Direction::Load, to, POOL, offset),
        }
    }

    /// Loads or stores a whole register, at an offset that is a multiple of its size.
    fn transfer(&self, asm: &mut Assembler, direction: Direction, register: PReg, base: u8, offset: usize) {
        /// SVE counts its offsets in registers, up to this many.
        const SVE_REACH: usize = 256;
        let vector_bytes = usize::from(self.body.vector_bytes);
        let in_bytes = |bytes| immediates::is_offset(offset as i64, bytes).then_some(offset);
        let in_registers = |bytes: usize| Some(offset / bytes).filter(|&count| count < SVE_REACH);
        let (forms, immediate) = match register.class() {
            Class::General => ([memory::LDR_X, memory::STR_X], in_bytes(8)),
            Class::Vector if self.is_sve => {
                ([sve_memory::LDR_Z, sve_memory::STR_Z], in_registers(vector_bytes))
            }
            Class::Vector => ([memory::LDR_Q, memory::STR_Q], in_bytes(16)),
            Class::Mask => ([sve_memory::LDR_P, sve_memory::STR_P], in_registers(self.registers.mask_bytes)),
        };
        if immediate.is_none() {
            asm.address(SCRATCH, base, offset);
        }
        let base = if immediate.is_some() { base } else { SCRATCH };
        asm.emit(
            forms[direction as usize],
            Size::D,
            &[register.number(), base],
            &[immediate.unwrap_or(0) as i64],
        );
    }
}
