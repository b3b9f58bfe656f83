//! The scalar operations of the graph IR, and what each computes.
//!
//! f16 and bf16 are carried as f32 from a read to the next cast or store. Integers wrap.

use crate::kernel::Libm;
use crate::{DType, Number};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Neg,
    Abs,
    /// Logical on `Bool`, and bitwise on integers.
    Not,
    /// This and the rest take floats.
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    /// The exponential of a number that is at most zero. It may be a little less exact, and flush subnormals.
    ExpOfNonpositive,
    Sigmoid,
    /// `x / 2 * (1 + erf(x / sqrt(2)))`.
    Gelu,
    /// A function of one argument. Exp, log, tanh and erf vectorise, except in f64.
    Math(Libm),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers round towards zero, and give 0 for a divisor of 0.
    Div,
    /// With the dividend's sign. Integers give 0 for a divisor of 0.
    Rem,
    /// A NaN on either side gives NaN.
    Min,
    Max,
    /// Floats only.
    Pow,
    And,
    Or,
    Xor,
    /// A count outside the type's width shifts everything out.
    Shl,
    /// Keeps the sign of a signed type.
    Shr,
    /// The nearest value of the type to the sum, or to the difference. These and the next three take at most 16 bits.
    AddSat,
    SubSat,
    /// `(a + b + 1) / 2` of unsigned integers, with no overflow.
    Average,
    /// The high half of the product of 16-bit integers.
    MulHigh,
    /// `(a * b + 2^14) >> 15` of `i16`, which are not both the least.
    MulHighRound,
    /// This and the rest give `Bool`.
    Eq,
    Lt,
    Le,
}

impl Unary {
    pub fn accepts(self, dtype: DType) -> bool {
        match self {
            Self::Neg | Self::Abs => dtype != DType::Bool,
            Self::Not => !dtype.is_float(),
            _ => dtype.is_float(),
        }
    }

    #[inline(always)]
    pub fn apply(self, dtype: DType, a: Number) -> Number {
        if !dtype.is_float() {
            let value = match self {
                Self::Not if dtype == DType::Bool => a.int() ^ 1,
                Self::Not => !a.int(),
                Self::Abs if dtype.is_unsigned() || a.int() >= 0 => a.int(),
                _ => a.int().wrapping_neg(),
            };
            return Number::decode(dtype, value as u64);
        }
        let x = a.float();
        carried(
            dtype,
            match self {
                Self::Neg | Self::Not => -x,
                Self::Abs => x.abs(),
                Self::Sqrt => x.sqrt(),
                Self::Floor => x.floor(),
                Self::Ceil => x.ceil(),
                Self::Trunc => x.trunc(),
                Self::RoundEven => x.round_ties_even(),
                Self::ExpOfNonpositive => libm::exp(x),
                Self::Sigmoid => 1.0 / (1.0 + libm::exp(-x)),
                Self::Gelu => 0.5 * x * libm::erfc(-x * std::f64::consts::FRAC_1_SQRT_2),
                Self::Math(function) => function.apply(x, 0.0),
            },
        )
    }
}

impl Binary {
    pub fn accepts(self, dtype: DType) -> bool {
        match self {
            Self::Add | Self::Sub | Self::Mul | Self::Div | Self::Rem => dtype != DType::Bool,
            Self::Min | Self::Max | Self::Eq | Self::Lt | Self::Le => true,
            Self::Pow => dtype.is_float(),
            Self::And | Self::Or | Self::Xor => !dtype.is_float(),
            Self::Shl | Self::Shr => dtype.is_integer(),
            Self::AddSat | Self::SubSat => dtype.is_integer() && dtype.bytes() <= 2,
            Self::Average => matches!(dtype, DType::U8 | DType::U16),
            Self::MulHigh => matches!(dtype, DType::U16 | DType::I16),
            Self::MulHighRound => dtype == DType::I16,
        }
    }

    pub fn compares(self) -> bool {
        matches!(self, Self::Eq | Self::Lt | Self::Le)
    }

