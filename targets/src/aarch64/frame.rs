//! A vector function's prologue and epilogue.
//!
//! From the top, a frame holds the frame record, saved registers, padding to 64 bytes, stack slots and spills.

use super::assembler::Assembler;
use super::condition::Condition;
use super::encode::{Line, Mode};
use super::forms::syntax::Register;
use super::forms::{Form, Size, memory, scalar};
use super::inst::{Body, Inst};
use super::registers::{FRAME_POINTER, LINK, POOL, SCRATCH};
use crate::code::ALIGNMENT;
use crate::regalloc::{Allocated, Class, PReg, PRegSet, RegisterFile};
use crate::unwind::{self, Unwind};

const SP: u8 = Register::STACK_POINTER;
/// A frame grows by at most this much between touches, so it cannot step over a guard page.
const PAGE: usize = 4096;
const PAIR_BYTES: i64 = 16;

pub struct Frame {
    /// The first of each pair of neighbours that is saved, from the highest address down.
    pairs: Vec<PReg>,
    pub spill_bytes: usize,
    /// Those of the stack slots and the spills.
    pub local_bytes: usize,
}

impl Frame {
    pub fn new(body: &Body, allocated: &Allocated<Inst>, registers: &RegisterFile) -> Self {
        let is_used =
            |first: &PReg| allocated.used & [*first, first.after(1)].into_iter().collect() != PRegSet::EMPTY;
        let pairs = registers.preserved.iter().step_by(2).filter(is_used).collect();
        let spill_bytes = allocated.spills.bytes.next_multiple_of(ALIGNMENT);
        Self { pairs, spill_bytes, local_bytes: body.slot_bytes as usize + spill_bytes }
    }

    fn saved_bytes(&self) -> i64 {
        PAIR_BYTES * self.pairs.len() as i64
    }

    /// Each pair, with its offset from the frame pointer.
    fn places(&self) -> impl Iterator<Item = (PReg, i64)> {
        self.pairs.iter().copied().zip((1..).map(|count| -PAIR_BYTES * count))
    }

    pub fn enter(&self, asm: &mut Assembler) -> Unwind {
        let mut unwind = Unwind::default();
        move_record(asm, memory::STP_X, Mode::PreIndex, -PAIR_BYTES);
        for register in [LINK, FRAME_POINTER] {
            unwind.push(asm.offset(), unwind::Register::General(register));
        }
        asm.address(FRAME_POINTER, SP, 0);
        let saved = self.saved_bytes();
        unwind.allocate(asm.offset(), saved as i32);
        unwind.set_frame(asm.offset(), unwind::Register::General(FRAME_POINTER), saved as i32);
        for (first, offset) in self.places() {
            let is_general = first.class() == Class::General;
            let form = if is_general { memory::STP_X } else { memory::STP_D };
            let registers = &[first.number(), first.number() + 1, SP];
            asm.line(Line {
                form,
                size: Size::D,
                registers,
                immediates: &[-PAIR_BYTES],
                mode: Mode::PreIndex,
            });
            let name = if is_general { unwind::Register::General } else { unwind::Register::Vector };
            for (number, within) in [(first.number(), 0), (first.number() + 1, PAIR_BYTES / 2)] {
                unwind.save(asm.offset(), name(number), (saved + offset + within) as i32);
            }
        }
        self.make_room(asm);
        unwind
    }

    fn make_room(&self, asm: &mut Assembler) {
        if self.local_bytes == 0 {
            return;
        }
        asm.address(SCRATCH, SP, 0);
        asm.emit(scalar::AND_IMM, Size::D, &[SP, SCRATCH], &[-(ALIGNMENT as i64)]);
        if self.local_bytes >= PAGE {
            // Aligning may already have entered a new page.
            let again = asm.label();
            asm.emit(memory::LDR_X, Size::D, &[POOL, SP], &[0]);
            asm.integer(SCRATCH, (self.local_bytes / PAGE) as u64, Size::D);
            asm.bind(again);
            asm.emit(scalar::SUB_IMM, Size::D, &[SP, SP], &[PAGE as i64]);
            asm.emit(memory::LDR_X, Size::D, &[POOL, SP], &[0]);
            asm.emit(scalar::SUBS_IMM, Size::D, &[SCRATCH, SCRATCH], &[1]);
            asm.branch(Some(Condition::NOT_EQUAL), again);
        }
        asm.emit(scalar::SUB_IMM, Size::D, &[SP, SP], &[(self.local_bytes % PAGE) as i64]);
    }

    pub fn leave(&self, asm: &mut Assembler, unwind: &mut Unwind) {
        for (first, offset) in self.places() {
            let form = if first.class() == Class::General { memory::LDP_X } else { memory::LDP_D };
            asm.emit(form, Size::D, &[first.number(), first.number() + 1, FRAME_POINTER], &[offset]);
        }
        asm.address(SP, FRAME_POINTER, 0);
        move_record(asm, memory::LDP_X, Mode::PostIndex, PAIR_BYTES);
        unwind.return_at(asm.offset());
        asm.emit(scalar::RET, Size::D, &[], &[]);
    }
}

fn move_record(asm: &mut Assembler, form: Form, mode: Mode, step: i64) {
    asm.line(Line { form, size: Size::D, registers: &[FRAME_POINTER, LINK, SP], immediates: &[step], mode });
}
