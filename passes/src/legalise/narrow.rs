//! Expands the products and shifts of narrow lanes that a machine lacks.

use olc_ir::kernel::Binary::{And, Or, Shl, Shr, Sub, UShr, Xor};
use olc_ir::kernel::{Binary, Cond, Elem, Value};

use super::Legaliser;

const LOW_BYTE: i64 = 0x00ff;
const HIGH_BYTE: i64 = 0xff00;

impl Legaliser<'_> {
    /// Multiplies the even bytes and the odd ones apart, as 16-bit numbers.
    pub(super) fn multiply_bytes(&mut self, x: Value, y: Value) -> Value {
        let b = &mut self.b;
        let [x, y] = [x, y].map(|bytes| b.reinterpret(bytes, Elem::I16));
        let whole = b.mul(x, y);
        let even = b.binary_imm(And, whole, LOW_BYTE);
        let lowered = b.binary_imm(UShr, x, 8);
        let raised = b.binary_imm(And, y, HIGH_BYTE);
        let odd = b.mul(lowered, raised);
        let both = b.binary(Or, even, odd);
        b.reinterpret(both, Elem::I8)
    }

    /// Counts that are not one constant are applied a bit at a time.
    pub(super) fn shift_narrow(&mut self, op: Binary, x: Value, counts: Value) -> Value {
        if let Some(count) = self.b.as_int(counts) {
            return self.shift_by(op, x, count);
        }
        let bits = self.b.ty(x).elem.dtype().bits();
        (0..bits.ilog2()).map(|place| 1 << place).fold(x, |x, count| {
            let bit = self.b.binary_imm(And, counts, count);
            let stays = self.b.compare_imm(Cond::Eq, bit, 0);
            let shifted = self.shift_by(op, x, count);
            self.b.select(stays, x, shifted)
        })
    }

    /// Bytes move in pairs, and then lose the bits that came from their neighbours.
    fn shift_by(&mut self, op: Binary, x: Value, count: i64) -> Value {
        const SIGN: i64 = 0x80;
        let b = &mut self.b;
        if b.ty(x).elem != Elem::I8 || self.machine.multiplies_bytes || count == 0 {
            return b.binary_imm(op, x, count);
        }
        let (logical, own) = if op == Shl { (Shl, LOW_BYTE << count) } else { (UShr, LOW_BYTE >> count) };
        let pairs = b.reinterpret(x, Elem::I16);
        let moved = b.binary_imm(logical, pairs, count);
        let bytes = b.reinterpret(moved, Elem::I8);
        let shifted = b.binary_imm(And, bytes, own);
        if op != Shr {
            return shifted;
        }
        let biased = b.binary_imm(Xor, shifted, SIGN >> count);
        b.binary_imm(Sub, biased, SIGN >> count)
    }
}