    /// `dtype` is that of the operands.
    #[inline(always)]
    pub fn apply(self, dtype: DType, a: Number, b: Number) -> Number {
        if dtype.is_float() { self.on_floats(dtype, a.float(), b.float()) } else { self.on_ints(dtype, a, b) }
    }

    #[inline(always)]
    fn on_floats(self, dtype: DType, x: f64, y: f64) -> Number {
        carried(
            dtype,
            match self {
                Self::Add => x + y,
                Self::Sub => x - y,
                Self::Mul => x * y,
                Self::Div => x / y,
                Self::Min => {
                    if x < y || x.is_nan() {
                        x
                    } else {
                        y
                    }
                }
                Self::Max => {
                    if x > y || x.is_nan() {
                        x
                    } else {
                        y
                    }
                }
                Self::Pow => libm::pow(x, y),
                Self::Eq => return Number(u64::from(x == y)),
                Self::Lt => return Number(u64::from(x < y)),
                Self::Le => return Number(u64::from(x <= y)),
                _ => libm::fmod(x, y),
            },
        )
    }

    #[inline(always)]
    fn on_ints(self, dtype: DType, a: Number, b: Number) -> Number {
        let x = a.wide(dtype);
        let y = b.wide(dtype);
        let count = if (0..i128::from(dtype.bits())).contains(&y) { y } else { 64 };
        let value = match self {
            Self::Add => x + y,
            Self::Sub => x - y,
            Self::Mul | Self::Pow => x.wrapping_mul(y),
            Self::Div => x.checked_div(y).unwrap_or(0),
            Self::Rem => x.checked_rem(y).unwrap_or(0),
            Self::Min => x.min(y),
            Self::Max => x.max(y),
            Self::And => x & y,
            Self::Or => x | y,
            Self::Xor => x ^ y,
            Self::Shl => x << count,
            Self::Shr => x >> count,
            Self::AddSat => (x + y).clamp(dtype.range().0, dtype.range().1),
            Self::SubSat => (x - y).clamp(dtype.range().0, dtype.range().1),
            Self::Average => (x + y + 1) >> 1,
            Self::MulHigh => (x * y) >> 16,
            Self::MulHighRound => (x * y + (1 << 14)) >> 15,
            Self::Eq => return Number(u64::from(x == y)),
            Self::Lt => return Number(u64::from(x < y)),
            Self::Le => return Number(u64::from(x <= y)),
        };
        Number::decode(dtype, value as u64)
    }
}

/// Rounds to the precision that arithmetic on `dtype` keeps.
#[inline(always)]
pub(crate) fn carried(dtype: DType, value: f64) -> Number {
    Number::from_float(if dtype == DType::F64 { value } else { f64::from(value as f32) })
}

impl Number {
    #[inline(always)]
    fn wide(self, dtype: DType) -> i128 {
        if dtype == DType::U64 { self.0.into() } else { self.int().into() }
    }

    /// Floats round to even, and reach f16 and bf16 by way of f32. Floats become integers by
    /// truncating and saturating, with 0 for NaN. Integers wrap. Anything but zero is true.
    #[inline(always)]
    pub fn cast(self, from: DType, to: DType) -> Self {
        let exact = match (from.is_float(), to) {
            (true, DType::Bool) => return Self(u64::from(self.float() != 0.0)),
            (false, DType::Bool) => return Self(u64::from(self.0 != 0)),
            (true, _) if to.is_float() => self,
            (true, _) => Self((self.float() as i128).clamp(to.range().0, to.range().1) as u64),
            (false, DType::F64) if from == DType::U64 => Self::from_float(self.0 as f64),
            (false, DType::F64) => Self::from_float(self.int() as f64),
            (false, _) if to.is_float() && from == DType::U64 => Self::from_float(f64::from(self.0 as f32)),
            (false, _) if to.is_float() => Self::from_float(f64::from(self.int() as f32)),
            (false, _) => self,
        };
        Self::decode(to, exact.encode(to))
    }

    /// The same bits, as another type of the same size.
    pub fn bitcast(self, from: DType, to: DType) -> Self {
        Self::decode(to, self.encode(from))
    }
}
