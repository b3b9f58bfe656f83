//! Turns values into operands: registers, immediates, pooled constants and folded addresses.

use iced_x86::Mnemonic::{self, Lea, Mov, Vbroadcastsd, Vbroadcastss, Vmovsd, Vmovss, Vmovups, Vxorps};
use olc_ir::kernel::{Access, Binary, Elem, Op, Type, Value};

use super::Lowering;
use crate::regalloc::Class;
use crate::x86::forms::can_broadcast;
use crate::x86::inst::{Arg, Base, Index, Mem, Reg, Shape};

impl<'a> Lowering<'a> {
    /// The value in a register. A constant gets a new one, so ask just before the use.
    pub(super) fn reg(&mut self, value: Value) -> Reg {
        let definition = self.values[value];
        let ty = self.ty(value);
        match (definition.reg, definition.op, self.frame_offset(value)) {
            (Some(reg), ..) => reg,
            (_, _, Some(offset)) => self.compute(Lea, Shape::R64, &[Mem::new(Base::Frame, offset, 0).into()]),
            (_, Some(&Op::Const(bits)), _) => self.constant(ty, bits),
            (_, Some(Op::Lanes(lanes)), _) => self.constant_lanes(ty, lanes),
            _ => unreachable!("{value} is used before it is defined"),
        }
    }

    /// The value as the last source of an instruction, which may be in memory.
    pub(super) fn source(&mut self, mnemonic: Mnemonic, value: Value) -> Arg {
        let ty = self.ty(value);
        if !self.is_in_memory(value) {
            // A spill slot will do, where the operand's size in memory is that of its register.
            let reg = self.reg(value);
            let whole = reg.shape() == self.vector || reg.vreg.class() == Class::General;
            return if whole { Arg::Anywhere(reg) } else { reg.into() };
        }
        let whole = if ty.is_vector() { self.vector.bytes } else { self.lane_bytes(ty) };
        match self.values[value].op {
            Some(&Op::Const(bits)) => self.pooled_splat(mnemonic, ty, bits).into(),
            Some(Op::Lanes(lanes)) => self.pooled_lanes(ty, lanes).into(),
            Some(&Op::Load(access)) => self.memory(access, whole).into(),
            Some(&Op::LoadSplat(access)) if can_broadcast(mnemonic) => {
                Mem { broadcast: true, ..self.memory(access, self.lane_bytes(ty)) }.into()
            }
            _ => self.reg(value).into(),
        }
    }

    /// Like [`Self::source`], for an integer instruction that also takes an immediate.
    pub(super) fn source_or_immediate(&mut self, mnemonic: Mnemonic, value: Value) -> Arg {
        match self.immediate(value) {
            Some(immediate) => Arg::Imm(immediate.into()),
            None => self.source(mnemonic, value),
        }
    }

    /// Whether the value is best read from memory by the instruction that is being lowered.
    pub(super) fn is_in_memory(&self, value: Value) -> bool {
        let ty = self.ty(value);
        let folds = |access: &Access| self.can_reload(value, access) && self.usage.is_used_once(value);
        match self.values[value].op {
            Some(Op::Const(_) | Op::Lanes(_)) => {
                ty.elem != Elem::Bool && self.shape(ty).class != Class::General
            }
            Some(Op::Load(access)) => folds(access),
            Some(Op::LoadSplat(access)) => {
                self.avx512 && ty.is_vector() && !ty.elem.is_narrow() && folds(access)
            }
            _ => false,
        }
    }

    /// Whether the memory that a value was loaded from still holds its lanes, bit for bit.
    pub(super) fn can_reload(&self, value: Value, access: &Access) -> bool {
        access.mask.is_none()
            && access.format.bytes() == self.ty(value).elem.dtype().bytes()
            && self.values[value].epoch == self.values.epoch
    }

    /// Orders the operands of a commutative operation so that the second needs no register.
    pub(super) fn memory_last(&self, a: Value, b: Value) -> (Value, Value) {
        let folds = |value| self.is_in_memory(value) || self.immediate(value).is_some();
        if folds(a) && !folds(b) { (b, a) } else { (a, b) }
    }

    pub(super) fn immediate(&self, value: Value) -> Option<i32> {
        self.values
            .known(value)
            .filter(|_| self.shape(self.ty(value)).class == Class::General)?
            .try_into()
            .ok()
    }

    /// Leaves the flags alone, as `xor` would not.
    pub(super) fn integer(&mut self, shape: Shape, value: i64) -> Reg {
        let narrowest = if u32::try_from(value).is_ok() { Shape::R32 } else { shape };
        self.compute(Mov, narrowest, &[Arg::Imm(value)]).sized(shape.bytes)
    }

    pub(super) fn constant(&mut self, ty: Type, bits: u64) -> Reg {
        let (ty, bits) = at_least_words(ty, bits);
        let shape = self.shape(ty);
        let bytes = self.lane_bytes(ty);
        if shape.class == Class::General {
            self.integer(shape, bits as i64)
        } else if ty.elem == Elem::Bool {
            self.constant_lanes(ty, &vec![bits; ty.lanes.into()])
        } else if bits == 0 {
            self.compute(Vxorps, Shape::XMM, &[Arg::Same, Arg::Same]).sized(shape.bytes)
        } else {
            let mnemonic = match (ty.is_vector(), bytes) {
                (true, 4) => Vbroadcastss,
                (true, _) => Vbroadcastsd,
                (false, 4) => Vmovss,
                (false, _) => Vmovsd,
            };
            let element = self.pool(bits.to_le_bytes()[..bytes.into()].to_vec());
            self.compute(mnemonic, shape, &[element.into()])
        }
    }

