//! All that is particular to AArch64: its levels and features, and the emitter for NEON and SVE.

mod feature_check;
mod features;
mod host;
mod levels;

pub use levels::{Aarch64, NEON};
