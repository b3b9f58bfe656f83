//! Floats of 8 bits or fewer, as formulas between their codes, held in `u8`, and wider floats.

use olc_ir::DType;
use olc_ir::graph::Term;

use crate::ElemType;

/// Which codes of a format are not numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Specials {
    None,
    /// The greatest magnitude is NaN.
    NanOnTop,
    /// The code of negative zero is NaN.
    NanForMinusZero,
    /// The greatest exponent holds infinity and NaN.
    Ieee,
}

/// A format with a sign, an exponent, a mantissa and subnormal numbers.
#[derive(Clone, Copy)]
pub struct Minifloat {
    exponent: i32,
    mantissa: i32,
    bias: i32,
    specials: Specials,
}

/// The `f32` that is 2 to the power of an `i32` from -126 to 127.
fn power_of_two(exponent: Term) -> Term {
    ((exponent + 127) << 23).bitcast(DType::F32)
}

impl Minifloat {
    pub fn of(elem: ElemType) -> Option<Self> {
        let (exponent, mantissa, bias, specials) = match elem {
            ElemType::F8E4M3FN => (4, 3, 7, Specials::NanOnTop),
            ElemType::F8E4M3FNUZ => (4, 3, 8, Specials::NanForMinusZero),
            ElemType::F8E5M2 => (5, 2, 15, Specials::Ieee),
            ElemType::F8E5M2FNUZ => (5, 2, 16, Specials::NanForMinusZero),
            ElemType::F6E2M3 => (2, 3, 1, Specials::None),
            ElemType::F6E3M2 => (3, 2, 3, Specials::None),
            ElemType::F4E2M1 => (2, 1, 1, Specials::None),
            _ => return None,
        };
        Some(Self { exponent, mantissa, bias, specials })
    }

    fn sign_bit(self) -> i32 {
        1 << (self.exponent + self.mantissa)
    }

    /// The code of the greatest finite number.
    fn greatest(self) -> i32 {
        match self.specials {
            Specials::None | Specials::NanForMinusZero => self.sign_bit() - 1,
            Specials::NanOnTop => self.sign_bit() - 2,
            Specials::Ieee => self.sign_bit() - 1 - (1 << self.mantissa),
        }
    }

    /// The `f32` that a code stands for.
    pub fn decode(self, code: Term) -> Term {
        let code = code.cast(DType::I32);
        let magnitude = code & (self.sign_bit() - 1);
        // Subnormal numbers have the spacing of the lowest normal ones.
        let exponent = (magnitude >> self.mantissa).max(1);
        let significand = magnitude - ((exponent - 1) << self.mantissa);
        let size = significand.cast(DType::F32) * power_of_two(exponent - (self.bias + self.mantissa));
        let nan = size.like(f64::NAN);
        let beyond = magnitude.gt(self.greatest());
        let size = match self.specials {
            Specials::None => size,
            Specials::NanOnTop => beyond.select(nan, size),
            Specials::NanForMinusZero => code.eq(self.sign_bit()).select(nan, size),
            Specials::Ieee => {
                beyond.select(magnitude.eq(self.greatest() + 1).select(size.like(f64::INFINITY), nan), size)
            }
        };
        (code & self.sign_bit()).eq(0).select(size, -size)
    }

    /// The code nearest to an `f32` or `f64`, with ties to even. A number that is too large gives
    /// the greatest one with `saturate`, or if the format has neither infinity nor NaN.
    pub fn encode(self, x: Term, saturate: bool) -> Term {
        let negative = x.cast(DType::F32).bitcast(DType::I32).lt(0);
        let size = x.abs().min(2f64.powi((1 << self.exponent) - self.bias));
        let lowest = 1 - self.bias;
        let exponent = (((size.cast(DType::F32).bitcast(DType::I32) >> 23) & 0xFF) - 127).max(lowest);
        let steps = (size * power_of_two(-exponent + self.mantissa).cast(x.dtype())).round_even();
        // The leading one of `steps`, and a carry out of it, both add to the exponent's field.
        let magnitude = ((exponent - lowest) << self.mantissa) + steps.cast(DType::I32);
        let overflows = !saturate && self.specials != Specials::None;
        let magnitude = magnitude.min(self.greatest() + i32::from(overflows));
        let (nan, signed) = match self.specials {
            Specials::None => (0, negative),
            Specials::NanForMinusZero => (self.sign_bit(), negative & magnitude.ne(0)),
            Specials::NanOnTop | Specials::Ieee => (self.sign_bit() - 1, negative),
        };
        let magnitude = x.is_nan().select(magnitude.like(nan), magnitude);
        signed.select(magnitude | self.sign_bit(), magnitude).cast(DType::U8)
    }
}

/// How a number becomes a power of two.
#[derive(Clone, Copy)]
pub enum Rounding {
    Up,
    Down,
    /// Ties go up.
    Nearest,
}

/// The `f32` of a `float8e8m0`, which is an exponent alone.
pub fn decode_exponent(code: Term) -> Term {
    let code = code.cast(DType::I32);
    // Code 0 is subnormal in `f32`.
    let power = (code << 23).max(1 << 22).bitcast(DType::F32);
    code.eq(0xFF).select(power.like(f64::NAN), power)
}

/// The `float8e8m0` of a float's magnitude. Out of range, it is NaN unless it may `saturate`.
pub fn encode_exponent(x: Term, rounding: Rounding, saturate: bool) -> Term {
    // Every power that has a code is a normal `f64`.
    let size = x.cast(DType::F64).abs();
    let inside = size.clamp(2f64.powi(-127), 2f64.powi(127));
    let carry: i64 = match rounding {
        Rounding::Up => (1 << 52) - 1,
        Rounding::Down => 0,
        Rounding::Nearest => 1 << 51,
    };
    let code = ((inside.bitcast(DType::I64) + carry) >> 52) - (1023 - 127);
    let valid = if saturate { !size.is_nan() } else { inside.eq(size) };
    valid.select(code, 0xFF).cast(DType::U8)
}
