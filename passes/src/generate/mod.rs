//! The generators that write kernel IR.
//!
//! One generator serves every compute. Its schedule and its folds make it GEMM, direct or depthwise
//! convolution, pooling, a reduction, a transpose or an elementwise loop.

mod arithmetic;
mod entry;
mod extremes;
mod folds;
mod index;
mod induction;
mod interface;
mod kernel;
mod likeness;
pub mod math;
mod memory;
mod nest;
mod prefetch;
mod program;
mod shuffles;
mod sort;
mod status;
mod strings;
mod tile;
mod words;

pub(crate) use program::{Emitted, emit};
