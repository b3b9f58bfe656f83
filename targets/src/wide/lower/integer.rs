//! Lowers arithmetic on vectors of integers, and dot products.

use iced_x86::Mnemonic::{self, *};
use olc_ir::kernel::{Binary, Dot, Type, Unary, Value};

use super::Lowering;
use super::float::Widths;
use crate::error::{Error, Result};
use crate::wide::inst::{Arg, Reg, Shape};
use crate::wide::registers::Class;

impl Lowering<'_> {
    pub(super) fn integer_unary(&mut self, op: Unary, a: Value) -> Result<Reg> {
        let (ty, a) = (self.ty(a), self.reg(a));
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
        Type::I32.with_lanes(self.vector.1 / 4)
    }

    pub(super) fn integer_binary(&mut self, op: Binary, a: Value, b: Value) -> Result<Reg> {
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
            Binary::Div | Binary::Rem => return Ok(self.divide_lanes(op, a, b)),
            Binary::UDiv | Binary::URem | Binary::Scale => return Err(Error::not_legal(op)),
        };
        Ok(self.commutative(mnemonic, a, b))
    }

    fn shift_lanes(&mut self, by_constant: Mnemonic, by_vector: Mnemonic, a: Value, count: Value) -> Reg {
        let Some(count) = self.known(count) else { return self.binary(by_vector, a, count) };
        let a = self.reg(a);
        self.combine(by_constant, a, Arg::Imm(count & 31))
    }

    /// Divides each half as `f64`, whose rounding cannot carry a 32-bit quotient past an integer.
    fn divide_lanes(&mut self, op: Binary, a: Value, b: Value) -> Reg {
        let (vector, half) = (self.vector, Shape(Class::Vector, self.vector.1 / 2));
        let (extract, insert) = match (self.avx512, half.1) {
            (false, _) => (Vextracti128, Vinserti128),
            (true, 16) => (Vextracti32x4, Vinserti32x4),
            (true, _) => (Vextracti32x8, Vinserti32x8),
        };
        let (a, b) = (self.reg(a), self.reg(b));
        let [low, high] = [false, true].map(|upper| {
            let [a, b] = [a, b].map(|x| {
                let part = if upper {
                    self.compute(extract, half, &[x.into(), Arg::Imm(1)])
                } else {
                    x.sized(half.1)
                };
                self.compute(Vcvtdq2pd, vector, &[part.into()])
            });
            let quotient = self.combine(Vdivpd, a, b);
            self.compute(Vcvttpd2dq, half, &[quotient.into()])
        });
        let quotient = self.compute(insert, vector, &[low.sized(vector.1).into(), high.into(), Arg::Imm(1)]);
        if op == Binary::Div {
            return quotient;
        }
        let whole = self.combine(Vpmulld, quotient, b);
        self.combine(Vpsubd, a, whole)
    }

    fn accumulate(&mut self, add: Mnemonic, sum: Value, term: Reg) -> Reg {
        if self.known(sum) == Some(0) {
            return term;
        }
        let sum = self.reg(sum);
        self.combine(add, sum, term)
    }

    pub(super) fn dot(&mut self, kind: Dot, sum: Value, a: Value, b: Value) -> Reg {
        let (mnemonic, (a, b)) = match kind {
            Dot::Bytes => (Vpdpbusd, (a, b)),
            Dot::BFloats => (Vdpbf16ps, self.memory_last(a, b)),
            Dot::Words if self.machine.int8_dot => (Vpdpwssd, self.memory_last(a, b)),
            Dot::Words => {
                let pairs = self.commutative(Vpmaddwd, a, b);
                return self.accumulate(Vpaddd, sum, pairs);
            }
            Dot::BytePairs => {
                let pairs = self.binary(Vpmaddubsw, a, b);
                return self.accumulate(Vpaddw, sum, pairs);
            }
        };
        let (sum, inputs) = (self.reg(sum), [self.reg(a).into(), self.source(mnemonic, b)]);
        self.update(mnemonic, sum, &inputs)
    }
}
