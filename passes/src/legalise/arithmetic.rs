//! Expands the arithmetic that a machine lacks.

use olc_ir::DType;
use olc_ir::kernel::{Binary, Dot, Elem, Op, Unary, Value};

use super::{Legaliser, halves};

impl Legaliser<'_> {
    /// One lane of `a`. A scalar is its own lane.
    pub(super) fn extract(&mut self, a: Value, lane: u8) -> Value {
        let ty = self.b.ty(a);
        match self.constant_lane(a, lane) {
            Some(bits) => self.b.op(Op::Const(bits), ty.lane_scalar()),
            None if ty.is_vector() => self.b.extract(a, lane),
            None => a,
        }
    }

    pub(super) fn unary(&mut self, op: Unary, a: Value) -> Value {
        match op {
            Unary::RoundF16 if !self.machine.f16 => halves::round_to_f16(&mut self.b, a),
            Unary::RoundBF16 => halves::round_to_bf16(&mut self.b, a),
            _ => self.b.unary(op, a),
        }
    }

    pub(super) fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        use Binary::*;
        let ty = self.b.ty(a);
        let constant = self.b.as_int(b);
        match op {
            Scale if !self.machine.scale => self.scale(a, b),
            Div | Rem | UDiv | URem if ty.elem.is_int() && ty.is_vector() => self.divide(op, a, b),
            // Folding can move operands outwards, and the division must not follow them past its guard.
            Div | Rem | UDiv | URem if ty.elem.is_int() && constant.is_none_or(|divisor| divisor <= 0) => {
                self.pinned(Op::Binary(op, a, b), ty)
            }
            Shl | Shr | UShr if ty.elem.is_narrow() => self.shift_narrow(op, a, b),
            Mul if ty.elem == Elem::I8 && !self.machine.multiplies_bytes => self.multiply_bytes(a, b),
            Shl | Shr | UShr if ty.is_vector() && constant.is_none() && !self.machine.permute => {
                self.lane_by_lane(op, a, b)
            }
            // Masks that stay constant make the branches of a masked access fold away.
            And | Or if ty.elem == Elem::Bool && ty.is_vector() => {
                let (Some(x), Some(y)) = (self.b.as_lanes(a), self.b.as_lanes(b)) else {
                    return self.b.binary(op, a, b);
                };
                let lanes = x.iter().zip(y).map(|(x, y)| if op == And { x & y } else { x | y });
                self.b.lanes(ty, lanes)
            }
            _ => self.b.binary(op, a, b),
        }
    }

    pub(super) fn lane_by_lane(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let ty = self.b.ty(a);
        (0..ty.lanes).fold(a, |vector, lane| {
            let a = self.extract(a, lane);
            let b = self.extract(b, lane);
            let scalar = self.binary(op, a, b);
            self.b.op(Op::Insert(vector, scalar, lane), ty)
        })
    }

    pub(super) fn fma(&mut self, a: Value, b: Value, c: Value) -> Value {
        if self.machine.fma {
            return self.b.fma(a, b, c);
        }
        let product = self.b.mul(a, b);
        self.b.add(product, c)
    }

    /// Multiplies by two normal powers of two, the extreme one last. If the first product rounds,
    /// the second is zero or infinite, so the result has one rounding.
    fn scale(&mut self, a: Value, exponent: Value) -> Value {
        let b = &mut self.b;
        let exponent = b.convert(exponent, Elem::I32);
        let last = b.binary_imm(Binary::Max, exponent, -126);
        let last = b.binary_imm(Binary::Min, last, 126);
        [b.sub(exponent, last), last].into_iter().fold(a, |a, exponent| {
            let biased = b.binary_imm(Binary::Add, exponent, 127);
            let bits = b.binary_imm(Binary::Shl, biased, 23);
            let factor = b.bitcast(bits, Elem::F32);
            b.mul(a, factor)
        })
    }

    pub(super) fn dot(&mut self, dot: Dot, sum: Value, a: Value, b: Value) -> Value {
        let ty = self.b.ty(sum);
        match dot {
            _ if self.machine.has_dot(dot) => self.b.op(Op::Dot(dot, sum, a, b), ty),
            // An unsigned byte is 128 more than the signed one that has its top bit flipped.
            Dot::U8_I8 if self.machine.has_dot(Dot::I8_I8) => {
                let least = self.b.int(ty, 0x8080_8080);
                let zero = self.b.int(ty, 0);
                let flipped = self.b.binary(Binary::Xor, a, least);
                let short = self.dot(Dot::I8_I8, sum, flipped, b);
                let excess = self.dot(Dot::I8_I8, zero, least, b);
                self.b.sub(short, excess)
            }
            // An engine may keep the accumulator in memory, so it is added to only once.
            _ if dot.is_of_bytes() && self.machine.loads_early && self.b.as_bits(sum) != Some(0) => {
                let zero = self.b.int(ty, 0);
                let products = self.dot(dot, zero, a, b);
                self.b.add(products, sum)
            }
            _ if dot.is_of_bytes() => [0, 8].into_iter().fold(sum, |sum, shift| {
                let a = self.words(a, dot.left, shift);
                let b = self.words(b, dot.right, shift);
                self.b.op(Op::Dot(Dot::I16_I16, sum, a, b), ty)
            }),
            Dot::BF16_BF16 => {
                [(Binary::And, 0xffff_0000), (Binary::Shl, 16)].into_iter().fold(sum, |sum, (op, operand)| {
                    let [a, b] = [a, b].map(|pair| {
                        let bits = self.b.binary_imm(op, pair, operand);
                        self.b.bitcast(bits, Elem::F32)
                    });
                    self.fma(a, b, sum)
                })
            }
            _ => unreachable!("{dot:?} is given only to a machine that has it"),
        }
    }

    /// The even bytes (`shift` 0) or the odd ones (8), each extended to 16 bits as `dtype` says.
    fn words(&mut self, bytes: Value, dtype: DType, shift: i64) -> Value {
        let b = &mut self.b;
        let words = b.reinterpret(bytes, Elem::I16);
        let extended = match (dtype.is_signed(), shift) {
            (false, 0) => b.binary_imm(Binary::And, words, u8::MAX.into()),
            (false, _) => b.binary_imm(Binary::UShr, words, 8),
            (true, _) => {
                let raised = b.binary_imm(Binary::Shl, words, 8 - shift);
                b.binary_imm(Binary::Shr, raised, 8)
            }
        };
        b.reinterpret(extended, Elem::I32)
    }
}
