//! The registers of x86-64, as the allocator numbers them and as instructions name them.

use iced_x86::Register::{self, RAX, RBP, RSP};
use olc_ir::Machine;

use super::convention::Convention;
use crate::regalloc::{Class, PReg, PRegSet, RegisterFile};

const GENERAL_REGISTERS: u8 = 16;

pub fn general(register: Register) -> PReg {
    PReg::new(Class::General, register.number() as u8)
}

pub fn vector(number: u8) -> PReg {
    PReg::new(Class::Vector, number)
}

pub fn file(machine: &Machine, convention: Convention) -> RegisterFile {
    let generals: PRegSet = (0..GENERAL_REGISTERS).map(|number| PReg::new(Class::General, number)).collect();
    let frame_pointers: PRegSet = [RSP, RBP].into_iter().map(general).collect();
    let vectors: PRegSet = (0..machine.vector_registers).map(vector).collect();
    // `k0` cannot guard an instruction.
    let masks: PRegSet = (1..=7).map(|number| PReg::new(Class::Mask, number)).collect();
    let preserved = convention.preserved().iter().copied().map(general);
    RegisterFile {
        available: (generals - frame_pointers) | vectors | masks,
        preserved: preserved.chain(convention.preserved_vectors().map(vector)).collect(),
        result: general(RAX),
        mask_bytes: 8,
    }
}

/// The name of a register's low `bytes`.
pub fn name(register: PReg, bytes: u8) -> Register {
    let number = register.number();
    let first = match (register.class(), bytes) {
        // `ah` to `bh` lie between `bl` and `spl`.
        (Class::General, 1) if number >= 4 => Register::AH,
        (Class::General, 1) => Register::AL,
        (Class::General, 2) => Register::AX,
        (Class::General, 4) => Register::EAX,
        (Class::General, _) => Register::RAX,
        (Class::Vector, 16) => Register::XMM0,
        (Class::Vector, 32) => Register::YMM0,
        (Class::Vector, _) => Register::ZMM0,
        (Class::Mask, _) => Register::K0,
    };
    first + u32::from(number)
}