    pub(super) fn constant_lanes(&mut self, ty: Type, lanes: &[u64]) -> Reg {
        let shape = self.shape(ty);
        if shape.class == Class::Mask {
            let bits = lanes.iter().rev().fold(0u64, |bits, &lane| bits << 1 | lane);
            let bits = self.pool(bits.to_le_bytes()[..shape.bytes.into()].to_vec());
            return self.compute(shape.mask_move(), shape, &[bits.into()]);
        }
        let lanes = self.pooled_lanes(ty, lanes);
        self.compute(Vmovups, self.vector, &[lanes.into()])
    }

    pub(super) fn pooled_lanes(&mut self, ty: Type, lanes: &[u64]) -> Mem {
        let bytes = self.lane_bytes(ty).into();
        let filled = lanes.iter().map(|&lane| if ty.elem == Elem::Bool { lane.wrapping_neg() } else { lane });
        self.pool(filled.flat_map(|lane| lane.to_le_bytes().into_iter().take(bytes)).collect())
    }

    /// A constant with equal lanes, as the memory operand of `mnemonic`.
    pub(super) fn pooled_splat(&mut self, mnemonic: Mnemonic, ty: Type, bits: u64) -> Mem {
        let (ty, bits) = at_least_words(ty, bits);
        let broadcast = ty.is_vector() && self.avx512 && can_broadcast(mnemonic);
        let lanes = if broadcast { 1 } else { ty.lanes.into() };
        Mem { broadcast, ..self.pooled_lanes(ty, &vec![bits; lanes]) }
    }

    pub(super) fn pool(&mut self, bytes: Vec<u8>) -> Mem {
        let size = bytes.len();
        let pool = &mut self.body.pool;
        let offset = *self.pooled.entry(bytes).or_insert_with_key(|bytes| {
            let start = pool.len().next_multiple_of(size);
            pool.resize(start, 0);
            pool.extend(bytes);
            start as i32
        });
        Mem::new(Base::Pool, offset, size as u8)
    }

    /// Where in the frame a value points, if that is fixed.
    pub(super) fn frame_offset(&self, value: Value) -> Option<i32> {
        let (base, offset) = self.values.without_constants(value, 0);
        let &Op::StackAddress(slot) = self.values[base].op? else { return None };
        self.slots.offsets[slot].checked_add(offset)
    }

    pub(super) fn memory(&mut self, access: Access, bytes: u8) -> Mem {
        let (address, offset) = self.values.without_constants(access.address, access.offset);
        match self.values.nearby_op(address).and_then(Op::as_sum) {
            Some([a, b]) => Mem { bytes, ..self.sum(a, b, offset) },
            _ => self.based(address, offset, bytes),
        }
    }

    /// `a + b + offset` as an address.
    pub(super) fn sum(&mut self, a: Value, b: Value, offset: i32) -> Mem {
        let (a, offset) = self.values.without_constants(a, offset);
        let (b, offset) = self.values.without_constants(b, offset);
        let swap = self.frame_offset(b).is_some() || (self.scaled(a).1 > 1 && self.scaled(b).1 == 1);
        let (base, index) = if swap { (b, a) } else { (a, b) };
        let (index, scale) = self.scaled(index);
        let index = Some(Index { reg: self.reg(index).sized(8), scale });
        Mem { index, ..self.based(base, offset, 0) }
    }

    pub(super) fn based(&mut self, base: Value, offset: i32, bytes: u8) -> Mem {
        match self.frame_offset(base).and_then(|start| start.checked_add(offset)) {
            Some(offset) => Mem::new(Base::Frame, offset, bytes),
            None => Mem::new(Base::Reg(self.reg(base).sized(8)), offset, bytes),
        }
    }

    /// The value as an index and a scale that an address can apply.
    fn scaled(&self, value: Value) -> (Value, u8) {
        let Some(&Op::Binary(op, a, b)) = self.values.nearby_op(value) else { return (value, 1) };
        match (op, self.immediate(a), self.immediate(b)) {
            (Binary::Shl, _, Some(count @ 1..=3)) => (a, 1 << count),
            (Binary::Mul, _, Some(scale @ (2 | 4 | 8))) => (a, scale as u8),
            (Binary::Mul, Some(scale @ (2 | 4 | 8)), _) => (b, scale as u8),
            _ => (value, 1),
        }
    }
}

/// A constant with equal lanes, in lanes of no less than 32 bits. Only those are broadcast by a load alone.
fn at_least_words(ty: Type, bits: u64) -> (Type, u64) {
    match ty.elem {
        Elem::I8 => (ty.reinterpreted(Elem::I32), bits * 0x0101_0101),
        Elem::I16 => (ty.reinterpreted(Elem::I32), bits * 0x0001_0001),
        _ => (ty, bits),
    }
}
