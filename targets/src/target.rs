//! The processors that olc can compile for, by name.

use olc_ir::Machine;

use crate::aarch64::{self, Aarch64};
use crate::error::{Error, Result};
use crate::isa::{Isa, Level};
use crate::platform::{Architecture, Platform};
use crate::wasm32::Wasm32;
use crate::x86::X86;

const NATIVE: &str = "native";

fn isa_of(architecture: Architecture) -> &'static dyn Isa {
    match architecture {
        Architecture::X86_64 => &X86,
        Architecture::Aarch64 => &Aarch64,
        Architecture::Wasm32 => &Wasm32,
    }
}

/// A platform, a level of its instruction set, and the [`Machine`] that passes schedule for.
#[derive(Clone, Debug)]
pub struct Target {
    platform: Platform,
    level: &'static dyn Level,
    rank: usize,
    is_native: bool,
    machine: Machine,
    features: Vec<&'static str>,
}

impl Target {
    /// The name of AArch64's first level.
    pub const NEON: &str = aarch64::NEON;

    /// `native`, or a level of x86-64 on the host's operating system.
    pub fn named(name: &str) -> Result<Self> {
        Self::on(if name == NATIVE { Platform::host() } else { Self::x86_platform() }, name)
    }

    /// `native`, and then the levels of every architecture.
    pub fn names() -> Vec<&'static str> {
        let levels = Architecture::ALL.into_iter().flat_map(|each| isa_of(each).levels());
        [NATIVE].into_iter().chain(levels.map(Level::name)).collect()
    }

    /// Every level of x86-64, on the host's operating system.
    pub fn x86_levels() -> Vec<Self> {
        Self::levels(Self::x86_platform())
    }

    /// Every level of the host's own architecture, whether or not its processor can run them.
    pub fn host_levels() -> Vec<Self> {
        Self::levels(Platform::host())
    }

    fn x86_platform() -> Platform {
        let host = Platform::host();
        let fits =
            |other: &Platform| other.architecture == Architecture::X86_64 && other.system == host.system;
        [host].into_iter().chain(Platform::ALL).find(fits).unwrap_or(host)
    }

    /// Only `native` looks at the host: it takes the best level, the real cache sizes and the costs that are known.
    pub fn on(platform: Platform, name: &str) -> Result<Self> {
        let mut levels = Self::levels(platform);
        let choices = levels.iter().map(Self::name).collect::<Vec<_>>().join(", ");
        let architecture = platform.architecture.name();
        if name != NATIVE {
            let native = if platform.is_host() { "native, " } else { "" };
            return levels.into_iter().find(|target| target.name() == name).ok_or_else(|| {
                Error::UnknownCpu(format!(
                    "unknown CPU \"{name}\": choose one of {native}{choices}, for {architecture}"
                ))
            });
        }
        if !platform.is_host() {
            return Err(Error::UnknownCpu(format!(
                "the CPU \"native\" is this machine's, but the target is {platform}\n  help: leave it out, or choose from {choices}"
            )));
        }
        let least = levels[0].name();
        levels.retain(Self::runs_here);
        let best = levels.pop().ok_or_else(|| {
            Error::Unsupported(format!(
                "this processor is not {architecture} with {least}: name another with --cpu"
            ))
        })?;
        let l1 = Self::host_cache_bytes(1).unwrap_or(best.machine.l1);
        let l2 = Self::host_cache_bytes(2).unwrap_or(best.machine.l2);
        let costs = best.isa().host_costs(best.machine.costs);
        Ok(Self { is_native: true, machine: Machine { l1, l2, costs, ..best.machine }, ..best })
    }

    /// The fixed names, from the least capable to the most.
    pub fn levels(platform: Platform) -> Vec<Self> {
        let target = |(rank, level): (usize, &'static dyn Level)| Self {
            platform,
            level,
            rank,
            is_native: false,
            machine: level.machine().clone(),
            features: level.features(),
        };
        isa_of(platform.architecture).levels().into_iter().enumerate().map(target).collect()
    }

    /// A list of CPUs that between them run on all processors of a platform that olc supports.
    pub fn portable(platform: Platform) -> &'static str {
        isa_of(platform.architecture).portable(platform)
    }

    /// The make and model of the processor that `native` stands for.
    pub fn host_brand() -> String {
        isa_of(Platform::host().architecture).host_brand().unwrap_or_default()
    }

    /// The size of that processor's data cache of one level, from 1 up, if it tells.
    pub fn host_cache_bytes(level: u32) -> Option<usize> {
        isa_of(Platform::host().architecture).host_cache_bytes(level)
    }

    /// Of two targets that a processor can run, the one of higher rank is the faster.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The level's name. For `native`, it is that of the one chosen.
    pub fn name(&self) -> &'static str {
        self.level.name()
    }

    /// Whether it was named `native`.
    pub fn is_native(&self) -> bool {
        self.is_native
    }

    pub fn platform(&self) -> Platform {
        self.platform
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// What the code needs, in the order in which it is checked.
    pub fn features(&self) -> &[&'static str] {
        &self.features
    }

    /// What a message says that the processor lacks, for each result of `Op::MissingFeature` from 1 up: the
    /// features, and where a caller can state them, each again for when the statement leaves it out.
    pub fn shortcomings(&self) -> Vec<String> {
        let mut all: Vec<String> = self.features.iter().map(|&feature| feature.into()).collect();
        if self.platform.architecture == Architecture::Aarch64 {
            let unstated = |feature| format!("{feature} (going by the context's `cpu_features`)");
            all.extend(self.features.iter().map(unstated));
        }
        all
    }

    pub fn runs_here(&self) -> bool {
        self.platform.is_host() && self.level.first_missing_on_host().is_none()
    }

    pub(crate) fn isa(&self) -> &'static dyn Isa {
        isa_of(self.platform.architecture)
    }

    pub(crate) fn level(&self) -> &'static dyn Level {
        self.level
    }
}
