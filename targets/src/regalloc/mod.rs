//! A register allocator for any instruction set, after Braun and Hack, "Register spilling and live-range
//! splitting for SSA-form programs".
//!
//! A back end gives it a [`Body`] of its own [`Instruction`]s and a [`RegisterFile`]. It gets back the
//! [`Step`]s to emit: its instructions with a place for each register, and moves between them.
//!
//! Room is made before a loop is entered, so a loop whose own values fit the registers holds no
//! spill, whatever comes before or after it. A general allocator such as `regalloc2` lets a crowded
//! epilogue push accumulators to memory inside the loop. Elsewhere, the value that is needed last
//! is the one evicted, unless a constant can go, which needs no store.

mod allocation;
mod allocator;
mod body;
mod layout;
mod liveness;
mod registers;
mod slots;
mod state;
#[cfg(test)]
mod tests;

pub use allocation::{Allocated, Place, Slot, Step};
pub use allocator::allocate;
pub use body::{Block, BlockId, Body, Exit, Instruction, Mention, Mentions, Purpose, Role};
pub use liveness::Liveness;
pub use registers::{Class, PReg, PRegSet, RegisterFile, VReg};
