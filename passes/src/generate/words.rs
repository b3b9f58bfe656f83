//! Emits words of four bytes or two bf16, and their products.

use olc_ir::DType;
use olc_ir::graph::{Scalar, ScalarOp};
use olc_ir::kernel::{Access, Binary, Builder, Dot, Elem, Op, Type, Value};

use super::tile::{Point, Tile};

impl Tile<'_, '_> {
    /// See [`ScalarOp::Word`]. Bytes that lie side by side take one load.
    pub fn word(&mut self, point: &mut Point, bytes: [Scalar; 4], ty: Type) -> Value {
        if let Some(access) = self.whole_word(point, bytes) {
            return self
                .cx
                .code
                .b
                .shared(if ty.is_vector() { Op::LoadSplat(access) } else { Op::Load(access) }, ty);
        }
        let zero = self.cx.code.b.int(ty, 0);
        bytes.into_iter().zip([0, 8, 16, 24]).fold(zero, |word, (byte, shift)| {
            let byte = self.value(point, byte, ty.is_vector());
            let b = &mut self.cx.code.b;
            let bits = b.binary_imm(Binary::And, byte, 0xff);
            let placed = b.binary_imm(Binary::Shl, bits, shift);
            b.binary(Binary::Or, word, placed)
        })
    }

    /// Where the word is, if it is in memory and the same in every lane.
    fn whole_word(&mut self, point: &mut Point, bytes: [Scalar; 4]) -> Option<Access> {
        let ScalarOp::Read(buffer, first) = self.compute.op(bytes[0]) else { return None };
        let follows = |n: usize| *self.compute.op(bytes[n]) == ScalarOp::Read(*buffer, vec![&first[0] + n]);
        ((1..4).all(follows) && !self.varies(bytes[0]) && self.compute.seed.is_none()).then_some(())?;
        let position = self.place(point, &first[0]);
        let access = self.cx.code.access(self.cx.buffers[buffer], &position, DType::U8);
        Some(Access { format: DType::I32, ..access })
    }
}

/// Adds the four products of the bytes of two words to `sum`.
pub fn dot(b: &mut Builder, sum: Value, unsigned: Value, signed: Value) -> Value {
    if b.ty(sum).is_vector() {
        return b.op(Op::Dot(Dot::Bytes, sum, unsigned, signed), b.ty(sum));
    }
    [0, 8, 16, 24].into_iter().fold(sum, |sum, shift| {
        let [x, y] = [(unsigned, Binary::UShr), (signed, Binary::Shr)].map(|(word, down)| {
            let top = b.binary_imm(Binary::Shl, word, shift);
            b.binary_imm(down, top, 24)
        });
        let product = b.mul(x, y);
        b.add(sum, product)
    })
}

/// Adds the two products of the bf16 of two words to `sum`.
pub fn dot_pairs(b: &mut Builder, sum: Value, x: Value, y: Value) -> Value {
    if b.ty(sum).is_vector() {
        return b.op(Op::Dot(Dot::BFloats, sum, x, y), b.ty(sum));
    }
    [(Binary::Shl, 16), (Binary::And, !0xffff)].into_iter().fold(sum, |sum, (op, operand)| {
        let [x, y] = [x, y].map(|word| {
            let bits = b.binary_imm(op, word, operand);
            b.bitcast(bits, Elem::F32)
        });
        b.fma(x, y, sum)
    })
}
