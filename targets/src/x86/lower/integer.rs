//! Lowers arithmetic on vectors of integers, and dot products.

use iced_x86::Mnemonic::{self, *};
use olc_ir::kernel::{Binary, Dot, Elem, Op, Type, Unary, Value};

use super::Lowering;
use super::float::Widths;
use crate::error::{Error, Result};
use crate::x86::inst::{Arg, Reg};

const SUBTRACT: [Mnemonic; 3] = [Vpsubb, Vpsubw, Vpsubd];
pub(super) const UNSIGNED_MIN: [Mnemonic; 3] = [Vpminub, Vpminuw, Vpminud];

impl Lowering<'_> {
    pub(super) fn integer_unary(&mut self, op: Unary, a: Value) -> Result<Reg> {
        let ty = self.ty(a);
        let a = self.reg(a);
        Ok(match op {
            Unary::Neg => {
                let zero = self.constant(ty, 0);
                self.combine(self.lane_form(ty, SUBTRACT), zero, a)
            }
            Unary::Abs => {
                self.compute(self.lane_form(ty, [Vpabsb, Vpabsw, Vpabsd]), self.vector, &[a.into()])
            }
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
        let ty = self.ty(a);
        let bitwise = |avx2, avx512: Widths| if self.avx512 { avx512.of(ty) } else { avx2 };
        let mnemonic = match (op, ty.elem) {
            (Binary::Mul | Binary::Shl | Binary::Shr | Binary::UShr, Elem::I8)
            | (Binary::Div | Binary::Rem | Binary::UDiv | Binary::URem | Binary::Scale, _) => {
                return Err(Error::not_legal(op));
            }
            (Binary::Add, _) => self.lane_form(ty, [Vpaddb, Vpaddw, Vpaddd]),
            (Binary::Sub, _) => self.lane_form(ty, SUBTRACT),
            (Binary::Mul, Elem::I16) => Vpmullw,
            (Binary::Mul, _) => Vpmulld,
            (Binary::Min, _) => self.lane_form(ty, [Vpminsb, Vpminsw, Vpminsd]),
            (Binary::Max, _) => self.lane_form(ty, [Vpmaxsb, Vpmaxsw, Vpmaxsd]),
            (Binary::UMin, _) => self.lane_form(ty, UNSIGNED_MIN),
            (Binary::UMax, _) => self.lane_form(ty, [Vpmaxub, Vpmaxuw, Vpmaxud]),
            (Binary::AddSat, _) => self.lane_form(ty, [Vpaddsb, Vpaddsw]),
            (Binary::SubSat, _) => self.lane_form(ty, [Vpsubsb, Vpsubsw]),
            (Binary::UAddSat, _) => self.lane_form(ty, [Vpaddusb, Vpaddusw]),
            (Binary::USubSat, _) => self.lane_form(ty, [Vpsubusb, Vpsubusw]),
            (Binary::UAverage, _) => self.lane_form(ty, [Vpavgb, Vpavgw]),
            (Binary::MulHigh, Elem::I16) => Vpmulhw,
            (Binary::UMulHigh, Elem::I16) => Vpmulhuw,
            (Binary::MulHigh, _) => return Ok(self.high_products(Vpmuldq, a, b)),
            (Binary::UMulHigh, _) => return Ok(self.high_products(Vpmuludq, a, b)),
            (Binary::MulHighRound, _) => Vpmulhrsw,
            (Binary::And, _) => bitwise(Vpand, Widths(Vpandd, Vpandq)),
            (Binary::Or, _) => bitwise(Vpor, Widths(Vpord, Vporq)),
            (Binary::Xor, _) => bitwise(Vpxor, Widths(Vpxord, Vpxorq)),
            (Binary::Shl, Elem::I16) => return Ok(self.shift_lanes(Vpsllw, Vpsllvw, a, b)),
            (Binary::Shr, Elem::I16) => return Ok(self.shift_lanes(Vpsraw, Vpsravw, a, b)),
            (Binary::UShr, Elem::I16) => return Ok(self.shift_lanes(Vpsrlw, Vpsrlvw, a, b)),
            (Binary::Shl, _) => return Ok(self.shift_lanes(Vpslld, Vpsllvd, a, b)),
            (Binary::Shr, _) => return Ok(self.shift_lanes(Vpsrad, Vpsravd, a, b)),
            (Binary::UShr, _) => return Ok(self.shift_lanes(Vpsrld, Vpsrlvd, a, b)),
        };
        Ok(match op {
            Binary::Sub | Binary::SubSat | Binary::USubSat => self.binary(mnemonic, a, b),
            _ => self.commutative(mnemonic, a, b),
        })
    }

    /// The high halves of the products of words. `multiply` gives the full products of the even ones.
    fn high_products(&mut self, multiply: Mnemonic, a: Value, b: Value) -> Reg {
        const WORD_BITS: Arg = Arg::Imm(32);
        let [[even_a, odd_a], [even_b, odd_b]] = [a, b].map(|factor| {
            let words = self.reg(factor);
            [
                words,
                if self.values.known(factor).is_some() {
                    words
                } else {
                    self.combine(Vpsrlq, words, WORD_BITS)
                },
            ]
        });
        let even = self.combine(multiply, even_a, even_b);
        let odd = self.combine(multiply, odd_a, odd_b);
        let lowered = self.combine(Vpsrlq, even, WORD_BITS);
        let is_odd: Vec<_> = (0..self.words().lanes).map(|word| word % 2 == 1).collect();
        self.blend_words(lowered, odd, &is_odd)
    }

    /// A shift by a byte and a `mask` of what stays within its half of the lane, as one shift of 16-bit numbers.
    fn shift_of_halves(&mut self, shifted: Value, mask: Value) -> Option<Reg> {
        const LOW_BYTES: i32 = 0x00ff_00ff;
        const HIGH_BYTES: i32 = !LOW_BYTES;
        let &Op::Binary(op, word, count) = self.values.nearby_op(shifted)? else { return None };
        if self.ty(shifted).elem != Elem::I32 || self.values.known(count) != Some(8) {
            return None;
        }
        let mnemonic = match (op, self.values.known(mask)? as i32) {
            (Binary::Shl, HIGH_BYTES) => Vpsllw,
            (Binary::Shr | Binary::UShr, LOW_BYTES) => Vpsrlw,
            _ => return None,
        };
        let word = self.reg(word);
        Some(self.combine(mnemonic, word, Arg::Imm(8)))
    }

    fn shift_lanes(&mut self, by_constant: Mnemonic, by_vector: Mnemonic, a: Value, count: Value) -> Reg {
        let Some(count) = self.values.known(count) else { return self.binary(by_vector, a, count) };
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
        if self.values.known(sum) == Some(0) {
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
