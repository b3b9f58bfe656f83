//! What is particular to x86-64 below instruction selection: features, conventions, encoding and decoding.

pub mod assembler;
pub mod convention;
pub mod disassemble;
pub mod feature_check;
pub mod features;
pub mod forms;
pub mod unwind;
