//! All that is particular to x86-64: its levels and features, and the wide back end for AVX2 and AVX-512.

mod assembler;
mod backend;
mod constants;
mod convention;
mod disassemble;
mod emit;
mod feature_check;
mod features;
mod flag;
mod forms;
mod frame;
mod inst;
mod levels;
mod lower;
mod registers;

pub use levels::X86;
