//! The wide back end: compiles leaf functions with 256- or 512-bit vectors to AVX2 or AVX-512.
//!
//! Operations keep the order in which they were written, since generators order them to fit the
//! registers. Lowering picks mnemonics, and encodings are chosen once registers are known.

use olc_ir::Machine;
use olc_ir::kernel::{Function, Program};

use super::convention::Convention;
use super::disassemble::disassemble;
use super::features::Feature;
use super::{constants, emit, lower, registers};
use crate::Platform;
use crate::backend::{Backend, Listing};
use crate::code::Code;
use crate::error::Result;
use crate::regalloc;

pub struct Wide {
    pub machine: &'static Machine,
    pub features: Vec<Feature>,
    pub platform: Platform,
}

impl Backend for Wide {
    type Artefact = Code;

    fn name(&self) -> &'static str {
        "the wide back end"
    }

    fn takes(&self, function: &Function) -> bool {
        !self.machine.falls_back(function.vector_bits) && function.vector_bits <= self.machine.vector_bits
    }

    fn machine(&self) -> &Machine {
        self.machine
    }

    fn compile(&self, _: &Program, function: &Function) -> Result<Code> {
        let convention = Convention::of(self.platform.system);
        let registers = registers::file(self.machine, convention);
        let mut body = lower::lower(function, self.machine, convention)?;
        body.remove_unused();
        constants::hoist(&mut body, &registers);
        let allocated = regalloc::allocate(&body, &registers);
        emit::emit(&body, &allocated, &self.features, self.platform)
    }

    fn list(&self, program: &Program, function: &Function, form: Listing) -> Result<Option<String>> {
        Ok(match form {
            Listing::Intermediate => None,
            Listing::Assembly => Some(disassemble(program, &self.compile(program, function)?)),
        })
    }
}
