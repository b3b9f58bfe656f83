//! All that is particular to AArch64: its levels and features, and the emitter for NEON and SVE.

mod feature_check;
mod accesses;
mod assembler;
mod backend;
mod condition;
mod constants;
mod emit;
mod encode;
mod features;
mod host;
mod forms;
mod frame;
mod immediates;
mod inst;
mod levels;
mod lower;
mod machines;
mod registers;

pub use levels::{Aarch64, NEON};
