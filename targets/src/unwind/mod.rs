//! How to find a function's caller from any of its instructions.
//!
//! A back end records what its prologue does, in terms of no format. [`dwarf`], [`windows`] and [`windows_arm`]
//! encode that. `cranelift-object` cannot do so itself: it describes only the functions that it compiles.

pub mod dwarf;
pub mod windows;
pub mod windows_arm;

use serde::{Deserialize, Serialize};

/// A register, by the number that instructions encode it with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Register {
    General(u8),
    Vector(u8),
}

/// The size of a general register, and so of a push.
const WORD_BYTES: i32 = 8;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Action {
    Push(Register),
    Allocate { bytes: i32 },
    SetFrame { register: Register, offset: i32 },
    Save { register: Register, offset: i32 },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Step {
    /// The offset of the first instruction for which the action has been taken.
    end: usize,
    action: Action,
}

/// What a function does to the stack. Each step is added with the offset at which its instruction ends.
///
/// It is [stored](crate::stored) as it is, so its types may only gain variants at their ends.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unwind {
    prologue: Vec<Step>,
    returns: Vec<usize>,
}

impl Unwind {
    pub fn push(&mut self, end: usize, register: impl Into<Register>) {
        self.prologue.push(Step { end, action: Action::Push(register.into()) });
    }

    /// The stack pointer has moved down.
    pub fn allocate(&mut self, end: usize, bytes: i32) {
        if bytes > 0 {
            self.prologue.push(Step { end, action: Action::Allocate { bytes } });
        }
    }

    /// `register` has been set to the stack pointer plus `offset`. The frame starts at that stack
    /// pointer, which may now move freely.
    pub fn set_frame(&mut self, end: usize, register: impl Into<Register>, offset: i32) {
        self.prologue.push(Step { end, action: Action::SetFrame { register: register.into(), offset } });
    }

    /// A register has been stored at an offset from the start of the frame.
    pub fn save(&mut self, end: usize, register: impl Into<Register>, offset: i32) {
        self.prologue.push(Step { end, action: Action::Save { register: register.into(), offset } });
    }

    /// A return instruction starts at `offset`. What the prologue set up must lead to the caller until
    /// then, so the instruction before it is the one that restores the frame pointer, or the only pop.
    pub fn return_at(&mut self, offset: usize) {
        self.returns.push(offset);
    }

    /// So many bytes, which leave the stack alone, have been put before the instruction that was `at` an offset.
    pub fn shift(&mut self, at: usize, bytes: usize) {
        let ends = self.prologue.iter_mut().map(|step| &mut step.end).filter(|end| **end > at);
        let returns = self.returns.iter_mut().filter(|start| **start >= at);
        ends.chain(returns).for_each(|offset| *offset += bytes);
    }
}
