//! Lowers arithmetic on vectors of integers, and dot products.

use iced_x86::Mnemonic::{self, *};
use olc_ir::kernel::{Binary, Dot, Elem, Op, Type, Unary, Value};

use super::Lowering;
use super::float::Widths;
use crate::error::{Error, Result};
use crate::x86::inst::{Arg, Reg};

impl Lowering<'_> {
    pub(super) fn integer_unary(&mut self, op: Unary, a: Value) -> Result<Reg> {
        let ty = self.ty(a);
        let a = self.reg(a);
        Ok(match op {
            Unary::Neg => {
                let zero = self.constant(ty, 0);
                self.combine(Vpsubd, zero, a)
            }
            Unary::Abs => self.compute(Vpabsd, self.vector, &[a.into()]),
            Unary::Not => self.complement(a),
            _ => return Err(Error::not_legal(op)),
        })
    }

    /// Flips every bit of a vector register.
    pub(super) fn complement(&mut self, a: Reg) -> Reg {
        let xor = if self.avx512 { Vpxord } else { Vpxor };
        let ones = self.pooled_splat(xor, self.words(), u32::MAX.into());
        self.combine(xor, a, ones)
    }

    /// A whole vector of `I32`.
    pub(super) fn words(&self) -> Type {
        Type::I32.with_lanes(self.vector.bytes / 4)
    }

    pub(super) fn integer_binary(&mut self, op: Binary, a: Value, b: Value) -> Result<Reg> {
        if op == Binary::And
            && let Some(shifted) = self.shift_of_halves(a, b)
        {
            return Ok(shifted);
        }
        let bitwise = |avx2, avx512: Widths| if self.avx512 { avx512.of(self.ty(a)) } else { avx2 };
        let mnemonic = match op {
            Binary::Add => Vpaddd,
            Binary::Mul => Vpmulld,
            Binary::Min => Vpminsd,
            Binary::Max => Vpmaxsd,
            Binary::And => bitwise(Vpand, Widths(Vpandd, Vpandq)),
            Binary::Or => bitwise(Vpor, Widths(Vpord, Vporq)),
            Binary::Xor => bitwise(Vpxor, Widths(Vpxord, Vpxorq)),
            Binary::Sub => return Ok(self.binary(Vpsubd, a, b)),
            Binary::Shl => return Ok(self.shift_lanes(Vpslld, Vpsllvd, a, b)),
            Binary::Shr => return Ok(self.shift_lanes(Vpsrad, Vpsravd, a, b)),
            Binary::UShr => return Ok(self.shift_lanes(Vpsrld, Vpsrlvd, a, b)),
            Binary::Div | Binary::Rem | Binary::UDiv | Binary::URem | Binary::Scale => {
                return Err(Error::not_legal(op));
            }
        };
        Ok(self.commutative(mnemonic, a, b))
    }

    /// A shift by a byte and a `mask` of what stays within its half of the lane, as one shift of 16-bit numbers.
    fn shift_of_halves(&mut self, shifted: Value, mask: Value) -> Option<Reg> {
        const LOW_BYTES: i32 = 0x00ff_00ff;
        const HIGH_BYTES: i32 = !LOW_BYTES;
        let &Op::Binary(op, word, count) = self.nearby_op(shifted)? else { return None };
        if self.ty(shifted).elem != Elem::I32 || self.known(count) != Some(8) {
            return None;
        }
        let mnemonic = match (op, self.known(mask)? as i32) {
            (Binary::Shl, HIGH_BYTES) => Vpsllw,
            (Binary::Shr | Binary::UShr, LOW_BYTES) => Vpsrlw,
            _ => return None,
        };
        let word = self.reg(word);
        Some(self.combine(mnemonic, word, Arg::Imm(8)))
    }

    fn shift_lanes(&mut self, by_constant: Mnemonic, by_vector: Mnemonic, a: Value, count: Value) -> Reg {
        let Some(count) = self.known(count) else { return self.binary(by_vector, a, count) };
        let a = self.reg(a);
        self.combine(by_constant, a, Arg::Imm(count & 31))
    }

    /// For 256-bit vectors. NaN and what is too small convert to the least integer, which saturates to 0.
    pub(super) fn pack_bytes(&mut self, vectors: [Value; 4]) -> Reg {
        /// Each half of a vector is packed apart, and these words put the bytes back in order.
        const ORDER: [u64; 8] = [0, 4, 1, 5, 2, 6, 3, 7];
        let greatest = self.constant(self.ty(vectors[0]), f32::from(u8::MAX).to_bits().into());
        let [a, b, c, d] = vectors.map(|vector| {
            let floats = self.reg(vector);
            let limited = self.combine(Vminps, greatest, floats);
            self.compute(Vcvttps2dq, self.vector, &[limited.into()])
        });
        let low = self.combine(Vpackssdw, a, b);
        let high = self.combine(Vpackssdw, c, d);
        let bytes = self.combine(Vpackuswb, low, high);
        let order = self.constant_lanes(self.words(), &ORDER);
        self.combine(Vpermd, order, bytes)
    }

    fn accumulate(&mut self, add: Mnemonic, sum: Value, term: Reg) -> Reg {
        if self.known(sum) == Some(0) {
            return term;
        }
        // In place, an accumulator keeps its register through a loop.
        let sum = self.reg(sum);
        self.update(add, sum, &[Arg::Same, term.into()])
    }

    pub(super) fn dot(&mut self, dot: Dot, sum: Value, a: Value, b: Value) -> Result<Reg> {
        // The processors that accumulate bytes in one instruction do so for 16-bit integers too.
        let has_vnni = self.machine.has_dot(Dot::U8_I8);
        let mnemonic = match dot {
            Dot::U8_I8 => Vpdpbusd,
            Dot::BF16_BF16 => Vdpbf16ps,
            Dot::I16_I16 if has_vnni => Vpdpwssd,
            Dot::I16_I16 => {
                let pairs = self.commutative(Vpmaddwd, a, b);
                return Ok(self.accumulate(Vpaddd, sum, pairs));
            }
            Dot::U8_I8_INTO_I16 => {
                let pairs = self.binary(Vpmaddubsw, a, b);
                return Ok(self.accumulate(Vpaddw, sum, pairs));
            }
            _ => return Err(Error::not_legal(dot)),
        };
        let (a, b) = if dot.left == dot.right { self.memory_last(a, b) } else { (a, b) };
        let sum = self.reg(sum);
        let inputs = [self.reg(a).into(), self.source(mnemonic, b)];
        Ok(self.update(mnemonic, sum, &inputs))
    }
}
