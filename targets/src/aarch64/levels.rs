//! AArch64 as an [`Isa`]: its levels, with the features and the [`Machine`] of each.

use olc_ir::Machine;

use super::backend::Vectors;
use super::features::Feature::{self, Bf16, DotProduct, I8mm, Sve, SveBf16, SveI8mm, SveLength};
use super::machines;
use crate::backend::NativeBackend;
use crate::code::Code;
use crate::error::Result;
use crate::isa::{Isa, Level};
use crate::platform::Platform;

pub const NEON: &str = "neon";

#[derive(Debug)]
struct ArmLevel {
    name: &'static str,
    /// In the order in which they are tested. A length comes after SVE itself.
    features: &'static [Feature],
    machine: Machine,
}

static LEVELS: [ArmLevel; 5] = [
    ArmLevel { name: NEON, features: &[], machine: machines::NEON },
    ArmLevel { name: "neon-dot", features: &[DotProduct], machine: machines::NEON_DOT },
    ArmLevel { name: "neon-i8mm", features: &[DotProduct, I8mm, Bf16], machine: machines::NEON_I8MM },
    ArmLevel {
        name: "sve256",
        features: &[DotProduct, I8mm, Bf16, Sve, SveLength(256), SveI8mm, SveBf16],
        machine: machines::SVE_256,
    },
    // A64FX has none of the later extensions.
    ArmLevel { name: "sve512", features: &[Sve, SveLength(512)], machine: machines::SVE_512 },
];

pub struct Aarch64;

impl Isa for Aarch64 {
    fn levels(&self) -> Vec<&'static dyn Level> {
        LEVELS.iter().map(|level| level as &dyn Level).collect()
    }

    fn portable(&self, platform: Platform) -> &'static str {
        match platform.system {
            // Nothing can be asked there, and a second variant would only take room.
            crate::System::BareMetal => NEON,
            _ if platform.is_on_a_mac() => "neon-dot",
            _ => "neon-dot,neon",
        }
    }

    fn cranelift_flags(&self) -> &'static [&'static str] {
        &[]
    }

    fn host_brand(&self) -> Option<String> {
        super::host::brand()
    }

    fn host_cache_bytes(&self, level: u32) -> Option<usize> {
        super::host::cache_bytes(level)
    }
}

impl Level for ArmLevel {
    fn name(&self) -> &'static str {
        self.name
    }

    fn machine(&self) -> &Machine {
        &self.machine
    }

    fn features(&self) -> Vec<&'static str> {
        self.features.iter().map(|feature| feature.name()).collect()
    }

    fn first_missing_on_host(&self) -> Option<usize> {
        self.features.iter().position(|feature| !feature.is_on_host())
    }

    fn feature_check(&self, platform: Platform) -> Result<Option<Code>> {
        (!self.features.is_empty())
            .then(|| super::feature_check::compile(&Aarch64, self.features, platform))
            .transpose()
    }

    fn backend(&'static self, platform: Platform) -> Option<Box<NativeBackend>> {
        Some(Box::new(Vectors { machine: &self.machine, features: self.features, platform }))
    }
}
