//! Shortens a division by a constant, given the interval of what is divided.

use olc_ir::graph::{Binary, Compute, Copier, Scalar, ScalarOp, Writer, keep_reads};
use olc_ir::{DType, Number};

use crate::intervals::Intervals;

/// The quotient of a `u16` is the high half of its product with `factor`, shifted right.
pub struct Reciprocal {
    pub factor: i128,
    pub shift: u32,
}

impl Reciprocal {
    /// The one with the least shift that is exact up to the `greatest` dividend.
    pub fn of(divisor: i128, greatest: i128) -> Option<Self> {
        (0..u16::BITS).find_map(|shift| {
            let one = 1_i128 << (u16::BITS + shift);
            let factor = (one + divisor - 1) / divisor;
            let is_exact = (factor * divisor - one) * greatest < one;
            (is_exact && factor <= u16::MAX.into()).then_some(Self { factor, shift })
        })
    }
}

/// `compute` with an unsigned division, a shift or a mask for each division by a constant of an `i32` that is never
/// negative, if it has any. Those need no correction for the sign.
pub fn without_signs(compute: &Compute, intervals: &Intervals) -> Option<Compute> {
    let divisor = |scalar: Scalar| match compute.scalars[scalar] {
        (ScalarOp::Binary(Binary::Div | Binary::Rem, a, b), DType::I32) if intervals.of(a).low >= 0 => {
            intervals.of(b).as_point().filter(|&divisor| divisor > 0).map(|divisor| divisor as i64)
        }
        _ => None,
    };
    compute.scalars.keys().find_map(divisor)?;
    let (mut writer, index) = Writer::over(compute.shape());
    let mut copier = Copier::at(compute, &index);
    compute.folds().for_each(|(_, fold)| _ = copier.bind_fold(&mut writer, fold));
    for (scalar, op) in compute.ops() {
        let (&ScalarOp::Binary(op, dividend, _), Some(divisor)) = (op, divisor(scalar)) else { continue };
        let (op, operand) = match op {
            Binary::Div if divisor.count_ones() == 1 => (Binary::Shr, divisor.ilog2().into()),
            Binary::Rem if divisor.count_ones() == 1 => (Binary::And, divisor - 1),
            _ => (op, divisor),
        };
        let dividend = copier.scalar(&mut writer, dividend, &mut keep_reads);
        let dividend = writer.push(ScalarOp::Cast(dividend), DType::U32);
        let operand = writer.push(ScalarOp::Const(Number::from_int(operand)), DType::U32);
        let result = writer.binary(op, dividend, operand);
        copier.replace(scalar, writer.push(ScalarOp::Cast(result), DType::I32));
    }
    writer.copy_stores(&mut copier, &mut keep_reads);
    Some(writer.finish(None))
}

#[test]
fn a_reciprocal_is_exact_up_to_its_greatest_dividend() {
    for divisor in (3..300).chain([1000, 40_001]) {
        for greatest in [255, 255 * divisor.min(257), 65_535] {
            let Some(Reciprocal { factor, shift }) = Reciprocal::of(divisor, greatest) else { continue };
            // The error is greatest just before a multiple.
            for dividend in (divisor - 1..greatest).step_by(divisor as usize).chain([greatest]) {
                assert_eq!((dividend * factor) >> (u16::BITS + shift), dividend / divisor);
            }
        }
    }
    assert_eq!(Reciprocal::of(9, 9 * 255 + 4).map(|own| own.shift), Some(0));
}
