//! An ahead-of-time ONNX compiler for CPUs.

#[doc(hidden)]
pub mod onnx;
