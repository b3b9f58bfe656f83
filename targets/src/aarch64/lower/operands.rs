//! Turns values into registers, and makes constants.

use olc_ir::kernel::{Binary, Elem, Op, Type, Value};

use super::Lowering;
use crate::aarch64::constants::Constant;
use crate::aarch64::forms::Size;
use crate::regalloc::{Class, VReg};

impl<'a> Lowering<'a> {
    pub(super) fn class(&self, ty: Type) -> Class {
        match ty.elem {
            Elem::Bool if ty.is_vector() && self.unit.is_sve => Class::Mask,
            _ if ty.is_vector() || ty.elem.is_float() => Class::Vector,
            _ => Class::General,
        }
    }

    pub(super) fn reg(&mut self, value: Value) -> VReg {
        let definition = self.values[value];
        let ty = self.ty(value);
        let size = self.size(ty);
        match (definition.reg, definition.op) {
            (Some(reg), _) => reg,
            (_, Some(&Op::StackAddress(slot))) => self.constant(Constant::Slots(self.slots.offsets[slot])),
            (_, Some(&Op::Const(bits))) if self.class(ty) == Class::General => self.integer(bits, size),
            (_, Some(&Op::Const(bits))) if ty.elem == Elem::Bool => self.mask(size, |_| bits != 0),
            (_, Some(&Op::Const(bits))) => self.each_lane(size, bits),
            (_, Some(Op::Lanes(lanes))) if ty.elem == Elem::Bool => self.mask(size, |lane| lanes[lane] != 0),
            (_, Some(Op::Lanes(lanes))) => self.vector(size, |lane| lanes[lane]),
            _ => unreachable!("{value} is used before it is defined"),
        }
    }

    fn constant(&mut self, constant: Constant) -> VReg {
        self.constants.vreg(&mut self.body, constant)
    }

    pub(super) fn integer(&mut self, bits: u64, size: Size) -> VReg {
        self.constant(Constant::Integer(bits, size))
    }

    pub(super) fn vector(&mut self, size: Size, bits: impl Fn(usize) -> u64) -> VReg {
        let lanes = 0..self.vector_bytes / size.bytes();
        let bytes: Vec<u8> =
            lanes.flat_map(|lane| bits(lane).to_le_bytes().into_iter().take(size.bytes())).collect();
        self.constant(Constant::Vector(bytes.repeat(self.unit.register_bytes / self.vector_bytes)))
    }

    pub(super) fn each_lane(&mut self, size: Size, bits: u64) -> VReg {
        self.vector(size, |_| bits)
    }

    pub(super) fn mask(&mut self, size: Size, is_on: impl Fn(usize) -> bool) -> VReg {
        if !self.unit.is_sve {
            return self.vector(size, |lane| u64::from(is_on(lane)).wrapping_neg());
        }
        let bits: u64 =
            (0..self.vector_bytes).map(|byte| u64::from(is_on(byte / size.bytes())) << byte).sum();
        self.constant(Constant::Predicate(bits.to_le_bytes()[..self.unit.register_bytes / 8].to_vec()))
    }

    pub(super) fn all_lanes(&mut self) -> VReg {
        self.mask(Size::B, |_| true)
    }

    /// Whether the operation being lowered is surely the last to read the value's register.
    pub(super) fn dies_here(&self, value: Value) -> bool {
        let definition = self.values[value];
        self.usage.is_used_once(value)
            && definition.reg.is_some()
            && definition.loop_depth == self.values.loop_depth
    }

    /// The operation that defines a value, if folding it into its only user saves an instruction.
    pub(super) fn foldable(&self, value: Value) -> Option<&'a Op> {
        self.values.nearby_op(value).filter(|_| self.usage.is_used_once(value))
    }

    /// The value as another that is shifted left, if an addition or an address can do that for nothing.
    pub(super) fn shifted(&self, value: Value) -> Option<(Value, i64)> {
        let &Op::Binary(op, a, b) = self.foldable(value)? else { return None };
        match (op, self.values.known(b)?) {
            (Binary::Shl, count) => Some((a, count)),
            (Binary::Mul, factor @ 1..) if factor.count_ones() == 1 => {
                Some((a, factor.trailing_zeros().into()))
            }
            _ => None,
        }
    }
}
