//! Scalars of a function that is being built, with Rust's operators, and pairs of them for twice the precision.

use std::cell::RefCell;
use std::ops;

use olc_ir::kernel::{Binary, Builder, Cond, Elem, Type, Unary, Value};

pub const FRACTION_BITS: i64 = 52;
pub const FRACTION: i64 = (1 << FRACTION_BITS) - 1;
pub const BIAS: i64 = 1023;

/// An `F64`, an `I64` or a `Bool`.
#[derive(Clone, Copy)]
pub struct Number<'a> {
    builder: &'a RefCell<Builder>,
    pub value: Value,
}

/// A number, or a literal.
pub trait Operand: Copy {
    fn value(self, b: &mut Builder) -> Value;
}

impl Operand for Number<'_> {
    fn value(self, _: &mut Builder) -> Value {
        self.value
    }
}

impl Operand for f64 {
    fn value(self, b: &mut Builder) -> Value {
        b.float(Type::F64, self)
    }
}

impl Operand for i64 {
    fn value(self, b: &mut Builder) -> Value {
        b.index(self)
    }
}

impl<'a> Number<'a> {
    pub fn param(builder: &'a RefCell<Builder>, position: usize) -> Self {
        Self { builder, value: builder.borrow().param(position) }
    }

    pub fn with<T>(self, add: impl FnOnce(&mut Builder) -> T) -> T {
        add(&mut self.builder.borrow_mut())
    }

    /// Another number of the same function.
    pub fn make(self, add: impl FnOnce(&mut Builder) -> Value) -> Self {
        Self { value: self.with(add), ..self }
    }

    pub fn literal(self, literal: impl Operand) -> Self {
        self.make(|b| literal.value(b))
    }

    pub fn unary(self, op: Unary) -> Self {
        self.make(|b| b.unary(op, self.value))
    }

    pub fn binary(self, op: Binary, other: impl Operand) -> Self {
        let other = self.literal(other);
        self.make(|b| b.binary(op, self.value, other.value))
    }

    pub fn compare(self, cond: Cond, other: impl Operand) -> Self {
        let other = self.literal(other);
        self.make(|b| b.compare(cond, self.value, other.value))
    }

    pub fn equals(self, other: impl Operand) -> Self {
        self.compare(Cond::Eq, other)
    }

    pub fn below(self, other: impl Operand) -> Self {
        self.compare(Cond::Lt, other)
    }

    pub fn above(self, other: impl Operand) -> Self {
        self.literal(other).below(self)
    }

    pub fn select(self, then: impl Operand, otherwise: impl Operand) -> Self {
        let then = self.literal(then);
        let otherwise = self.literal(otherwise);
        self.make(|b| b.select(self.value, then.value, otherwise.value))
    }

    /// NaN stays.
    pub fn at_most(self, limit: impl Operand) -> Self {
        self.literal(limit).binary(Binary::Min, self)
    }

    pub fn at_least(self, limit: impl Operand) -> Self {
        self.literal(limit).binary(Binary::Max, self)
    }

    pub fn convert(self, to: Elem) -> Self {
        self.make(|b| b.convert(self.value, to))
    }

    pub fn bitcast(self, to: Elem) -> Self {
        self.make(|b| b.bitcast(self.value, to))
    }

    pub fn bits(self) -> Self {
        self.bitcast(Elem::I64)
    }

    pub fn abs(self) -> Self {
        self.unary(Unary::Abs)
    }

    pub fn sqrt(self) -> Self {
        self.unary(Unary::Sqrt)
    }

    pub fn is_finite(self) -> Self {
        self.abs().below(f64::INFINITY)
    }

    /// Negated if the sign of `other` is set.
    pub fn times_sign_of(self, other: Self) -> Self {
        (self.bits() ^ (other.bits() & i64::MIN)).bitcast(Elem::F64)
    }

    /// 2 to this integer, which is a normal number's exponent.
    pub fn power_of_two(self) -> Self {
        ((self + BIAS) << FRACTION_BITS).bitcast(Elem::F64)
    }

    /// The coefficients go from the constant term up.
    pub fn polynomial(self, coefficients: impl DoubleEndedIterator<Item = f64>) -> Self {
        let mut terms = coefficients.rev();
        let leading = self.literal(terms.next().expect("a polynomial has a term"));
        terms.fold(leading, |sum, coefficient| sum * self + coefficient)
    }

    /// The exact sum, by Knuth's method.
    pub fn exact_sum(self, other: impl Operand) -> Pair<'a> {
        let other = self.literal(other);
        let high = self + other;
        let taken = high - self;
        Pair { high, low: (self - (high - taken)) + (other - taken) }
    }

    /// The exact product, by Dekker's method, of numbers that are far from overflowing.
    pub fn exact_product(self, other: impl Operand) -> Pair<'a> {
        const SPLITTER: f64 = ((1 << 27) + 1) as f64;
        let other = self.literal(other);
        let [a, b] = [self, other].map(|factor| {
            let scaled = factor * SPLITTER;
            let high = scaled - (scaled - factor);
            Pair { high, low: factor - high }
        });
        let high = self * other;
        Pair { high, low: a.high * b.high - high + a.high * b.low + a.low * b.high + a.low * b.low }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<T: Operand> ops::$trait<T> for Number<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem URem);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr UShr);

impl ops::Neg for Number<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl ops::Not for Number<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}

/// The sum of two numbers, of which `low` is about an error of rounding `high`.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub high: Number<'a>,
    pub low: Number<'a>,
}

impl<'a> Pair<'a> {
    pub fn of(high: Number<'a>) -> Self {
        Self { high, low: high.literal(0.0) }
    }

    pub fn literal(beside: Number<'a>, [high, low]: [f64; 2]) -> Self {
        Self { high: beside.literal(high), low: beside.literal(low) }
    }

    pub fn plus(self, other: Self) -> Self {
        let sum = self.high.exact_sum(other.high);
        sum.high.exact_sum(sum.low + self.low + other.low)
    }

    pub fn times(self, other: Self) -> Self {
        let product = self.high.exact_product(other.high);
        Self { low: product.low + (self.high * other.low + self.low * other.high), ..product }
    }

    pub fn rounded(self) -> Number<'a> {
        self.high + self.low
    }
}

pub fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}

/// 1 for an even number, and -1 for an odd one.
pub fn alternating(n: i32) -> f64 {
    f64::from(1 - n % 2 * 2)
}
