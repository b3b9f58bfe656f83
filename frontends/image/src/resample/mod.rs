//! Changes the size of an image.

mod curve;
mod nearest;
mod passes;
mod tables;

pub use curve::{Curve, Sampling};
pub use nearest::{Nearest, nearest};
pub use passes::{Clipping, Interpolation};
