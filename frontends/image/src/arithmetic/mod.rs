//! Arithmetic on pixels: exact in integers where that fits, and else in fixed or floating point.

mod amount;
mod bounds;
mod fixed;
mod ratio;
mod weighted;

pub use amount::{Amount, Calculator, real_type};
pub use bounds::Bounds;
pub use fixed::{FixedPoint, Spread};
pub use ratio::{Ratio, whole_weights};
pub use weighted::{Arithmetic, Weighted, unless_zero};

/// How far off a number may be before it is rounded, so that the integer is within 1 of the exact value.
pub const BEFORE_ROUNDING: f64 = 0.45;
