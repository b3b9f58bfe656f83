//! The passes of olc. **Internal:** use the `olc` crate, which is stable.

mod bundle;
pub mod ceilings;
mod directed;
mod estimate;
pub mod explain;
pub mod generate;
mod intervals;
mod key;
mod knob;
mod lanes;
mod legalise;
mod lowered;
mod options;
mod pipeline;
mod plan;
mod renumber;
mod rewrite;
mod simplify;
mod specialise;
mod typical;
pub mod verify;
mod weights;
pub mod workload;

pub use bundle::{Bundle, Variant};
pub use knob::{Knob, Move};
pub use legalise::legalise;
pub use lowered::{KernelReport, Lowered, PlanListing};
pub use options::{Error, Options};
pub use pipeline::{Excerpt, Ir, Occurrence, Outline, lower, lower_until, lower_with, outline, run_excerpts};
pub use weights::Weights;
