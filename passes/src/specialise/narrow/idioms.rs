//! Finds the formulas that pass through a wider type on their way to a narrow result, and that one narrow operation gives.

use olc_ir::DType;
use olc_ir::graph::{Binary, Scalar, ScalarOp, Unary};

use super::divide::Reciprocal;
use super::narrower::Narrower;
use crate::intervals::Interval;

/// The bits that [`Binary::MulHighRound`] drops from a product.
const ROUNDED_BITS: i128 = 15;
/// The most minima and maxima that are looked through for a sum that saturates.
const MOST_CLAMPS: usize = 4;

impl Narrower<'_> {
    /// A narrow scalar with the value of `scalar`, if that is the end of an idiom.
    pub fn idiom(&mut self, scalar: Scalar) -> Option<Scalar> {
        match *self.from.op(scalar) {
            ScalarOp::Binary(Binary::Min | Binary::Max, ..) => {
                let mut types = [self.unsigned, self.signed].into_iter();
                types.find_map(|dtype| {
                    self.intervals.of(scalar).fits(dtype).then(|| self.clamp(scalar, dtype, MOST_CLAMPS))?
                })
            }
            ScalarOp::Binary(Binary::Shr, a, count) => self.shift(a, self.constant(count)?),
            ScalarOp::Binary(Binary::Div, a, divisor) if self.intervals.of(a).low >= 0 => {
                self.quotient(a, self.constant(divisor).filter(|&divisor| divisor > 0)?)
            }
            ScalarOp::Unary(Unary::Abs, difference) if self.holding(&[difference]).is_none() => {
                let operands = self.operands(difference, Binary::Sub)?;
                let dtype = self.holding(&operands)?;
                let [greater, lesser] = [Binary::Max, Binary::Min].map(|op| self.apply(op, operands, dtype));
                Some(self.writer.binary(Binary::Sub, greater, lesser))
            }
            _ => None,
        }
    }

    /// Those of `scalar`, if it is an `op` that cannot wrap. Casts that keep its value are passed over.
    fn operands(&self, scalar: Scalar, op: Binary) -> Option<[Scalar; 2]> {
        match *self.from.op(scalar) {
            _ if !self.intervals.is_exact(scalar) => None,
            ScalarOp::Cast(a) => self.operands(a, op),
            ScalarOp::Binary(own, a, b) if own == op => Some([a, b]),
            _ => None,
        }
    }

    /// The other term, if `scalar` adds `constant` to one.
    fn less_constant(&self, scalar: Scalar, constant: i128) -> Option<Scalar> {
        let [a, b] = self.operands(scalar, Binary::Add)?;
        [[a, b], [b, a]]
            .into_iter()
            .find_map(|[own, other]| (self.constant(own) == Some(constant)).then_some(other))
    }

    /// The value of `scalar`, or the nearer end of `dtype` if it lies outside.
    fn saturated(&mut self, scalar: Scalar, dtype: DType, depth: usize) -> Option<Scalar> {
        if self.intervals.of(scalar).fits(dtype) {
            return Some(self.low(scalar, dtype));
        }
        if let Some(constant) = self.constant(scalar) {
            return Some(self.number(constant.clamp(dtype.range().0, dtype.range().1), dtype));
        }
        for (op, saturating) in [(Binary::Add, Binary::AddSat), (Binary::Sub, Binary::SubSat)] {
            let fit = |operands: &[Scalar; 2]| operands.iter().all(|&own| self.intervals.of(own).fits(dtype));
            if let Some(operands) = self.operands(scalar, op).filter(fit) {
                return Some(self.apply(saturating, operands, dtype));
            }
        }
        self.clamp(scalar, dtype, depth.checked_sub(1)?)
    }

    /// A minimum or a maximum, [saturated](Self::saturated). One that can make no difference is left out.
    fn clamp(&mut self, scalar: Scalar, dtype: DType, depth: usize) -> Option<Scalar> {
        let ScalarOp::Binary(op @ (Binary::Min | Binary::Max), a, b) = *self.from.op(scalar) else {
            return None;
        };
        let [x, y] = [a, b].map(|side| {
            let Interval { low, high } = self.intervals.of(side);
            let [low, high] = [low, high].map(|end| end.clamp(dtype.range().0, dtype.range().1));
            Interval { low, high }
        });
        let [if_less, if_greater] = if op == Binary::Min { [a, b] } else { [b, a] };
        if x.high <= y.low {
            return self.saturated(if_less, dtype, depth);
        } else if y.high <= x.low {
            return self.saturated(if_greater, dtype, depth);
        }
        let a = self.saturated(a, dtype, depth)?;
        let b = self.saturated(b, dtype, depth)?;
        Some(self.writer.binary(op, a, b))
    }

    /// `shifted >> count`, for a sum or a product that does not fit.
    fn shift(&mut self, shifted: Scalar, count: i128) -> Option<Scalar> {
        if self.holding(&[shifted]).is_some() || !(1..self.from.dtype(shifted).bits().into()).contains(&count)
        {
            return None;
        }
        let Some(unrounded) = self.less_constant(shifted, 1 << (count - 1)) else {
            return self.high_half(shifted, count);
        };
        let terms = self.operands(unrounded, Binary::Add).filter(|_| count == 1);
        match terms.filter(|terms| self.holding(terms) == Some(self.unsigned)) {
            Some(terms) => Some(self.apply(Binary::Average, terms, self.unsigned)),
            None => self.rounded_product(unrounded, count),
        }
    }

    fn high_half(&mut self, product: Scalar, count: i128) -> Option<Scalar> {
        let factors = self.operands(product, Binary::Mul)?;
        let dtype = self.holding(&factors).filter(|&dtype| Binary::MulHigh.accepts(dtype))?;
        let rest = Some(count - i128::from(dtype.bits())).filter(|&rest| rest >= 0)?;
        let high = self.apply(Binary::MulHigh, factors, dtype);
        let rest = self.number(rest.min(dtype.bits().into()), dtype);
        Some(self.writer.binary(Binary::Shr, high, rest))
    }

    /// `product` less its last `count` bits, rounded. One factor is scaled if those are fewer than the operation drops.
    fn rounded_product(&mut self, product: Scalar, count: i128) -> Option<Scalar> {
        let dtype = Some(self.signed).filter(|&dtype| Binary::MulHighRound.accepts(dtype))?;
        let scale = Some(ROUNDED_BITS - count).filter(|&scale| scale >= 0)?;
        let [a, b] = self.operands(product, Binary::Mul)?;
        let has_room = |&[plain, scaled]: &[Scalar; 2]| {
            let [plain, scaled] = [plain, scaled].map(|factor| self.intervals.of(factor));
            let scaled = Interval { low: scaled.low << scale, high: scaled.high << scale };
            plain.fits(dtype) && scaled.fits(dtype) && plain.low.max(scaled.low) > dtype.range().0
        };
        let [plain, scaled] =
            [[a, b], [b, a]].into_iter().find(has_room)?.map(|factor| self.low(factor, dtype));
        let scale = self.number(scale, dtype);
        let scaled = self.writer.binary(Binary::Shl, scaled, scale);
        Some(self.writer.binary(Binary::MulHighRound, plain, scaled))
    }

    /// The quotient of an integer that is never negative.
    fn quotient(&mut self, dividend: Scalar, divisor: i128) -> Option<Scalar> {
        let dtype = self.unsigned;
        let interval = self.intervals.of(dividend);
        let is_power = divisor.count_ones() == 1;
        if !interval.fits(dtype) {
            return is_power.then(|| self.shift(dividend, divisor.ilog2().into()))?;
        }
        let mut scaled = self.low(dividend, dtype);
        let mut shift = divisor.ilog2().min(dtype.bits());
        if !is_power {
            let reciprocal =
                Reciprocal::of(divisor, interval.high).filter(|_| Binary::MulHigh.accepts(dtype))?;
            let factor = self.number(reciprocal.factor, dtype);
            scaled = self.writer.binary(Binary::MulHigh, scaled, factor);
            shift = reciprocal.shift;
        }
        let shift = self.number(shift.into(), dtype);
        Some(self.writer.binary(Binary::Shr, scaled, shift))
    }
}
