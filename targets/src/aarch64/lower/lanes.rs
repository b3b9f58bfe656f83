//! Lowers the moves between scalars and lanes, and between lanes of different widths.

use olc_ir::kernel::{ByteOp, Elem, Saturate, Type, Value};

use super::Lowering;
use super::widening::Half;
use crate::aarch64::forms::{Size, neon, scalar, sve};
use crate::regalloc::VReg;

impl Lowering<'_> {
    pub(super) fn splat_lane(&mut self, vector: VReg, lane: u8, size: Size) -> VReg {
        self.compute_with(self.pick(neon::DUP_LANE, sve::DUP_LANE), size, &[vector], lane)
    }

    pub(super) fn splat(&mut self, a: Value, ty: Type) -> VReg {
        let size = self.size(ty);
        let x = self.reg(a);
        match ty.elem.is_float() {
            true => self.splat_lane(x, 0, size),
            false => self.compute(self.pick(neon::DUP, sve::DUP), size, &[x]),
        }
    }

    pub(super) fn extract(&mut self, a: Value, mut lane: u8) -> VReg {
        let ty = self.ty(a);
        let size = self.size(ty);
        let mut vector = self.reg(a);
        if ty.elem == Elem::Bool {
            vector = self.mask_as_vector(vector, size);
        }
        let reach = if ty.elem.is_float() { 1 } else { ByteOp::BLOCK / size.bytes() };
        if usize::from(lane) >= reach {
            vector = self.splat_lane(vector, std::mem::take(&mut lane), size);
        }
        if ty.elem.is_float() {
            return vector;
        }
        let bits = self.compute_with(
            if size == Size::D { neon::UMOV_X } else { neon::UMOV_W },
            size,
            &[vector],
            lane,
        );
        if ty.elem == Elem::Bool { self.compute_with(scalar::AND_IMM, Size::S, &[bits], 1) } else { bits }
    }

    pub(super) fn insert(&mut self, vector: Value, scalar: Value, lane: u8) -> VReg {
        let ty = self.ty(vector);
        let size = self.size(ty);
        let [into, new] = [vector, scalar].map(|operand| self.reg(operand));
        if self.unit.is_sve {
            let only = self.mask(size, |own| own == usize::from(lane));
            self.compute(if ty.elem.is_float() { sve::CPY_FLOAT } else { sve::CPY }, size, &[into, only, new])
        } else if ty.elem.is_float() {
            self.push(neon::INS_LANE, size, &[into, new], &[lane.into(), 0])[0]
        } else {
            self.compute_with(neon::INS, size, &[into, new], lane)
        }
    }

    /// Extends the first lanes of a vector from one size to another.
    pub(super) fn extend(&mut self, vector: VReg, from: Size, to: Size, signed: bool) -> VReg {
        if from == to {
            return vector;
        }
        let wider = match self.unit.is_sve {
            true => self.compute(if signed { sve::SUNPKLO } else { sve::UUNPKLO }, from.wider(), &[vector]),
            false => self.compute_with(if signed { neon::SSHLL } else { neon::USHLL }, from, &[vector], 0),
        };
        if !self.unit.is_sve {
            self.halves.insert(wider, Half { reg: vector, signed });
        }
        self.extend(wider, from.wider(), to, signed)
    }

    /// Packs the low bits of each lane at the start of a vector.
    pub(super) fn truncate(&mut self, vector: VReg, from: Size, to: Size) -> VReg {
        if from == to {
            return vector;
        }
        let narrower = match self.unit.is_sve {
            true => self.compute(sve::UZP1, from.narrower(), &[vector, vector]),
            false => self.compute(neon::XTN, from.narrower(), &[vector]),
        };
        self.truncate(narrower, from.narrower(), to)
    }

    pub(super) fn widen(&mut self, vector: Value, high: bool, signed: bool) -> VReg {
        let size = self.size_of(vector);
        let mut x = self.reg(vector);
        if high && !self.unit.is_sve {
            return self.compute_with(if signed { neon::SSHLL2 } else { neon::USHLL2 }, size, &[x], 0);
        } else if high && self.fills_registers() {
            return self.compute(if signed { sve::SUNPKHI } else { sve::UUNPKHI }, size.wider(), &[x]);
        } else if high {
            x = self.bytes_from(x, self.vector_bytes / 2);
        }
        self.extend(x, size, size.wider(), signed)
    }

    pub(super) fn narrow(&mut self, saturate: Saturate, a: Value, b: Value) -> VReg {
        let inputs = [a, b].map(|operand| self.reg(operand));
        self.saturate(saturate, inputs, self.size_of(a).narrower(), self.vector_bytes)
    }

    /// In each `span` of bytes, the lanes of the first input and then those of the second, saturated to `size`.
    pub(super) fn saturate(
        &mut self,
        saturate: Saturate,
        inputs: [VReg; 2],
        size: Size,
        span: usize,
    ) -> VReg {
        let is_signed = saturate == Saturate::Signed;
        if !self.unit.is_sve {
            let [first, second] =
                if is_signed { [neon::SQXTN, neon::SQXTN2] } else { [neon::SQXTUN, neon::SQXTUN2] };
            let low = self.compute(first, size, &inputs[..1]);
            return self.compute(second, size, &[low, inputs[1]]);
        }
        let least: i64 = if is_signed { -1 << (size.bits() - 1) } else { 0 };
        let greatest = least + (1 << size.bits()) - 1;
        let [least, greatest] = [least, greatest].map(|limit| self.each_lane(size.wider(), limit as u64));
        let [a, b] = inputs.map(|wide| {
            let raised = self.compute(sve::SMAX, size.wider(), &[wide, least]);
            self.compute(sve::SMIN, size.wider(), &[raised, greatest])
        });
        let bytes = self.vector_bytes;
        let pick = |byte: usize| {
            let source = 2 * (byte % span) - byte % size.bytes();
            (source / span * bytes + byte / span * span + source % span) as u8
        };
        self.shuffle_bytes(a, b, (0..bytes).map(pick).collect())
    }

    pub(super) fn pack_bytes(&mut self, saturate: Saturate, [a, b, c, d]: [Value; 4]) -> VReg {
        let halves = [[a, b], [c, d]].map(|pair| {
            let words = pair.map(|floats| self.truncate_floats(floats));
            self.saturate(Saturate::Signed, words, Size::H, self.vector_bytes)
        });
        self.saturate(saturate, halves, Size::B, self.vector_bytes)
    }
}
