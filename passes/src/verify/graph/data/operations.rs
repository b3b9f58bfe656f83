//! What is known of the result of an operation on integers, given what is known of its operands.

use olc_ir::graph::{Binary, Unary};
use olc_ir::{DType, Expr, Func};

use super::known::{Known, Unknowns, conditions, range_of};
use crate::verify::prover::exact;
use crate::verify::prover::interval::Interval;

/// 1 where `holds` is at least zero, and 0 elsewhere.
fn truth(holds: Expr) -> Expr {
    exact::min(exact::max(holds + 1, 0), 1)
}

/// The least number that is all ones in binary and is at least `value`.
fn all_ones(value: i128) -> i128 {
    (value.unsigned_abs() + 1).next_power_of_two() as i128 - 1
}

impl Unknowns {
    /// A result that is `value` over unbounded integers. Nothing is known of it if it may wrap.
    fn unless_wrapped(&mut self, dtype: DType, value: Expr, range: Interval, operands: &[&Known]) -> Known {
        match range_of(dtype).contains(range) {
            true => self.formula(value, conditions(operands.iter().copied()), range),
            false => self.any_in(range_of(dtype)),
        }
    }

    pub fn unary(&mut self, op: Unary, dtype: DType, a: &Known) -> Known {
        let (value, range) = match op {
            Unary::Not if dtype == DType::Bool => (-&a.value + 1, Interval::point(1) - a.range),
            Unary::Not => (-&a.value - 1, Interval::point(-1) - a.range),
            Unary::Neg => (-&a.value, -a.range),
            Unary::Abs => (exact::max(&a.value, -&a.value), Interval::new(0, a.range.high.max(-a.range.low))),
            _ => return self.any_in(range_of(dtype)),
        };
        self.unless_wrapped(dtype, value, range, &[a])
    }

    /// `dtype` is that of the result.
    pub fn binary(&mut self, op: Binary, dtype: DType, a: &Known, b: &Known) -> Known {
        let x = &a.value;
        let y = &b.value;
        let call = |func: Func| (exact::call(func, x, y), Interval::call(func, a.range, b.range));
        let are_natural = a.range.low >= 0 && b.range.low >= 0;
        let power = b
            .range
            .as_point()
            .filter(|count| (0..i128::from(dtype.bits().min(60))).contains(count))
            .map(|count| 1i64 << count);
        let (value, range) = match op {
            Binary::Add => (x + y, a.range + b.range),
            Binary::Sub => (x - y, a.range - b.range),
            Binary::Mul => (x * y, a.range * b.range),
            Binary::Min => call(Func::Min),
            Binary::Max => call(Func::Max),
            Binary::And if dtype == DType::Bool => call(Func::Min),
            Binary::Or if dtype == DType::Bool => call(Func::Max),
            Binary::Div if are_natural => call(Func::Div),
            Binary::Rem if are_natural => call(Func::Mod),
            Binary::Shl if let Some(power) = power => (x * power, a.range * Interval::point(power)),
            Binary::Shr if let Some(power) = power => {
                (exact::div(x, power), Interval::call(Func::Div, a.range, Interval::point(power)))
            }
            Binary::Lt => (truth(y - x - 1), range_of(dtype)),
            Binary::Le => (truth(y - x), range_of(dtype)),
            Binary::Eq => (truth(exact::is_zero(&(x - y))), range_of(dtype)),
            _ => return self.any_in(rough_range(op, a.range, b.range).intersect(range_of(dtype))),
        };
        self.unless_wrapped(dtype, value, range, &[a, b])
    }
}

/// The range of an operation that has no formula. It cannot wrap where this gives one.
fn rough_range(op: Binary, a: Interval, b: Interval) -> Interval {
    let natural = [a, b].into_iter().filter(|range| range.low >= 0);
    match op {
        Binary::And => {
            natural.map(|range| Interval::new(0, range.high)).fold(Interval::ALL, Interval::intersect)
        }
        Binary::Or | Binary::Xor if a.low >= 0 && b.low >= 0 => {
            Interval::new(0, all_ones(a.high.max(b.high)))
        }
        Binary::Shr if a.low >= 0 && Interval::new(0, 63).contains(b) => {
            Interval::new(a.low >> b.high, a.high >> b.low)
        }
        Binary::Shr | Binary::Rem => a.hull(Interval::point(0)),
        _ => Interval::ALL,
    }
}
