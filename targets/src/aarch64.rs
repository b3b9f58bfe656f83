//! AArch64 as an [`Isa`]. It has one level, which Cranelift compiles all of.

use olc_ir::Machine;

use crate::backend::NativeBackend;
use crate::code::Code;
use crate::error::Result;
use crate::isa::{Isa, Level};
use crate::platform::Platform;

pub const NEON: &str = "neon";

pub struct Aarch64;

impl Isa for Aarch64 {
    fn levels(&self) -> Vec<&'static dyn Level> {
        vec![&Neon]
    }

    fn portable(&self) -> &'static str {
        NEON
    }

    fn cranelift_flags(&self) -> &'static [&'static str] {
        &[]
    }
}

/// Every processor that runs Linux or macOS has it, so there is nothing to check.
#[derive(Debug)]
struct Neon;

impl Level for Neon {
    fn name(&self) -> &'static str {
        NEON
    }

    fn machine(&self) -> &Machine {
        &Machine {
            vector_registers: 32,
            l1: 64 << 10,
            l2: 512 << 10,
            fma: true,
            multiplies_bytes: true,
            prefetch: true,
            ..Machine::BASELINE
        }
    }

    fn features(&self) -> Vec<&'static str> {
        Vec::new()
    }

    fn first_missing_on_host(&self) -> Option<usize> {
        None
    }

    fn feature_check(&self, _: Platform) -> Result<Option<Code>> {
        Ok(None)
    }

    fn backend(&'static self, _: Platform) -> Option<Box<NativeBackend>> {
        None
    }
}
