//! Emits words of four bytes or two bf16, and their products.

use olc_ir::DType;
use olc_ir::graph::{Binary as GraphBinary, Fold, Scalar, ScalarOp};
use olc_ir::kernel::{Access, Binary, Builder, Dot, Elem, Op, Type, Value};

use super::tile::{Point, Tile};

/// A 1 in each 16-bit half of a lane.
const ONES: i64 = 0x0001_0001;

/// How a sum of products of bytes stays exact, from the fastest way to the slowest.
#[derive(Clone, Copy, PartialEq)]
pub enum ByteSum {
    /// By [`Dot::Bytes`], which is one instruction or else is left to legalisation.
    Whole,
    /// The whole sum fits in 16-bit halves, which are widened at its end.
    Halves,
    /// A sum of two products fits in 16 bits.
    Pairs,
    /// The even bytes are widened to 16 bits and multiplied, and then the odd ones.
    Widened,
}

impl ByteSum {
    /// How many times each step goes over the tile. One at a time, they need no more registers than floats.
    pub fn passes(self) -> i64 {
        if self == Self::Widened { 2 } else { 1 }
    }

    /// Adds one pass's products of the bytes of two words to `sum`.
    pub fn add(self, b: &mut Builder, pass: i64, sum: Value, [unsigned, signed]: [Value; 2]) -> Value {
        let (ty, zero) = (b.ty(sum), b.int(b.ty(sum), 0));
        let pairs = |b: &mut Builder, sum, x, y| b.op(Op::Dot(Dot::BytePairs, sum, x, y), ty);
        match self {
            Self::Whole => dot(b, sum, unsigned, signed),
            Self::Halves => pairs(b, sum, unsigned, signed),
            Self::Pairs => {
                let halves = pairs(b, zero, unsigned, signed);
                add_halves(b, sum, halves)
            }
            Self::Widened => {
                let picks = b.int(ty, ONES << (8 * pass));
                let (x, y) = (pairs(b, zero, unsigned, picks), pairs(b, zero, picks, signed));
                b.op(Op::Dot(Dot::Words, sum, x, y), ty)
            }
        }
    }

    /// The `I32` that an accumulator stands for.
    pub fn total(self, b: &mut Builder, sum: Value) -> Value {
        let zero = b.int(b.ty(sum), 0);
        if self == Self::Halves { add_halves(b, zero, sum) } else { sum }
    }
}

fn add_halves(b: &mut Builder, sum: Value, halves: Value) -> Value {
    let ones = b.int(b.ty(sum), ONES);
    b.op(Op::Dot(Dot::Words, sum, halves, ones), b.ty(sum))
}

impl Tile<'_, '_> {
    /// The best way to sum `fold`, if it is a contraction of bytes.
    pub fn byte_sum(&self, fold: &Fold, vector: bool) -> Option<ByteSum> {
        let (compute, machine) = (self.compute, self.cx.machine);
        let [unsigned, signed] = compute.byte_terms(fold)?.map(|side| fold.terms[side]);
        if machine.int8_dot || !machine.byte_pairs || !vector || usize::from(self.lanes) < machine.lanes(4) {
            return Some(ByteSum::Whole);
        }
        let masks = match *compute.op(unsigned) {
            ScalarOp::Binary(GraphBinary::And, a, b) => vec![a, b],
            _ => Vec::new(),
        };
        let greatest_byte = |mask: Scalar| match compute.op(mask) {
            ScalarOp::Const(number) => (number.0 as u32).to_le_bytes().into_iter().max(),
            _ => None,
        };
        let greatest = masks.into_iter().find_map(greatest_byte).unwrap_or(u8::MAX);
        let pair = 2 * i64::from(greatest) * if self.nest.small_reads.contains(&signed) { 64 } else { 128 };
        let fits = |steps: i64| pair.saturating_mul(steps) <= i16::MAX.into();
        Some(match compute.volume(fold.axes.iter().copied()).as_const() {
            Some(steps) if fits(steps) => ByteSum::Halves,
            _ if fits(1) => ByteSum::Pairs,
            _ => ByteSum::Widened,
        })
    }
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
fn dot(b: &mut Builder, sum: Value, unsigned: Value, signed: Value) -> Value {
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
