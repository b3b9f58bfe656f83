//! Numbers that behave as real ones do, and that stay in integers for as long as those are exact.

use std::ops;

use olc_ir::DType;
use olc_ir::graph::{Binary, Scope, Term, Unary};

use super::bounds::Bounds;
use super::ratio::{Ratio, gcd};

/// The greatest whole number whose quotients `f32` tells from whole numbers.
const MOST_IN_SINGLE: i64 = 1 << 23;
/// The greatest number of which `f32` keeps enough of the fraction to round it by.
const MOST_WITH_FRACTION: f64 = (1 << 20) as f64;
/// The greatest whole power that is worked out by multiplying.
const MOST_POWER: f64 = 8.0;

/// The float type that has the precision of all of `types`.
pub fn real_type(types: impl IntoIterator<Item = DType>) -> DType {
    let is_wide = |dtype: DType| dtype.bytes() > 2 && dtype != DType::F32;
    if types.into_iter().any(is_wide) { DType::F64 } else { DType::F32 }
}

/// Makes the amounts of one compute.
#[derive(Clone, Copy)]
pub struct Calculator<'a> {
    pub scope: Scope<'a>,
    /// The type of what cannot be exact.
    pub real: DType,
}

#[derive(Clone, Copy)]
struct Fraction<'a> {
    numerator: Term<'a>,
    bounds: Bounds,
}

#[derive(Clone, Copy)]
enum Form<'a> {
    Constant(f64),
    Exact(Fraction<'a>),
    Float(Term<'a>),
}

#[derive(Clone, Copy)]
pub struct Amount<'a> {
    calculator: Calculator<'a>,
    form: Form<'a>,
}

