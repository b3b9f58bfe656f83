//! The passes of olc. **Internal:** use the `olc` crate, which is stable.

pub mod generate;
mod legalise;

pub use legalise::legalise;

mod pipeline;

pub use pipeline::{Error, KernelReport, Lowered, Options, Weights, lower};
