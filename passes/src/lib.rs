//! The passes of olc. **Internal:** use the `olc` crate, which is stable.

mod bundle;
mod estimate;
pub mod explain;
pub mod generate;
mod knob;
mod legalise;
mod lowered;
mod options;
mod pipeline;
mod plan;
mod renumber;
mod rewrite;
mod schedule;
mod weights;

pub use bundle::{Bundle, Variant};
pub use knob::{Knob, Move};
pub use legalise::legalise;
pub use lowered::{KernelReport, Lowered};
pub use options::{Error, Options};
pub use pipeline::{Outline, lower, lower_with, outline};
pub use weights::Weights;