impl<'a> Calculator<'a> {
    pub fn constant(self, number: f64) -> Amount<'a> {
        Amount { calculator: self, form: Form::Constant(number) }
    }

    /// A term of any type, which may have any value.
    pub fn of(self, term: Term<'a>) -> Amount<'a> {
        self.within(term, Bounds::of(term.dtype()))
    }

    /// The numerator of a fraction that has `bounds`, or without any a plain number.
    pub fn within(self, term: Term<'a>, bounds: Option<Bounds>) -> Amount<'a> {
        let form = match bounds {
            Some(bounds) => Form::Exact(Fraction { numerator: term.cast(DType::I32), bounds }),
            None => Form::Float(term.cast(real_type([self.real, term.dtype()]))),
        };
        Amount { calculator: self, form }
    }
}

impl<'a> Fraction<'a> {
    /// The same number over a multiple of its divisor.
    fn over(self, divisor: i64) -> Option<Self> {
        let factor = divisor / self.bounds.divisor;
        let Bounds { low, high, .. } = self.bounds;
        let bounds = Bounds { low: low * factor, high: high * factor, divisor }.checked()?;
        Some(Self { numerator: self.numerator * factor, bounds })
    }

    /// The greatest whole number that is not above it, once `added` is added to its numerator.
    fn floor(self, added: i64) -> Option<Self> {
        let Bounds { low, high, divisor } = self.bounds;
        let bounds = Bounds::whole((low + added).div_euclid(divisor), (high + added).div_euclid(divisor));
        let is_shift = divisor.count_ones() == 1;
        // A division rounds towards zero, so its dividend is raised above that.
        let raised = if is_shift { 0 } else { (-bounds.low).max(0) };
        let added = added + raised * divisor;
        Bounds::whole(added, high + added).checked()?;
        let dividend = self.numerator + added;
        let quotient = if is_shift { dividend >> i64::from(divisor.ilog2()) } else { dividend / divisor };
        Some(Self { numerator: quotient - raised, bounds })
    }
}

impl<'a> Amount<'a> {
    pub fn like(self, number: f64) -> Self {
        self.calculator.constant(number)
    }

    fn with(self, form: Form<'a>) -> Self {
        Self { form, ..self }
    }

    pub fn as_constant(self) -> Option<f64> {
        if let Form::Constant(number) = self.form { Some(number) } else { None }
    }

    /// Whether it is a fraction of two `i32`s.
    pub fn is_exact(self) -> bool {
        self.fraction().is_some()
    }

    /// The greatest size that it can have, unless it is a float.
    fn greatest(self) -> Option<f64> {
        self.as_constant().map(f64::abs).or_else(|| Some(self.fraction()?.bounds.greatest()))
    }

    fn fraction(self) -> Option<Fraction<'a>> {
        match self.form {
            Form::Exact(fraction) => Some(fraction),
            Form::Float(_) => None,
            Form::Constant(number) => Ratio::of(number).map(|Ratio { numerator, denominator }| Fraction {
                numerator: self.calculator.scope.int(numerator, DType::I32),
                bounds: Bounds { low: numerator, high: numerator, divisor: denominator },
            }),
        }
    }

    fn whole(self) -> Option<Fraction<'a>> {
        self.fraction().filter(|fraction| fraction.bounds.divisor == 1)
    }

    /// Both over one divisor.
    fn aligned(self, other: Self) -> Option<[Fraction<'a>; 2]> {
        let a = self.fraction()?;
        let b = other.fraction()?;
        let divisor = a.bounds.divisor / gcd(a.bounds.divisor, b.bounds.divisor) * b.bounds.divisor;
        Some([a.over(divisor)?, b.over(divisor)?])
    }

    fn float_type(self) -> DType {
        if let Form::Float(term) = self.form { term.dtype() } else { self.calculator.real }
    }

    /// A division keeps a fraction that is a whole number so.
    fn float_of(self, dtype: DType) -> Term<'a> {
        match self.form {
            Form::Constant(number) => self.calculator.scope.float(number, dtype),
            Form::Float(term) => term.cast(dtype),
            Form::Exact(Fraction { numerator, bounds }) if bounds.divisor.count_ones() == 1 => {
                numerator.cast(dtype) * (bounds.divisor as f64).recip()
            }
            Form::Exact(Fraction { numerator, bounds }) => numerator.cast(dtype) / bounds.divisor as f64,
        }
    }

    pub fn float(self) -> Term<'a> {
        self.float_of(self.float_type())
    }

    /// The same number, with no more exact arithmetic.
    pub fn inexact(self) -> Self {
        self.with(Form::Float(self.float()))
    }

    fn floats(self, other: Self) -> [Term<'a>; 2] {
        let dtype = real_type([self.float_type(), other.float_type()]);
        [self.float_of(dtype), other.float_of(dtype)]
    }

    /// `op` as `exact` does it, or else in floats. Exact numbers that outgrow an `i32` go on in an `f64`, if they are
    /// whole or large.
    fn combine(self, op: Binary, other: Self, exact: impl FnOnce() -> Option<Fraction<'a>>) -> Self {
        if let (Some(a), Some(b)) = (self.as_constant(), other.as_constant()) {
            let [a, b] = [a, b].map(olc_ir::Number::from_float);
            return self.like(op.apply(DType::F64, a, b).float());
        }
        if let Some(fraction) = exact().filter(|fraction| fraction.bounds.checked().is_some()) {
            return self.with(Form::Exact(fraction));
        }
        let size =
            self.greatest().zip(other.greatest()).map(|(a, b)| if op == Binary::Mul { a * b } else { a + b });
        let are_whole = self.whole().and(other.whole()).is_some();
        let needs_double = !matches!(op, Binary::Div | Binary::Pow)
            && (are_whole || size.is_some_and(|size| size > MOST_WITH_FRACTION));
        let [a, b] =
            if needs_double { [self, other].map(|x| x.float_of(DType::F64)) } else { self.floats(other) };
        self.with(Form::Float(a.binary(op, b)))
    }

    /// An operation on two numerators over one divisor, whose `ends` follow from theirs.
    fn combine_aligned(self, op: Binary, other: Self, ends: fn(Bounds, Bounds) -> [i64; 2]) -> Self {
        self.combine(op, other, || {
            let [a, b] = self.aligned(other)?;
            let [low, high] = ends(a.bounds, b.bounds);
            let numerator = match op {
                Binary::Min if a.bounds.high <= b.bounds.low => a.numerator,
                Binary::Max if a.bounds.low >= b.bounds.high => a.numerator,
                _ => a.numerator.binary(op, b.numerator),
            };
            Some(Fraction { numerator, bounds: Bounds { low, high, ..a.bounds } })
        })
    }

    pub fn min(self, other: Self) -> Self {
        self.combine_aligned(Binary::Min, other, |a, b| [a.low.min(b.low), a.high.min(b.high)])
    }

    pub fn max(self, other: Self) -> Self {
        self.combine_aligned(Binary::Max, other, |a, b| [a.low.max(b.low), a.high.max(b.high)])
    }

    pub fn clamp(self, low: f64, high: f64) -> Self {
        self.max(self.like(low)).min(self.like(high))
    }

    pub fn abs(self) -> Self {
        match self.form {
            Form::Constant(number) => self.like(number.abs()),
            Form::Exact(Fraction { numerator, bounds }) if bounds.low > i32::MIN.into() => {
                let bounds = Bounds { low: 0, high: bounds.magnitude(), ..bounds };
                self.with(Form::Exact(Fraction { numerator: numerator.abs(), bounds }))
            }
            Form::Exact(_) => self.with(Form::Float(self.float_of(DType::F64).abs())),
            Form::Float(term) => self.with(Form::Float(term.abs())),
        }
    }

    /// A function of floats.
    pub fn apply(self, op: Unary) -> Self {
        match self.form {
            Form::Constant(number) => {
                self.like(op.apply(DType::F64, olc_ir::Number::from_float(number)).float())
            }
            _ => self.with(Form::Float(self.float().unary(op))),
        }
    }

    pub fn pow(self, exponent: Self) -> Self {
        match exponent.as_constant() {
            Some(power) if power.fract() == 0.0 && (1.0..=MOST_POWER).contains(&power) => {
                (1..power as i64).fold(self, |product, _| product * self)
            }
            _ => self.combine(Binary::Pow, exponent, || None),
        }
    }

    pub fn floor(self) -> Self {
        match self.form {
            Form::Exact(fraction) => match fraction.floor(0) {
                Some(whole) => self.with(Form::Exact(whole)),
                None => self.with(Form::Float(self.float_of(DType::F64).floor())),
            },
            _ => self.apply(Unary::Floor),
        }
    }

    /// The nearest whole number. A half goes up.
    pub fn round(self) -> Self {
        match self.form {
            Form::Exact(fraction) => match fraction.floor(fraction.bounds.divisor / 2) {
                Some(whole) => self.with(Form::Exact(whole)),
                None => self.with(Form::Float((self.float_of(DType::F64) + 0.5).floor())),
            },
            _ => (self + self.like(0.5)).floor(),
        }
    }

    /// The quotient, rounded down.
    pub fn div_floor(self, other: Self) -> Self {
        let quotient = self / other;
        let is_large = |x: Self| x.fraction().is_some_and(|x| x.bounds.magnitude() > MOST_IN_SINGLE);
        match quotient.form {
            Form::Float(_) if is_large(self) || is_large(other) => {
                self.with(Form::Float((self.float_of(DType::F64) / other.float_of(DType::F64)).floor()))
            }
            _ => quotient.floor(),
        }
    }

    /// What [`Self::div_floor`] leaves, which has the divisor's sign.
    pub fn modulo(self, other: Self) -> Self {
        let modulus = other.as_constant().and(other.whole()).map(|whole| whole.bounds.low).filter(|&m| m > 0);
        let Some((Fraction { numerator, bounds }, modulus)) = self.whole().zip(modulus) else {
            return self - other * self.div_floor(other);
        };
        let numerator = match () {
            _ if self.as_constant().is_some() => return self.like(bounds.low.rem_euclid(modulus) as f64),
            _ if modulus.count_ones() == 1 => numerator & (modulus - 1),
            _ if bounds.low >= 0 => numerator % modulus,
            _ => (numerator % modulus).lt(0).select(numerator % modulus + modulus, numerator % modulus),
        };
        self.with(Form::Exact(Fraction { numerator, bounds: Bounds::whole(0, modulus - 1) }))
    }

    /// `And`, `Or` or `Xor` of the bits of two whole numbers, if both are such.
    pub fn bitwise(self, op: Binary, other: Self) -> Option<Self> {
        let a = self.whole()?;
        let b = other.whole()?;
        let all_ones =
            (a.bounds.magnitude().max(b.bounds.magnitude()) as u64 + 1).next_power_of_two() as i64 - 1;
        let natural =
            [a.bounds, b.bounds].into_iter().filter(|bounds| bounds.low >= 0).map(|bounds| bounds.high);
        let bounds = match natural.min() {
            Some(high) if op == Binary::And => Bounds::whole(0, high),
            _ if a.bounds.low.min(b.bounds.low) >= 0 => Bounds::whole(0, all_ones),
            _ => Bounds::whole(-all_ones - 1, all_ones).checked().or(Bounds::of(DType::I32))?,
        };
        Some(self.with(Form::Exact(Fraction { numerator: a.numerator.binary(op, b.numerator), bounds })))
    }

    /// `Eq`, `Lt` or `Le`.
    pub fn compare(self, op: Binary, other: Self) -> Term<'a> {
        let [a, b] = match self.aligned(other) {
            Some(both) => both.map(|fraction| fraction.numerator),
            None if self.fraction().and(other.fraction()).is_some() => {
                [self, other].map(|x| x.float_of(DType::F64))
            }
            None => self.floats(other),
        };
        a.binary(op, b)
    }

    /// This where `condition` is true, and `other` elsewhere.
    pub fn or_else(self, condition: Term<'a>, other: Self) -> Self {
        self.with(match self.aligned(other) {
            Some([a, b]) => Form::Exact(Fraction {
                numerator: condition.select(a.numerator, b.numerator),
                bounds: Bounds {
                    low: a.bounds.low.min(b.bounds.low),
                    high: a.bounds.high.max(b.bounds.high),
                    ..a.bounds
                },
            }),
            None => {
                let [a, b] = self.floats(other);
                Form::Float(condition.select(a, b))
            }
        })
    }

    /// The nearest integer of `dtype`, if it is exact and so is that.
    fn saturated(self, dtype: DType) -> Option<Fraction<'a>> {
        let limits = Bounds::of(dtype)?;
        let Fraction { mut numerator, bounds } = self.round().whole()?;
        if bounds.low < limits.low {
            numerator = numerator.max(limits.low);
        }
        if bounds.high > limits.high {
            numerator = numerator.min(limits.high);
        }
        let [low, high] = [bounds.low, bounds.high].map(|end| end.clamp(limits.low, limits.high));
        Some(Fraction { numerator, bounds: Bounds::whole(low, high) })
    }

    /// The nearest value of `dtype`.
    pub fn cast(self, dtype: DType) -> Self {
        match (self.form, self.saturated(dtype)) {
            (Form::Constant(_), Some(whole)) => self.like(whole.bounds.low as f64),
            (_, Some(whole)) => self.with(Form::Exact(whole)),
            (_, None) if dtype.is_float() => self.with(Form::Float(self.store(dtype))),
            (_, None) => self.calculator.of(self.store(dtype)),
        }
    }

    /// The nearest value of `dtype`, as a term of that type. NaN becomes the integer 0.
    pub fn store(self, dtype: DType) -> Term<'a> {
        match self.form {
            Form::Exact(Fraction { numerator, bounds }) if dtype.is_float() => {
                numerator.cast(dtype) * (bounds.divisor as f64).recip()
            }
            _ if dtype.is_float() => self.float_of(dtype),
            Form::Float(term) if dtype.is_unsigned() => (term + 0.5).cast(dtype),
            Form::Float(term) => (term + 0.5).floor().cast(dtype),
            _ => match self.saturated(dtype) {
                Some(whole) => whole.numerator.cast(dtype),
                None => self.round().float_of(DType::F64).cast(dtype),
            },
        }
    }
}

