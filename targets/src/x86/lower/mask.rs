//! Lowers what makes, combines and applies masks.
//!
//! With AVX-512 a mask is a bit per lane in a `k` register. With AVX2 it is a vector whose lanes
//! are all ones or all zeros.

use iced_x86::Mnemonic::{self, *};
use olc_ir::kernel::{Binary, Cond, Elem, Op, Type, Value};

use super::Lowering;
use super::float::predicate;
use super::integer::UNSIGNED_MIN;
use crate::error::{Error, Result};
use crate::regalloc::Class;
use crate::x86::inst::{Arg, Reg, Shape};

const EQUAL: [Mnemonic; 3] = [Vpcmpeqb, Vpcmpeqw, Vpcmpeqd];
const GREATER: [Mnemonic; 3] = [Vpcmpgtb, Vpcmpgtw, Vpcmpgtd];
const AND: [Mnemonic; 3] = [Kandw, Kandd, Kandq];
const OR: [Mnemonic; 3] = [Korw, Kord, Korq];

impl Lowering<'_> {
    pub(super) fn compare_lanes(&mut self, cond: Cond, a: Value, b: Value) -> Reg {
        let ty = self.ty(a);
        if ty.elem.is_float() {
            return self.compare_floats(predicate(cond), a, b);
        }
        if self.avx512 {
            let mnemonic = match cond {
                Cond::ULt | Cond::ULe => self.lane_form(ty, [Vpcmpub, Vpcmpuw, Vpcmpud]),
                _ => self.lane_form(ty, [Vpcmpb, Vpcmpw, Vpcmpd]),
            };
            let inputs = [self.reg(a).into(), self.source(mnemonic, b), Arg::Imm(predicate(cond))];
            return self.compute(mnemonic, Shape::mask(ty.lanes), &inputs);
        }
        let opposite = match cond {
            Cond::Eq => return self.commutative(self.lane_form(ty, EQUAL), a, b),
            Cond::Lt => return self.binary(self.lane_form(ty, GREATER), b, a),
            Cond::ULe => {
                let min = self.lane_form(ty, UNSIGNED_MIN);
                let a = self.reg(a);
                let b = self.source(min, b);
                let least = self.combine(min, a, b);
                return self.combine(self.lane_form(ty, EQUAL), least, a);
            }
            Cond::Ne => Cond::Eq,
            Cond::Le => Cond::Lt,
            Cond::ULt => Cond::ULe,
        };
        let fails = self.compare_lanes(opposite, b, a);
        self.complement(fails)
    }

    pub(super) fn mask_not(&mut self, a: Value) -> Reg {
        let a = self.reg(a);
        match self.avx512 {
            true => self.compute(a.shape().mask_form([Knotw, Knotd, Knotq]), a.shape(), &[a.into()]),
            false => self.complement(a),
        }
    }

    pub(super) fn mask_binary(&mut self, op: Binary, a: Value, b: Value) -> Result<Reg> {
        let (avx2, avx512) = match op {
            Binary::And => (Vpand, AND),
            Binary::Or => (Vpor, OR),
            Binary::Xor => (Vpxor, [Kxorw, Kxord, Kxorq]),
            _ => return Err(Error::not_legal(op)),
        };
        Ok(self.binary(if self.avx512 { self.shape(self.ty(a)).mask_form(avx512) } else { avx2 }, a, b))
    }

    /// A selection between vectors, masks or scalar floats.
    pub(super) fn blend(&mut self, cond: Value, a: Value, b: Value) -> Reg {
        let ty = self.ty(a);
        let mask = if ty.is_vector() { self.reg(cond) } else { self.scalar_mask(cond, ty) };
        let shape = self.shape(ty);
        if shape.class == Class::Mask {
            let a = self.reg(a);
            let b = self.reg(b);
            let on = self.combine(shape.mask_form(AND), mask, a);
            let off = self.combine(shape.mask_form([Kandnw, Kandnd, Kandnq]), mask, b);
            return self.combine(shape.mask_form(OR), on, off);
        }
        let zeroes = self.values.known(b) == Some(0);
        if !self.avx512 && ty.elem.is_int() && self.values.known(a) == Some(-1) && zeroes {
            return mask;
        }
        let forms = match (self.avx512, zeroes) {
            (true, true) => [Vmovdqu8, Vmovdqu16, Vmovaps, Vmovapd],
            (true, false) => [Vpblendmb, Vpblendmw, Vblendmps, Vblendmpd],
            (false, true) => [Vpand, Vpand, Vandps, Vandps],
            (false, false) => [Vpblendvb, Vpblendvb, Vblendvps, Vblendvps],
        };
        let mnemonic = self.lane_form(ty, forms);
        let folds = ty.is_vector() && !(self.avx512 && zeroes);
        let a = if folds { self.source(mnemonic, a) } else { self.reg(a).into() };
        let inputs = match (self.avx512, zeroes) {
            (true, true) => vec![a],
            (true, false) => vec![self.reg(b).into(), a],
            (false, true) => vec![mask.into(), a],
            (false, false) => vec![self.reg(b).into(), a, mask.into()],
        };
        let result = self.compute(mnemonic, shape, &inputs);
        if self.avx512 {
            self.guard(mask, zeroes);
        }
        result
    }

    /// A scalar condition as a mask whose first lane fits `ty`.
    fn scalar_mask(&mut self, cond: Value, ty: Type) -> Reg {
        match self.values.nearby_op(cond) {
            Some(&Op::Compare(cond, a, b)) if self.ty(a) == ty => self.compare_floats(predicate(cond), a, b),
            _ => {
                let mask = self.splat_bool(cond, self.words().of(Elem::Bool));
                if self.avx512 { mask } else { mask.xmm() }
            }
        }
    }

    pub(super) fn splat_bool(&mut self, a: Value, ty: Type) -> Reg {
        let a = self.reg(a);
        let bits = self.update(Neg, a, &[]);
        if !self.avx512 {
            return self.broadcast_general(bits, self.words());
        }
        let bits = if ty.mask_bits() == Type::I64 { self.extended(bits, true) } else { bits };
        self.mask_of_bits(bits, ty)
    }

    fn mask_of_bits(&mut self, bits: Reg, ty: Type) -> Reg {
        let shape = self.shape(ty);
        self.compute(shape.mask_move(), shape, &[bits.into()])
    }

    pub(super) fn extract_bool(&mut self, mask: Value, lane: u8) -> Reg {
        let bits = self.mask_bits(mask);
        let shifted = self.update(Shr, bits, &[Arg::Imm(lane.into())]);
        self.update(And, shifted.sized(4), &[Arg::Imm(1)])
    }

    pub(super) fn mask_bits(&mut self, mask: Value) -> Reg {
        let ty = self.ty(mask);
        let mut mask = self.reg(mask);
        if self.avx512 {
            let mnemonic = if ty.lanes < 16 { Kmovb } else { mask.shape().mask_move() };
            let bits = self.compute(mnemonic, self.shape(ty.mask_bits()), &[mask.into()]);
            return if ty.lanes < 8 {
                self.update(And, bits, &[Arg::Imm((1 << ty.lanes) - 1)])
            } else {
                bits
            };
        }
        if self.lane_bytes(ty) == 2 {
            let upper = self.block_of(mask, 1);
            mask = self.combine(Vpacksswb, mask.xmm(), upper);
        }
        let mnemonic = self.lane_form(ty, [Vpmovmskb, Vpmovmskb, Vmovmskps, Vmovmskpd]);
        self.compute(mnemonic, Shape::R32, &[mask.into()])
    }

    pub(super) fn first_lanes(&mut self, count: Value, ty: Type) -> Reg {
        let general = self.shape(ty.mask_bits());
        let count = self.reg(count).sized(general.bytes);
        if self.avx512 {
            let ones = self.integer(general, -1);
            let bits = self.combine(Bzhi, ones, count);
            return self.mask_of_bits(bits, ty);
        }
        // A lane of 64 bits is compared as two of 32.
        let parts = ty.lanes.max(self.words().lanes);
        let compared = Type { elem: Elem::int_of((self.vector.bytes / parts).into()), lanes: parts };
        let numbers: Vec<u64> = (0..parts).map(|part| (part / (parts / ty.lanes)).into()).collect();
        let numbers = self.pooled_lanes(compared, &numbers);
        let count = self.broadcast_general(count, compared);
        self.combine(self.lane_form(compared, GREATER), count, numbers)
    }

    /// A mask of all the 32-bit lanes.
    pub(super) fn full_mask(&mut self) -> Reg {
        self.constant(self.words().of(Elem::Bool), 1)
    }
}
