//! What the end-to-end tests share: a way to write ONNX models in Rust, and ways to judge results.

pub mod forests;
pub mod graphs;
mod judge;
mod onnx;

pub use judge::{assert_close, cpus, for_x86, plan_of, random, run_everywhere};
pub use onnx::{Attribute, Onnx, tensor_proto};

/// Compiles and runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct Manual;
