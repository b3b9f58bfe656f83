//! The functions that compiled code takes from the C maths library.

/// A function of the C maths library, on `F64` scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Libm {
    Exp,
    Log,
    Tanh,
    Erf,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    Pow,
    Fmod,
}

impl Libm {
    pub fn symbol(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn arity(self) -> usize {
        if matches!(self, Self::Pow | Self::Fmod) { 2 } else { 1 }
    }

    /// The function's value, the same on every host. Only those of arity 2 read `y`.
    pub fn apply(self, x: f64, y: f64) -> f64 {
        match self {
            Self::Exp => libm::exp(x),
            Self::Log => libm::log(x),
            Self::Tanh => libm::tanh(x),
            Self::Erf => libm::erf(x),
            Self::Sin => libm::sin(x),
            Self::Cos => libm::cos(x),
            Self::Tan => libm::tan(x),
            Self::Asin => libm::asin(x),
            Self::Acos => libm::acos(x),
            Self::Atan => libm::atan(x),
            Self::Sinh => libm::sinh(x),
            Self::Cosh => libm::cosh(x),
            Self::Asinh => libm::asinh(x),
            // The crate's function misses some large negative arguments.
            Self::Acosh if x < 1.0 => f64::NAN,
            Self::Acosh => libm::acosh(x),
            Self::Atanh => libm::atanh(x),
            Self::Pow => libm::pow(x, y),
            Self::Fmod => libm::fmod(x, y),
        }
    }
}
