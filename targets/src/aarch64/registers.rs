//! The registers of AArch64, as the allocator numbers them.

use std::ops::Range;

use crate::regalloc::{Class, PReg, PRegSet, RegisterFile};

pub const ARGUMENTS: u8 = 8;
/// Holds an address or a count for the length of one step of emission.
pub const SCRATCH: u8 = 16;
/// Points to the constants after the code. A function that calls nothing may keep both.
pub const POOL: u8 = 17;
pub const FRAME_POINTER: u8 = 29;
pub const LINK: u8 = 30;

const PRESERVED_GENERAL: Range<u8> = 19..29;
/// Only their low eight bytes are.
const PRESERVED_VECTORS: Range<u8> = 8..16;
/// The other predicates cannot govern most instructions.
const GOVERNING: Range<u8> = 0..8;

fn set(class: Class, numbers: Range<u8>) -> PRegSet {
    numbers.map(|number| PReg::new(class, number)).collect()
}

/// It leaves out `x18`, which most systems keep for themselves.
pub fn file(register_bytes: usize) -> RegisterFile {
    let preserved = set(Class::General, PRESERVED_GENERAL) | set(Class::Vector, PRESERVED_VECTORS);
    RegisterFile {
        available: set(Class::General, 0..SCRATCH)
            | preserved
            | PRegSet::all(Class::Vector)
            | set(Class::Mask, GOVERNING),
        preserved,
        result: PReg::new(Class::General, 0),
        mask_bytes: register_bytes / 8,
    }
}
