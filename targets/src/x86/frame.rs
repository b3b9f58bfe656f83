//! A wide function's prologue and epilogue.
//!
//! From the top, a frame holds the caller's `rbp`, saved registers, padding to 64 bytes, stack slots
//! and spills. Under System V, `rbp` points to the caller's, so that profilers can follow the chain.
//! Windows unwinds from the frame pointer, which must therefore point below the saved registers.

use iced_x86::Mnemonic::{And, Dec, Lea, Mov, Movups, Pop, Push, Sub, Vzeroupper};
use iced_x86::Register::{self, R11D, RBP, RSP};

use super::assembler::Assembler;
use super::convention::Convention;
use super::flag::Flag;
use super::forms::MachineArg::{Imm, Mem, Reg};
use super::forms::Memory;
use super::inst::{Body, Inst};
use super::registers;
use crate::error::Result;
use crate::regalloc::{Allocated, PReg};
use crate::unwind::Unwind;

/// A frame grows by at most this much between touches, so it cannot step over a guard page.
const PAGE: i64 = 4096;

pub struct Frame {
    convention: Convention,
    pushed: Vec<Register>,
    /// Each with its offset from `rbp`.
    saved_vectors: Vec<(Register, i32)>,
    /// From `rbp` to the last register pushed.
    pushed_at: i32,
    pub spill_bytes: i32,
    /// Those of the stack slots and the spills.
    pub local_bytes: i64,
}

impl Frame {
    pub fn new(body: &Body, allocated: &Allocated<Inst>, convention: Convention) -> Self {
        let is_used = |register: &PReg| allocated.used.contains(*register);
        let general = convention.preserved().iter().copied();
        let pushed: Vec<_> = general.filter(|&register| is_used(&registers::general(register))).collect();
        let vectors = convention.preserved_vectors().map(registers::vector).filter(is_used);
        let saved_vectors: Vec<_> =
            vectors.map(|register| registers::name(register, 16)).zip((0..).step_by(16)).collect();
        let pushed_at = match convention {
            Convention::SystemV => -8 * pushed.len() as i32,
            Convention::Windows => (16 * saved_vectors.len() + 8 * (pushed.len() % 2)) as i32,
        };
        let spill_bytes = allocated.spills.bytes.next_multiple_of(64) as i32;
        let local_bytes = i64::from(body.slot_bytes) + i64::from(spill_bytes);
        Self { convention, pushed, saved_vectors, pushed_at, spill_bytes, local_bytes }
    }

    /// From `rbp` to the first argument on the stack.
    pub fn arguments(&self) -> i32 {
        const RETURN_ADDRESS_AND_RBP: i32 = 16;
        self.pushed_at
            + 8 * self.pushed.len() as i32
            + RETURN_ADDRESS_AND_RBP
            + self.convention.shadow_space()
    }

    pub fn enter(&self, asm: &mut Assembler) -> Result<Unwind> {
        let mut unwind = Unwind::default();
        for &register in [RBP].iter().chain(&self.pushed) {
            asm.emit(Push, &[Reg(register)])?;
            unwind.push(asm.position(), register);
            if register == RBP && self.convention == Convention::SystemV {
                asm.emit(Mov, &[Reg(RBP), Reg(RSP)])?;
                unwind.set_frame(asm.position(), RBP, 0);
            }
        }
        if self.convention == Convention::Windows {
            if self.pushed_at > 0 {
                asm.emit(Sub, &[Reg(RSP), Imm(self.pushed_at.into())])?;
            }
            unwind.allocate(asm.position(), self.pushed_at);
            asm.emit(Mov, &[Reg(RBP), Reg(RSP)])?;
            unwind.set_frame(asm.position(), RBP, 0);
        }
        for &(register, offset) in &self.saved_vectors {
            asm.emit(Movups, &[Mem(Memory::at(RBP, offset, 16)), Reg(register)])?;
            unwind.save(asm.position(), register, offset);
        }
        self.make_room(asm).map(|()| unwind)
    }

    fn make_room(&self, asm: &mut Assembler) -> Result<()> {
        if self.local_bytes == 0 {
            return Ok(());
        }
        asm.emit(And, &[Reg(RSP), Imm(-64)])?;
        if self.local_bytes >= PAGE {
            // Aligning may already have entered a new page.
            let again = asm.label();
            let touch = [Mem(Memory::at(RSP, -4, 4)), Reg(R11D)];
            asm.emit(Mov, &[Reg(R11D), Imm(self.local_bytes / PAGE)])?;
            asm.emit(Mov, &touch)?;
            asm.bind(again);
            asm.emit(Sub, &[Reg(RSP), Imm(PAGE)])?;
            asm.emit(Mov, &touch)?;
            asm.emit(Dec, &[Reg(R11D)])?;
            asm.jump(Some(Flag::NotEqual), again);
        }
        asm.emit(Sub, &[Reg(RSP), Imm(self.local_bytes % PAGE)])
    }

    pub fn leave(&self, asm: &mut Assembler) -> Result<()> {
        asm.emit(Vzeroupper, &[])?;
        for &(register, offset) in &self.saved_vectors {
            asm.emit(Movups, &[Reg(register), Mem(Memory::at(RBP, offset, 16))])?;
        }
        if self.local_bytes > 0 || self.convention == Convention::Windows {
            asm.emit(Lea, &[Reg(RSP), Mem(Memory::at(RBP, self.pushed_at, 0))])?;
        }
        self.pushed.iter().rev().chain(&[RBP]).try_for_each(|&register| asm.emit(Pop, &[Reg(register)]))?;
        asm.ret()
    }
}
