//! The emitter: compiles leaf functions with vectors to NEON, or to SVE of one length.
//!
//! Operations keep the order in which they were written, since generators order them to fit the registers.
//! Only loads move, into registers that are spare.

use olc_ir::Machine;
use olc_ir::kernel::{Function, Program};

use super::assembler::{Assembled, NEAR_BYTES, Settings};
use super::emit::Emitter;
use super::features::Feature;
use super::frame::Frame;
use super::lower::{self, Lowered, Unit};
use super::{accesses, registers};
use crate::Platform;
use crate::backend::{Backend, Listing};
use crate::code::Code;
use crate::error::Result;
use crate::regalloc;

pub struct Vectors {
    pub machine: &'static Machine,
    pub features: &'static [Feature],
    pub platform: Platform,
}

impl Backend for Vectors {
    type Artefact = Code;

    fn name(&self) -> &'static str {
        "the AArch64 emitter"
    }

    fn takes(&self, function: &Function) -> bool {
        (1..=self.machine.vector_bits).contains(&function.vector_bits)
    }

    fn machine(&self) -> &Machine {
        self.machine
    }

    fn compile(&self, _: &Program, function: &Function) -> Result<Code> {
        Ok(self.assemble(function, false)?.code)
    }

    fn list(&self, _: &Program, function: &Function, form: Listing) -> Result<Option<String>> {
        Ok(match form {
            Listing::Intermediate => None,
            Listing::Assembly => Some(self.assemble(function, true)?.listing),
        })
    }
}

impl Vectors {
    fn assemble(&self, function: &Function, lists: bool) -> Result<Assembled> {
        let unit = Unit::new(self.machine.for_vectors(function.vector_bits), self.features);
        let registers = registers::file(unit.register_bytes);
        let Lowered { mut body, constants } = lower::lower(function, unit)?;
        body.remove_unused();
        accesses::improve(&mut body, &registers, self.features);
        let allocated = regalloc::allocate(&body, &registers);
        let emitter = Emitter {
            body: &body,
            constants: &constants,
            allocated: &allocated,
            registers: &registers,
            frame: Frame::new(&body, &allocated, &registers),
            is_sve: unit.is_sve,
            platform: self.platform,
        };
        let near = emitter.emit(Settings { lists, is_far: false })?;
        if near.code.instructions < NEAR_BYTES {
            Ok(near)
        } else {
            emitter.emit(Settings { lists, is_far: true })
        }
    }
}
