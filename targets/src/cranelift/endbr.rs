//! Makes Cranelift's x86-64 functions valid targets of indirect calls, which it can do only for AArch64.
//!
//! No other place needs a mark: the translation makes no jump tables.

use crate::code::Code;

/// `endbr64`, and two `nop`s that keep the function's constants aligned to 16 bytes.
const PREFIX: [u8; 16] = [0xf3, 0x0f, 0x1e, 0xfa, 0x66, 0x0f, 0x1f, 0x44, 0, 0, 0x66, 0x0f, 0x1f, 0x44, 0, 0];

pub fn prepend(code: &mut Code) {
    code.insert(0, &PREFIX);
}
