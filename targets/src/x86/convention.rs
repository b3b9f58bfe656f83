//! What the System V and Windows calling conventions ask of functions that olc encodes itself.

use std::ops::Range;

use iced_x86::Register::{self, R8, R9, R12, R13, R14, R15, RBX, RCX, RDI, RDX, RSI};

use crate::{System, unwind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    SystemV,
    Windows,
}

impl Convention {
    pub fn of(system: System) -> Self {
        if system == System::Windows { Self::Windows } else { Self::SystemV }
    }

    /// The registers of the first integer arguments. The rest lie on the stack.
    pub fn arguments(self) -> &'static [Register] {
        match self {
            Self::SystemV => &[RDI, RSI, RDX, RCX, R8, R9],
            Self::Windows => &[RCX, RDX, R8, R9],
        }
    }

    /// The bytes between the return address and the first argument on the stack.
    pub fn shadow_space(self) -> i32 {
        if self == Self::Windows { 32 } else { 0 }
    }

    /// The general registers that a function must restore, beside `rbp` and `rsp`.
    pub fn preserved(self) -> &'static [Register] {
        match self {
            Self::SystemV => &[RBX, R12, R13, R14, R15],
            Self::Windows => &[RBX, RSI, RDI, R12, R13, R14, R15],
        }
    }

    /// The numbers of the vector registers whose low 16 bytes it must restore.
    pub fn preserved_vectors(self) -> Range<u8> {
        if self == Self::Windows { 6..16 } else { 0..0 }
    }
}

impl From<Register> for unwind::Register {
    fn from(register: Register) -> Self {
        let number = register.number() as u8;
        if register.is_xmm() { Self::Vector(number) } else { Self::General(number) }
    }
}