impl ops::Add for Amount<'_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.combine_aligned(Binary::Add, other, |a, b| [a.low + b.low, a.high + b.high])
    }
}

impl ops::Sub for Amount<'_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.combine_aligned(Binary::Sub, other, |a, b| [a.low - b.high, a.high - b.low])
    }
}

impl ops::Mul for Amount<'_> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        self.combine(Binary::Mul, other, || {
            let mut a = self.fraction()?;
            let mut b = other.fraction()?;
            if self.as_constant().is_some() {
                std::mem::swap(&mut a, &mut b);
            }
            // A constant cancels against the other's divisor.
            if b.bounds.low == b.bounds.high && b.bounds.low != 0 {
                let common = gcd(b.bounds.low, a.bounds.divisor);
                let factor = b.bounds.low / common;
                a.bounds.divisor /= common;
                b = Fraction {
                    numerator: b.numerator.like(factor),
                    bounds: Bounds { low: factor, high: factor, ..b.bounds },
                };
            }
            let corners = [a.bounds.low, a.bounds.high].map(|end| [end * b.bounds.low, end * b.bounds.high]);
            let corners = corners.as_flattened().iter().copied();
            let bounds = Bounds {
                low: corners.clone().min()?,
                high: corners.max()?,
                divisor: a.bounds.divisor * b.bounds.divisor,
            };
            Some(Fraction { numerator: a.numerator * b.numerator, bounds })
        })
    }
}

impl ops::Div for Amount<'_> {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        self.combine(Binary::Div, other, || {
            let product = self * self.like(other.as_constant()?.recip());
            if let Form::Exact(fraction) = product.form { Some(fraction) } else { None }
        })
    }
}

impl ops::Neg for Amount<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        if let Form::Float(term) = self.form { self.with(Form::Float(-term)) } else { self.like(0.0) - self }
    }
}
