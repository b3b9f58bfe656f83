//! All that is particular to AArch64: its levels and features, and the emitter for NEON and SVE.

mod accesses;
mod assembler;
mod backend;
mod condition;
mod constants;
mod emit;
mod encode;
mod feature_check;
mod features;
mod forms;
mod frame;
mod host;
mod immediates;
mod inst;
mod levels;
mod lower;
mod machines;
mod registers;

pub use levels::{Aarch64, NEON};
