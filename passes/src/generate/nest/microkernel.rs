//! Emits the step of each [`Microkernel`] for one accumulator. A new instruction for contractions is a case here.

use olc_ir::kernel::{Binary, Builder, Dot, Elem, Op, Value};
use olc_ir::plan::Microkernel;

/// A 1 in each 16-bit half of a lane.
const ONES: i64 = 0x0001_0001;

/// How many times each step goes over the tile. One at a time, they need no more registers than floats.
pub fn passes(microkernel: Microkernel) -> i64 {
    if microkernel == Microkernel::WidenedBytes { 2 } else { 1 }
}

/// Adds one pass's products to `sum`. Of two words of bytes, the unsigned one comes first.
pub fn step(b: &mut Builder, microkernel: Microkernel, pass: i64, sum: Value, [x, y]: [Value; 2]) -> Value {
    let ty = b.ty(sum);
    let dot = |b: &mut Builder, form: Dot, sum, x, y| b.op(Op::Dot(form, sum, x, y), ty);
    let pairs = |b: &mut Builder, form: Dot, x, y| {
        let zero = b.int(ty, 0);
        dot(b, form, zero, x, y)
    };
    match microkernel {
        Microkernel::MultiplyAdd if ty.elem.is_int() => {
            let product = b.mul(x, y);
            b.add(sum, product)
        }
        Microkernel::MultiplyAdd => b.fma(x, y, sum),
        _ if let Some(form) = microkernel.dot().filter(|_| ty.is_vector()) => dot(b, form, sum, x, y),
        Microkernel::BFloatPairs | Microkernel::BFloatMatrices => pairs_one_by_one(b, sum, x, y),
        Microkernel::IntegerPairs => halves_one_by_one(b, sum, x, y),
        Microkernel::Bytes | Microkernel::ByteMatrices => bytes_one_by_one(b, sum, Binary::UShr, [x, y]),
        Microkernel::SignedBytes | Microkernel::SignedByteMatrices => {
            bytes_one_by_one(b, sum, Binary::Shr, [x, y])
        }
        Microkernel::BytesInHalves => dot(b, Dot::U8_I8_INTO_I16, sum, x, y),
        Microkernel::BytePairs | Microkernel::SignedBytePairs => {
            let form =
                if microkernel == Microkernel::BytePairs { Dot::U8_I8_INTO_I16 } else { Dot::I8_I8_INTO_I16 };
            let halves = pairs(b, form, x, y);
            add_halves(b, sum, halves)
        }
        Microkernel::WidenedBytes => {
            let picks = b.int(ty, ONES << (8 * pass));
            // Unsigned bytes need only a shift and a mask, which leave the multipliers free.
            let shifted = if pass == 0 { x } else { b.binary_imm(Binary::UShr, x, 8) };
            let unsigned = b.binary_imm(Binary::And, shifted, ONES * i64::from(u8::MAX));
            let signed = pairs(b, Dot::U8_I8_INTO_I16, picks, y);
            dot(b, Dot::I16_I16, sum, unsigned, signed)
        }
    }
}

/// The same for two steps, with the operands and the sum as [matrices](Op::Matrix).
pub fn matrix_step(b: &mut Builder, microkernel: Microkernel, sum: Value, [x, y]: [Value; 2]) -> Value {
    let form = microkernel.dot().expect("what takes matrices has a dot product");
    b.op(Op::Matrix(form, sum, x, y), b.ty(sum))
}

/// The sum that an accumulator stands for.
pub fn total(b: &mut Builder, microkernel: Microkernel, accumulator: Value) -> Value {
    if microkernel != Microkernel::BytesInHalves {
        return accumulator;
    }
    let zero = b.int(b.ty(accumulator), 0);
    add_halves(b, zero, accumulator)
}

fn add_halves(b: &mut Builder, sum: Value, halves: Value) -> Value {
    let ones = b.int(b.ty(sum), ONES);
    b.op(Op::Dot(Dot::I16_I16, sum, halves, ones), b.ty(sum))
}

/// Adds the four products of the bytes of two scalar words to `sum`. The shift `extend` gives the first its sign.
fn bytes_one_by_one(b: &mut Builder, sum: Value, extend: Binary, [first, signed]: [Value; 2]) -> Value {
    [0, 8, 16, 24].into_iter().fold(sum, |sum, shift| {
        let [x, y] = [(first, extend), (signed, Binary::Shr)].map(|(word, down)| {
            let top = b.binary_imm(Binary::Shl, word, shift);
            b.binary_imm(down, top, 24)
        });
        let product = b.mul(x, y);
        b.add(sum, product)
    })
}

/// Adds the two products of the `i16` of two scalar words to `sum`.
fn halves_one_by_one(b: &mut Builder, sum: Value, x: Value, y: Value) -> Value {
    [0, 16].into_iter().fold(sum, |sum, shift| {
        let [x, y] = [x, y].map(|word| {
            let top = b.binary_imm(Binary::Shl, word, shift);
            b.binary_imm(Binary::Shr, top, 16)
        });
        let product = b.mul(x, y);
        b.add(sum, product)
    })
}

/// Adds the two products of the bf16 of two scalar words to `sum`.
fn pairs_one_by_one(b: &mut Builder, sum: Value, x: Value, y: Value) -> Value {
    [(Binary::Shl, 16), (Binary::And, !0xffff)].into_iter().fold(sum, |sum, (op, operand)| {
        let [x, y] = [x, y].map(|word| {
            let bits = b.binary_imm(op, word, operand);
            b.bitcast(bits, Elem::F32)
        });
        b.fma(x, y, sum)
    })
}
