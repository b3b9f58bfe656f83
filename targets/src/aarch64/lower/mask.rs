//! Lowers the operations that make, combine and apply masks.

use olc_ir::kernel::{Binary, Cond, Elem, Type, Value};

use super::Lowering;
use super::shuffle::ZERO_BYTE;
use crate::aarch64::forms::{Size, neon, scalar, sve};
use crate::error::{Error, Result};
use crate::regalloc::VReg;

impl Lowering<'_> {
    pub(super) fn mask_not(&mut self, a: Value) -> VReg {
        if !self.unit.is_sve {
            return self.apply(neon::NOT, [a]);
        }
        let inputs = [self.reg(a), self.all_lanes()];
        self.compute(sve::EOR_MASK, Size::B, &inputs)
    }

    pub(super) fn mask_binary(&mut self, op: Binary, a: Value, b: Value) -> Result<VReg> {
        let form = match op {
            Binary::And => self.pick(neon::AND, sve::AND_MASK),
            Binary::Or => self.pick(neon::ORR, sve::ORR_MASK),
            Binary::Xor => self.pick(neon::EOR, sve::EOR_MASK),
            _ => return Err(Error::not_legal(op)),
        };
        Ok(self.apply(form, [a, b]))
    }

    /// The instructions ask whether their first operand is the greater.
    pub(super) fn compare_lanes(&mut self, cond: Cond, a: Value, b: Value) -> VReg {
        let ty = self.ty(a);
        let form = match (cond, ty.elem.is_float()) {
            (Cond::Ne, _) if !self.unit.is_sve => {
                let equal = self.compare_lanes(Cond::Eq, a, b);
                return self.compute(neon::NOT, Size::B, &[equal]);
            }
            (Cond::Ne, true) => sve::FCMNE,
            (Cond::Ne, false) => sve::CMPNE,
            (Cond::Eq, true) => self.pick(neon::FCMEQ, sve::FCMEQ),
            (Cond::Lt, true) => self.pick(neon::FCMGT, sve::FCMGT),
            (Cond::Le, true) => self.pick(neon::FCMGE, sve::FCMGE),
            (Cond::Eq, false) => self.pick(neon::CMEQ, sve::CMPEQ),
            (Cond::Lt, false) => self.pick(neon::CMGT, sve::CMPGT),
            (Cond::Le, false) => self.pick(neon::CMGE, sve::CMPGE),
            (Cond::ULt, _) => self.pick(neon::CMHI, sve::CMPHI),
            (Cond::ULe, _) => self.pick(neon::CMHS, sve::CMPHS),
        };
        self.apply(form, [b, a])
    }

    /// On NEON, the result takes the mask's register.
    pub(super) fn blend(&mut self, mask: VReg, on: VReg, off: VReg, size: Size) -> VReg {
        self.compute(self.pick(neon::BSL, sve::SEL), size, &[mask, on, off])
    }

    pub(super) fn select_lanes(&mut self, cond: Value, a: Value, b: Value) -> VReg {
        let ty = self.ty(a);
        match self.unit.is_sve {
            true if ty.elem == Elem::Bool => self.apply(sve::SEL_MASK, [cond, a, b]),
            true => self.apply(sve::SEL, [cond, a, b]),
            false if self.values.known(b) == Some(0) => self.apply(neon::AND, [cond, a]),
            false if self.dies_here(cond) => self.apply(neon::BSL, [cond, a, b]),
            false => self.apply(neon::BIT, [b, a, cond]),
        }
    }

    /// A vector with all ones in each lane that is on.
    pub(super) fn mask_as_vector(&mut self, mask: VReg, size: Size) -> VReg {
        if self.unit.is_sve { self.compute_with(sve::CPY_IMM, size, &[mask], -1) } else { mask }
    }

    pub(super) fn vector_as_mask(&mut self, vector: VReg, size: Size) -> VReg {
        if self.unit.is_sve { self.compute(sve::CMPNE_ZERO, size, &[vector]) } else { vector }
    }

    pub(super) fn splat_bool(&mut self, flag: Value, ty: Type) -> VReg {
        let ones = self.apply(scalar::NEG, [flag]);
        let vector = self.compute(self.pick(neon::DUP, sve::DUP), Size::S, &[ones]);
        self.vector_as_mask(vector, self.size(ty))
    }

    pub(super) fn first_lanes(&mut self, count: Value, ty: Type) -> VReg {
        let size = self.size(ty);
        if let Some(count) = self.values.known(count) {
            return self.mask(size, |lane| (lane as i64) < count);
        }
        let count = self.reg(count);
        if self.unit.is_sve {
            return self.compute(sve::WHILELT, size, &[count]);
        }
        let counts = self.compute(neon::DUP, size, &[count]);
        let numbers = self.vector(size, |lane| lane as u64);
        self.compute(neon::CMHI, size, &[counts, numbers])
    }

    pub(super) fn mask_bits(&mut self, mask: Value) -> VReg {
        let ty = self.ty(mask);
        let size = self.size(ty);
        let on = self.reg(mask);
        if u32::from(ty.lanes) > size.bits() || size == Size::D {
            return self.bits_by_multiplying(on, size);
        }
        let weights = self.vector(size, |lane| 1 << lane);
        let total = if self.unit.is_sve {
            self.compute(sve::ORV, size, &[on, weights])
        } else {
            let kept = self.compute(neon::AND, size, &[on, weights]);
            self.compute(neon::ADDV, size, &[kept])
        };
        self.compute(scalar::FMOV_W_S, Size::S, &[total])
    }

    /// Gives each lane a byte with its bit among eight, and adds the bytes of each such eight.
    fn bits_by_multiplying(&mut self, mask: VReg, size: Size) -> VReg {
        const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
        let lanes = self.vector_bytes / size.bytes();
        let vector = self.mask_as_vector(mask, size);
        let flags = self
            .pick_bytes(vector, |byte| if byte < lanes { (byte * size.bytes()) as u8 } else { ZERO_BYTE });
        let weights = self.vector(Size::B, |byte| 1 << (byte % 8));
        let bits = self.compute(self.pick(neon::AND, sve::AND), Size::B, &[flags, weights]);
        let packed = if self.unit.is_sve {
            let each_byte = self.each_lane(Size::D, EACH_BYTE);
            let sums = self.compute(sve::MUL, Size::D, &[bits, each_byte]);
            self.pick_bytes(sums, |byte| if 8 * byte < lanes { 8 * byte as u8 + 7 } else { ZERO_BYTE })
        } else {
            let zero = self.each_lane(Size::B, 0);
            (0..3).fold(bits, |bits, _| self.compute(neon::ADDP, Size::B, &[bits, zero]))
        };
        self.compute(scalar::FMOV_X_D, Size::D, &[packed])
    }
}
