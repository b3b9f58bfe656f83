//! Lowers arithmetic on vectors of integers.

use olc_ir::kernel::{Binary, Op, Unary, Value};

use super::Lowering;
use crate::aarch64::forms::{Form, Size, neon, sve};
use crate::error::{Error, Result};
use crate::regalloc::VReg;

impl Lowering<'_> {
    pub(super) fn integer_unary(&mut self, op: Unary, a: Value) -> Result<VReg> {
        let form = match op {
            Unary::Neg => self.pick(neon::NEG, sve::NEG),
            Unary::Abs => self.pick(neon::ABS, sve::ABS),
            Unary::Not => self.pick(neon::NOT, sve::NOT),
            _ => return Err(Error::not_legal(op)),
        };
        Ok(self.apply(form, [a]))
    }

    pub(super) fn integer_binary(&mut self, op: Binary, a: Value, b: Value) -> Result<VReg> {
        use Binary::*;
        let is_sve = self.unit.is_sve;
        let form = match op {
            _ if let Some(result) = self.widening(op, a, b) => return Ok(result),
            Add if let Some(sum) = self.multiply_add(a, b).or_else(|| self.multiply_add(b, a)) => {
                return Ok(sum);
            }
            And if let Some(bytes) = self.shift_of_bytes(a, b) => return Ok(bytes),
            Shl | Shr | UShr => return Ok(self.shift(op, a, b)),
            Sub => return Ok(self.apply(self.pick(neon::SUB, sve::SUB), [a, b])),
            SubSat => return Ok(self.apply(self.pick(neon::SQSUB, sve::SQSUB), [a, b])),
            USubSat => return Ok(self.apply(self.pick(neon::UQSUB, sve::UQSUB), [a, b])),
            UAverage if is_sve => return Ok(self.average(a, b)),
            MulHighRound if is_sve => return Ok(self.rounded_high_half(a, b)),
            MulHigh if !is_sve => return Ok(self.high_half([neon::SMULL, neon::SMULL2], a, b)),
            UMulHigh if !is_sve => return Ok(self.high_half([neon::UMULL, neon::UMULL2], a, b)),
            Add => self.pick(neon::ADD, sve::ADD),
            Mul => self.pick(neon::MUL, sve::MUL),
            Min => self.pick(neon::SMIN, sve::SMIN),
            Max => self.pick(neon::SMAX, sve::SMAX),
            UMin => self.pick(neon::UMIN, sve::UMIN),
            UMax => self.pick(neon::UMAX, sve::UMAX),
            AddSat => self.pick(neon::SQADD, sve::SQADD),
            UAddSat => self.pick(neon::UQADD, sve::UQADD),
            And => self.pick(neon::AND, sve::AND),
            Or => self.pick(neon::ORR, sve::ORR),
            Xor => self.pick(neon::EOR, sve::EOR),
            UAverage => neon::URHADD,
            MulHighRound => neon::SQRDMULH,
            MulHigh => sve::SMULH,
            UMulHigh => sve::UMULH,
            Div | Rem | UDiv | URem | Scale => return Err(Error::not_legal(op)),
        };
        Ok(self.commutative(form, a, b))
    }

    fn multiply_add(&mut self, sum: Value, product: Value) -> Option<VReg> {
        let &Op::Binary(Binary::Mul, a, b) = self.foldable(product)? else { return None };
        Some(self.apply(self.pick(neon::MLA, sve::MLA), [sum, a, b]))
    }

    /// A shift, and a mask that clears what each byte got from its neighbour, are one shift of bytes.
    fn shift_of_bytes(&mut self, shifted: Value, mask: Value) -> Option<VReg> {
        let &Op::Binary(Binary::UShr, word, count) = self.values.nearby_op(shifted)? else { return None };
        let count = self.values.known(count).filter(|count| (1..8).contains(count))?;
        let mask = self.values.known(mask)?.to_le_bytes();
        let is_own = mask[..self.size_of(word).bytes()].iter().all(|&byte| byte == u8::MAX >> count);
        let x = self.reg(word);
        is_own.then(|| self.shift_by(Binary::UShr, x, count, Size::B))
    }

    pub(super) fn shift_by(&mut self, op: Binary, x: VReg, count: i64, size: Size) -> VReg {
        let form = match op {
            _ if count == 0 => return x,
            Binary::Shl => self.pick(neon::SHL, sve::LSL_IMM),
            Binary::Shr => self.pick(neon::SSHR, sve::ASR_IMM),
            _ => self.pick(neon::USHR, sve::LSR_IMM),
        };
        self.compute_with(form, size, &[x], count)
    }

    fn shift(&mut self, op: Binary, a: Value, counts: Value) -> VReg {
        let size = self.size_of(a);
        let x = self.reg(a);
        if let Some(count) = self.values.known(counts) {
            return self.shift_by(op, x, count, size);
        }
        let form = match op {
            Binary::Shl => self.pick(neon::USHL, sve::LSL),
            Binary::Shr => self.pick(neon::SSHL, sve::ASR),
            _ => self.pick(neon::USHL, sve::LSR),
        };
        // NEON shifts only to the left, but takes negative counts.
        let is_negated = op != Binary::Shl && !self.unit.is_sve;
        let counts = if is_negated { self.apply(neon::NEG, [counts]) } else { self.reg(counts) };
        self.compute(form, size, &[x, counts])
    }

    fn high_half(&mut self, widening: [Form; 2], a: Value, b: Value) -> VReg {
        let products = widening.map(|form| self.apply(form, [a, b]));
        self.compute(neon::UZP2, self.size_of(a), &products)
    }

    /// `(a | b) - ((a ^ b) >> 1)`, as the first SVE has no instruction for it.
    fn average(&mut self, a: Value, b: Value) -> VReg {
        let size = self.size_of(a);
        let either = self.apply(sve::ORR, [a, b]);
        let differing = self.apply(sve::EOR, [a, b]);
        let half = self.shift_by(Binary::UShr, differing, 1, size);
        self.compute(sve::SUB, size, &[either, half])
    }

    /// Twice the high half of the product, and the top two bits of its low half, halved and rounded up.
    fn rounded_high_half(&mut self, a: Value, b: Value) -> VReg {
        let high = self.apply(sve::SMULH, [a, b]);
        let low = self.apply(sve::MUL, [a, b]);
        let one = self.each_lane(Size::H, 1);
        let top = self.shift_by(Binary::UShr, low, 14, Size::H);
        let raised = self.compute(sve::ADD, Size::H, &[top, one]);
        let carry = self.shift_by(Binary::UShr, raised, 1, Size::H);
        let doubled = self.shift_by(Binary::Shl, high, 1, Size::H);
        self.compute(sve::ADD, Size::H, &[doubled, carry])
    }
}
