//! Expands the division of vectors of integers. A constant divisor becomes shifts or a multiplication by its
//! reciprocal, after Granlund and Montgomery, "Division by invariant integers using multiplication".

use olc_ir::kernel::Binary::{Div, Mul, MulHigh, Rem, Shr, UMulHigh, URem, UShr};
use olc_ir::kernel::{Binary, Builder, Elem, Saturate, Unary, Value};

use super::Legaliser;

impl Legaliser<'_> {
    pub(super) fn divide(&mut self, op: Binary, x: Value, divisor: Value) -> Value {
        let elem = self.b.ty(x).elem;
        let signed = matches!(op, Div | Rem);
        let quotient = match (elem, self.b.as_bits(divisor).filter(|&bits| bits != 0)) {
            (Elem::I8, _) => return self.widened(signed, [x, divisor], |this, [x, y]| this.divide(op, x, y)),
            (_, Some(bits)) if signed => signed_quotient(&mut self.b, x, elem.signed(bits)),
            (_, Some(bits)) => unsigned_quotient(&mut self.b, x, bits),
            // An `f32` has digits enough that no quotient of 16-bit numbers rounds up to a whole one.
            (Elem::I16, None) => self.widened(signed, [x, divisor], |this, operands| {
                let [x, y] = operands.map(|operand| this.b.convert(operand, Elem::F32));
                let quotient = this.b.binary(Div, x, y);
                this.b.convert(quotient, Elem::I32)
            }),
            (_, None) => return self.lane_by_lane(op, x, divisor),
        };
        if !matches!(op, Rem | URem) {
            return quotient;
        }
        let whole = self.b.binary(Mul, quotient, divisor);
        self.b.sub(x, whole)
    }

    /// Applies `op` to each half of the operands, in lanes of twice the width. Its results must fit the narrow ones.
    fn widened(
        &mut self,
        signed: bool,
        operands: [Value; 2],
        op: impl Fn(&mut Self, [Value; 2]) -> Value,
    ) -> Value {
        let [low, high] = [false, true].map(|high| {
            let halves = operands.map(|operand| self.b.widen(operand, high, signed));
            op(self, halves)
        });
        self.b.narrow(if signed { Saturate::Signed } else { Saturate::Unsigned }, low, high)
    }
}

/// `factor / 2^(bits + shift)`, for lanes of `bits`, is a little more than the reciprocal of a divisor.
struct Reciprocal {
    factor: u128,
    shift: u32,
}

impl Reciprocal {
    /// The first that gives the exact quotient of each magnitude up to `2^precision`. The divisor is no power of two.
    fn new(divisor: u64, bits: u32, precision: u32) -> Self {
        let divisor = u128::from(divisor);
        let mut candidates =
            (0..=bits).map(|shift| Self { factor: (1 << (bits + shift)) / divisor + 1, shift });
        let is_exact = |&Self { factor, shift }: &Self| {
            let excess = factor * divisor - (1 << (bits + shift));
            excess << precision <= 1 << (bits + shift)
        };
        candidates.find(is_exact).expect("the excess is less than the divisor")
    }
}

fn signed_quotient(b: &mut Builder, x: Value, divisor: i64) -> Value {
    let bits = b.ty(x).elem.dtype().bits();
    let magnitude = divisor.unsigned_abs();
    let sign = b.binary_imm(Shr, x, (bits - 1).into());
    let quotient = if magnitude == 1 {
        x
    } else if magnitude.is_power_of_two() {
        let bias = b.binary_imm(UShr, sign, (bits - magnitude.ilog2()).into());
        let biased = b.add(x, bias);
        b.binary_imm(Shr, biased, magnitude.ilog2().into())
    } else {
        let Reciprocal { factor, shift } = Reciprocal::new(magnitude, bits, bits - 1);
        let high = b.binary_imm(MulHigh, x, factor as i64);
        // A factor that reaches the sign bit has been read as 2^bits less.
        let product = if factor >> (bits - 1) == 0 { high } else { b.add(high, x) };
        let floor = b.binary_imm(Shr, product, shift.into());
        b.sub(floor, sign)
    };
    if divisor < 0 { b.unary(Unary::Neg, quotient) } else { quotient }
}

fn unsigned_quotient(b: &mut Builder, x: Value, divisor: u64) -> Value {
    if divisor.is_power_of_two() {
        return b.binary_imm(UShr, x, divisor.ilog2().into());
    }
    let bits = b.ty(x).elem.dtype().bits();
    let Reciprocal { factor, shift } = Reciprocal::new(divisor, bits, bits);
    let high = b.binary_imm(UMulHigh, x, factor as i64);
    if factor >> bits == 0 {
        return b.binary_imm(UShr, high, shift.into());
    }
    // The factor has lost its top bit, which stands for `x` itself. The sum is halved before it can overflow.
    let rest = b.sub(x, high);
    let half = b.binary_imm(UShr, rest, 1);
    let mean = b.add(half, high);
    b.binary_imm(UShr, mean, (shift - 1).into())
}
