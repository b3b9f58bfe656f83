//! The passes of olc. **Internal:** use the `olc` crate, which is stable.

mod estimate;
pub mod generate;
mod knob;
mod legalise;
mod pipeline;
mod plan;
mod rewrite;
mod schedule;

pub use knob::{Knob, Move};
pub use legalise::legalise;
pub use pipeline::{Error, KernelReport, Lowered, Options, Outline, Weights, lower, lower_with, outline};
