//! Lays out a function's stack slots.

use cranelift_entity::PrimaryMap;
use olc_ir::kernel::{Function, StackSlot};

use crate::code::ALIGNMENT;
use crate::error::{Error, Result};

/// Keeps every offset into the frame within 32 bits.
const MAX_BYTES: usize = 1 << 30;

pub struct Slots {
    /// From the first, which is aligned as they all are.
    pub offsets: PrimaryMap<StackSlot, i32>,
    pub bytes: i32,
}

impl Slots {
    pub fn of(function: &Function) -> Result<Self> {
        let mut bytes = 0;
        let mut offsets = PrimaryMap::new();
        for &own in function.stack.values() {
            offsets.push(bytes as i32);
            bytes += (own as usize).next_multiple_of(ALIGNMENT);
        }
        if bytes > MAX_BYTES {
            return Err(Error::Internal(format!("the stack slots take {bytes} bytes")));
        }
        Ok(Self { offsets, bytes: bytes as i32 })
    }
}
