//! Lowers what makes, combines and applies masks.
//!
//! With AVX-512 a mask is a bit per lane in a `k` register. With AVX2 it is a vector whose lanes
//! are all ones or all zeros.

use iced_x86::Mnemonic::*;
use olc_ir::kernel::{Binary, Cond, Elem, Op, Type, Value};

use super::Lowering;
use super::float::{Widths, predicate};
use crate::error::{Error, Result};
use crate::x86::inst::{Arg, Reg, Shape};

impl Lowering<'_> {
    pub(super) fn compare_lanes(&mut self, cond: Cond, a: Value, b: Value) -> Reg {
        if self.ty(a).elem.is_float() {
            return self.compare_floats(predicate(cond), a, b);
        }
        if self.avx512 {
            let mnemonic = if matches!(cond, Cond::ULt | Cond::ULe) { Vpcmpud } else { Vpcmpd };
            let inputs = [self.reg(a).into(), self.source(mnemonic, b), Arg::Imm(predicate(cond))];
            return self.compute(mnemonic, Shape::K, &inputs);
        }
        let opposite = match cond {
            Cond::Eq => return self.commutative(Vpcmpeqd, a, b),
            Cond::Lt => return self.binary(Vpcmpgtd, b, a),
            Cond::ULe => {
                let a = self.reg(a);
                let b = self.source(Vpminud, b);
                let least = self.combine(Vpminud, a, b);
                return self.combine(Vpcmpeqd, least, a);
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
        if self.avx512 { self.compute(Knotw, Shape::K, &[a.into()]) } else { self.complement(a) }
    }

    pub(super) fn mask_binary(&mut self, op: Binary, a: Value, b: Value) -> Result<Reg> {
        let (avx2, avx512) = match op {
            Binary::And => (Vpand, Kandw),
            Binary::Or => (Vpor, Korw),
            Binary::Xor => (Vpxor, Kxorw),
            _ => return Err(Error::not_legal(op)),
        };
        Ok(self.binary(if self.avx512 { avx512 } else { avx2 }, a, b))
    }

    /// A selection between vectors, masks or scalar floats.
    pub(super) fn blend(&mut self, cond: Value, a: Value, b: Value) -> Reg {
        let ty = self.ty(a);
        let mask = if ty.is_vector() { self.reg(cond) } else { self.scalar_mask(cond, ty) };
        if self.shape(ty) == Shape::K {
            let a = self.reg(a);
            let b = self.reg(b);
            let on = self.combine(Kandw, mask, a);
            let off = self.combine(Kandnw, mask, b);
            return self.combine(Korw, on, off);
        }
        if !self.avx512 && ty.elem == Elem::I32 && self.known(a) == Some(-1) && self.known(b) == Some(0) {
            return mask;
        }
        let mnemonic = match (self.avx512, self.known(b)) {
            (true, Some(0)) => Widths(Vmovaps, Vmovapd).of(ty),
            (true, _) => Widths(Vblendmps, Vblendmpd).of(ty),
            (false, Some(0)) => Vandps,
            (false, _) => Vblendvps,
        };
        let folds = ty.is_vector() && !matches!(mnemonic, Vmovaps | Vmovapd);
        let a = if folds { self.source(mnemonic, a) } else { self.reg(a).into() };
        let inputs = match mnemonic {
            Vmovaps | Vmovapd => vec![a],
            Vandps => vec![mask.into(), a],
            Vblendvps => vec![self.reg(b).into(), a, mask.into()],
            _ => vec![self.reg(b).into(), a],
        };
        let result = self.compute(mnemonic, self.shape(ty), &inputs);
        if self.avx512 {
            self.guard(mask, inputs.len() == 1);
        }
        result
    }

    /// A scalar condition as a mask whose first lane fits `ty`.
    fn scalar_mask(&mut self, cond: Value, ty: Type) -> Reg {
        match self.nearby_op(cond) {
            Some(&Op::Compare(cond, a, b)) if self.ty(a) == ty => self.compare_floats(predicate(cond), a, b),
            _ => {
                let mask = self.splat_bool(cond);
                if self.avx512 { mask } else { mask.xmm() }
            }
        }
    }

    pub(super) fn splat_bool(&mut self, a: Value) -> Reg {
        let a = self.reg(a);
        let bits = self.update(Neg, a, &[]);
        if self.avx512 { self.compute(Kmovw, Shape::K, &[bits.into()]) } else { self.broadcast_general(bits) }
    }

    pub(super) fn extract_bool(&mut self, mask: Value, lane: u8) -> Reg {
        let bits = self.mask_bits(mask);
        let shifted = self.update(Shr, bits, &[Arg::Imm(lane.into())]);
        self.update(And, shifted, &[Arg::Imm(1)])
    }

    pub(super) fn mask_bits(&mut self, mask: Value) -> Reg {
        let ty = self.ty(mask);
        let mask = self.reg(mask);
        if !self.avx512 {
            let mnemonic = if self.lane_bytes(ty) == 4 { Vmovmskps } else { Vmovmskpd };
            return self.compute(mnemonic, Shape::R32, &[mask.into()]);
        }
        let bits = self.compute(if ty.lanes == 16 { Kmovw } else { Kmovb }, Shape::R32, &[mask.into()]);
        if ty.lanes < 8 { self.update(And, bits, &[Arg::Imm((1 << ty.lanes) - 1)]) } else { bits }
    }

    pub(super) fn first_lanes(&mut self, count: Value, ty: Type) -> Reg {
        let count = self.reg(count).sized(4);
        if self.avx512 {
            let ones = self.integer(Shape::R32, -1);
            let bits = self.combine(Bzhi, ones, count);
            return self.compute(Kmovw, Shape::K, &[bits.into()]);
        }
        let words_per_lane = u32::from(self.lane_bytes(ty) / 4);
        let numbers =
            (0..self.words().lanes.into()).flat_map(|word: u32| (word / words_per_lane).to_le_bytes());
        let numbers = self.pool(numbers.collect());
        let count = self.broadcast_general(count);
        self.combine(Vpcmpgtd, count, numbers)
    }

    /// A mask of all the 32-bit lanes.
    pub(super) fn full_mask(&mut self) -> Reg {
        self.constant(self.words().of(Elem::Bool), 1)
    }
}
