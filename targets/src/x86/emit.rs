//! Emits an allocated function: its instructions and the jumps between its blocks.

use iced_x86::Mnemonic::{Kmovw, Mov, Nop, Vgatherdps, Vmovaps, Vxorps};
use iced_x86::Register::{self, RBP, RIP, RSP, YMM4};
use smallvec::SmallVec;

use super::assembler::Assembler;
use super::convention::Convention;
use super::features::Feature;
use super::forms::MachineArg::{self, Imm, Reg};
use super::forms::{Memory, WriteMask};
use super::frame::Frame;
use super::inst::{Arg, Base, Body, Exit, Index, Inst, Mem, Shape};
use super::registers;
use crate::Platform;
use crate::code::Code;
use crate::error::{Error, Result};
use crate::regalloc::{Allocated, Class, Place, Step};

pub fn emit(
    body: &Body,
    allocated: &Allocated<Inst>,
    features: &[Feature],
    platform: Platform,
) -> Result<Code> {
    let frame = Frame::new(body, allocated, Convention::of(platform.system));
    let mut asm = Assembler::new(features, platform)?;
    let unwind = frame.enter(&mut asm)?;
    let mut emitter = Emitter { body, allocated, asm, frame, mask: widest_mask(body) };
    emitter.blocks()?;
    Ok(Code { frame_bytes: emitter.frame.local_bytes as usize, ..emitter.asm.finish(&body.pool, unwind) })
}

fn widest_mask(body: &Body) -> Shape {
    let args = body.blocks.iter().flat_map(|block| &block.insts).flat_map(|inst| &inst.args);
    let masks = args.filter_map(|arg| match arg {
        Arg::Def(reg) if reg.vreg.class() == Class::Mask => Some(reg.shape()),
        _ => None,
    });
    masks.max_by_key(|shape| shape.bytes).unwrap_or(Shape::K)
}

struct Emitter<'a> {
    body: &'a Body,
    allocated: &'a Allocated<'a, Inst>,
    asm: Assembler,
    frame: Frame,
    /// How much of a mask register is moved or spilled.
    mask: Shape,
}

impl Emitter<'_> {
    fn blocks(&mut self) -> Result<()> {
        let blocks = &self.body.blocks;
        let labels: Vec<_> = blocks.iter().map(|_| self.asm.label()).collect();
        for placed in self.allocated.layout(self.body) {
            let block = &blocks[placed.block];
            if block.starts_innermost_loop {
                self.asm.align_loop();
            }
            self.asm.bind(labels[placed.block]);
            for step in &self.allocated.blocks[placed.block] {
                match *step {
                    Step::Inst(inst, ref places) => self.inst(inst, places)?,
                    Step::Move { from, to } => self.copy(from, to)?,
                }
            }
            if let Some(branch) = placed.branch {
                let flag = if branch.is_negated { branch.condition.negated() } else { branch.condition };
                self.asm.jump(Some(flag), labels[branch.to]);
            }
            if let Some(to) = placed.jump {
                self.asm.jump(None, labels[to]);
            }
            if let Exit::Return(_) = block.exit {
                self.frame.leave(&mut self.asm)?;
            }
        }
        Ok(())
    }

    /// Leaves the flags alone, since it may stand between a comparison and its reader.
    fn copy(&mut self, from: Place, to: Place) -> Result<()> {
        let register =
            from.register().or(to.register()).ok_or_else(|| Error::internal("a move has no register"))?;
        let (mnemonic, bytes) = match register.class() {
            Class::General => (Mov, 8),
            Class::Vector => (Vmovaps, self.body.vector_bytes),
            Class::Mask => (self.mask.mask_move(), self.mask.bytes),
        };
        self.asm.emit(mnemonic, &[self.place(to, bytes), self.place(from, bytes)])
    }

    fn place(&self, place: Place, bytes: u8) -> MachineArg {
        match place {
            Place::Reg(register) => Reg(registers::name(register, bytes)),
            Place::Slot(slot) => {
                MachineArg::Mem(Memory::at(RSP, self.allocated.spills.offsets[&slot] as i32, bytes))
            }
        }
    }

    fn inst(&mut self, inst: &Inst, places: &[Place]) -> Result<()> {
        let mut places = places.iter().copied();
        let mut next = || places.next().expect("each operand has a place");
        let mut operands = SmallVec::<[MachineArg; 4]>::new();
        for arg in &inst.args {
            match *arg {
                Arg::Use(reg) | Arg::Anywhere(reg) | Arg::Def(reg) | Arg::EarlyDef(reg) => {
                    operands.push(self.place(next(), reg.bytes));
                }
                Arg::Update { def, .. } => {
                    next();
                    operands.push(self.place(next(), def.bytes));
                }
                Arg::Same => operands.push(operands[0]),
                Arg::Implicit(..) => _ = next(),
                Arg::Mem(mem) => operands.push(MachineArg::Mem(memory(mem, &self.frame, &mut next))),
                Arg::Imm(value) => operands.push(Imm(value)),
            }
        }
        let mask = inst.mask.map(|mask| WriteMask { register: register(next(), 2), zeroing: mask.zeroing });
        match (inst.mnemonic, &operands[..]) {
            (Nop, _) => Ok(()),
            // QEMU 7.2 takes an index in `ymm4` for none, so the index and the mask trade places.
            (Vgatherdps, &[result, MachineArg::Mem(memory), Reg(scratch), mask])
                if memory.index == YMM4 && !scratch.is_k() =>
            {
                self.asm.emit(Vxorps, &[result; 3])?;
                self.asm.emit(Vmovaps, &[Reg(scratch), Reg(YMM4)])?;
                self.asm.emit(Vmovaps, &[Reg(YMM4), mask])?;
                self.asm.emit(
                    Vgatherdps,
                    &[result, MachineArg::Mem(Memory { index: scratch, ..memory }), Reg(YMM4)],
                )?;
                self.asm.emit(Vmovaps, &[Reg(YMM4), Reg(scratch)])
            }
            (Vgatherdps, &[result, memory, Reg(scratch), mask]) => {
                // Lanes that are off keep this zero. The gather clears its mask as it goes.
                self.asm.emit(Vxorps, &[result; 3])?;
                self.asm.emit(if scratch.is_k() { Kmovw } else { Vmovaps }, &[Reg(scratch), mask])?;
                if scratch.is_k() {
                    let mask = WriteMask { register: scratch, zeroing: false };
                    self.asm.emit_masked(Vgatherdps, &[result, memory], Some(mask))
                } else {
                    self.asm.emit(Vgatherdps, &[result, memory, Reg(scratch)])
                }
            }
            _ => self.asm.emit_masked(inst.mnemonic, &operands, mask),
        }
    }
}

fn memory(mem: Mem, frame: &Frame, next: &mut impl FnMut() -> Place) -> Memory {
    let (base, offset) = match mem.base {
        Base::Reg(_) => (register(next(), 8), mem.offset),
        Base::Frame => (RSP, mem.offset.wrapping_add(frame.spill_bytes)),
        Base::Arguments => (RBP, mem.offset + frame.arguments()),
        Base::Pool => (RIP, mem.offset),
    };
    let index = mem.index.map_or(Register::None, |Index { reg, .. }| register(next(), reg.bytes));
    let scale = mem.index.map_or(1, |index| index.scale);
    Memory { base, index, scale, offset, bytes: mem.bytes, broadcast: mem.broadcast }
}

fn register(place: Place, bytes: u8) -> Register {
    match place {
        Place::Reg(register) => registers::name(register, bytes),
        Place::Slot(_) => unreachable!("only an operand that may be anywhere is left in its slot"),
    }
}
