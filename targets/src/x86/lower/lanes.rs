//! Lowers what moves data between scalars and lanes, and between lanes of different widths.

use iced_x86::Mnemonic::*;
use olc_ir::kernel::{Access, Elem, Op, Saturate, Type, Value};

use super::Lowering;
use super::float::Widths;
use crate::x86::inst::{Arg, Reg, Shape};

impl Lowering<'_> {
    pub(super) fn splat(&mut self, a: Value, ty: Type) -> Reg {
        if ty.elem.is_narrow() {
            let a = self.reg(a);
            return self.broadcast_general(a, ty);
        }
        let mnemonic = Widths(Vbroadcastss, Vbroadcastsd).of(ty);
        match self.source(mnemonic, a) {
            Arg::Anywhere(reg) if ty.elem.is_int() => self.broadcast_general(reg, ty),
            source => self.compute(mnemonic, self.vector, &[source]),
        }
    }

    /// The low bits of `a` in every lane of `ty`.
    pub(super) fn broadcast_general(&mut self, a: Reg, ty: Type) -> Reg {
        let broadcast = self.lane_form(ty, [Vpbroadcastb, Vpbroadcastw, Vpbroadcastd, Vpbroadcastq]);
        let a =
            if self.avx512 { a } else { self.compute(Widths(Vmovd, Vmovq).of(ty), Shape::XMM, &[a.into()]) };
        self.compute(broadcast, self.vector, &[a.into()])
    }

    pub(super) fn extract(&mut self, a: Value, lane: u8) -> Reg {
        let ty = self.ty(a);
        let a = self.reg(a);
        let per_block = 16 / self.lane_bytes(ty);
        let block = self.block_of(a, lane / per_block);
        let lane = lane % per_block;
        let shape = self.shape(ty.lane_scalar());
        let mnemonic = match (ty.elem.is_float(), lane) {
            (true, 0) => return block,
            (false, 0) if !ty.elem.is_narrow() => {
                return self.compute(Widths(Vmovd, Vmovq).of(ty), shape, &[block.into()]);
            }
            (true, _) => Widths(Vpermilps, Vpermilpd).of(ty),
            (false, _) => self.lane_form(ty, [Vpextrb, Vpextrw, Vpextrd, Vpextrq]),
        };
        self.compute(mnemonic, shape, &[block.into(), Arg::Imm(lane.into())])
    }

    pub(super) fn block_of(&mut self, a: Reg, block: u8) -> Reg {
        if block == 0 {
            return a.xmm();
        }
        let mnemonic = if self.avx512 { Vextractf32x4 } else { Vextractf128 };
        self.compute(mnemonic, Shape::XMM, &[a.into(), Arg::Imm(block.into())])
    }

    pub(super) fn insert(&mut self, vector: Value, scalar: Value, lane: u8) -> Reg {
        let ty = self.ty(vector);
        let takes: Vec<_> = (0..self.vector.bytes).map(|byte| byte / self.lane_bytes(ty) == lane).collect();
        let vector = self.reg(vector);
        let repeated = self.splat(scalar, ty);
        self.blend_bytes(vector, repeated, &takes)
    }

    pub(super) fn narrow(&mut self, saturate: Saturate, a: Value, b: Value) -> Reg {
        /// Each block takes 64 bits from each operand, and these put them back in order.
        const ORDER_OF_FOUR: Arg = Arg::Imm(0b11_01_10_00);
        const ORDER_OF_EIGHT: [u64; 8] = [0, 2, 4, 6, 1, 3, 5, 7];
        let mnemonic = match (saturate, self.ty(a).elem) {
            (Saturate::Signed, Elem::I16) => Vpacksswb,
            (Saturate::Signed, _) => Vpackssdw,
            (Saturate::Unsigned, Elem::I16) => Vpackuswb,
            (Saturate::Unsigned, _) => Vpackusdw,
        };
        let packed = self.binary(mnemonic, a, b);
        if self.vector.bytes == 32 {
            return self.combine(Vpermq, packed, ORDER_OF_FOUR);
        }
        let order = self.constant_lanes(self.words().reinterpreted(Elem::I64), &ORDER_OF_EIGHT);
        self.combine(Vpermq, order, packed)
    }

    pub(super) fn widen(&mut self, vector: Value, high: bool, signed: bool) -> Reg {
        let forms = if signed { [Vpmovsxbw, Vpmovsxwd] } else { [Vpmovzxbw, Vpmovzxwd] };
        let half = self.half_of(vector, high);
        self.compute(self.lane_form(self.ty(vector), forms), self.vector, &[half])
    }

    /// Half of a vector, from memory if it has just been loaded.
    fn half_of(&mut self, vector: Value, high: bool) -> Arg {
        let bytes = self.vector.bytes / 2;
        if let Some(&Op::Load(access)) = self.values[vector].op
            && self.can_reload(vector, &access)
        {
            let offset = access.offset + if high { bytes.into() } else { 0 };
            return self.memory(Access { offset, ..access }, bytes).into();
        }
        let whole = self.reg(vector);
        let half = match (high, bytes) {
            (false, _) => whole.sized(bytes),
            (true, 16) => self.block_of(whole, 1),
            (true, _) => self.compute(Vextracti64x4, Shape::vector(bytes), &[whole.into(), Arg::Imm(1)]),
        };
        half.into()
    }
}
