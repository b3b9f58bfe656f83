//! Filters over a window of neighbouring pixels.

mod gaussian;
mod kernel;
mod linear;
mod runs;

pub use gaussian::{gaussian, gaussian_of_run, gaussian_of_size};
pub use kernel::{Filter, Weights, offsets};
pub use linear::Accuracy;
pub use runs::Run;
