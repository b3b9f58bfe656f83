//! The processors that olc can compile for, by name.

use iced_x86::CpuidFeature;
use olc_ir::Machine;

use crate::x86::convention::Convention;
use crate::x86::features::{self, AVX_VNNI, AVX2, AVX512, AVX512_BF16, AVX512_VNNI, Feature, SSE42};
use crate::{Architecture, Error, Platform};

/// The fixed names and what each needs, from the least capable to the most.
const LEVELS: [(&str, &[&[Feature]]); 6] = [
    ("sse4.2", &[SSE42]),
    ("avx2", &[SSE42, AVX2]),
    ("avx2-vnni", &[SSE42, AVX2, AVX_VNNI]),
    ("avx512", &[SSE42, AVX2, AVX512]),
    ("avx512-vnni", &[SSE42, AVX2, AVX512, AVX512_VNNI]),
    ("avx512-bf16", &[SSE42, AVX2, AVX512, AVX512_VNNI, AVX512_BF16]),
];

/// A platform, an instruction set, and the [`Machine`] that passes schedule for.
#[derive(Clone, Debug)]
pub struct Target {
    platform: Platform,
    name: &'static str,
    is_native: bool,
    machine: Machine,
    required: Vec<Feature>,
    feature_names: Vec<&'static str>,
}

impl Target {
    /// The one for AArch64. Every processor that runs Linux or macOS has it, so there is nothing to check.
    pub const NEON: &str = "neon";
    /// Those for x86-64.
    pub const NAMES: &[&str] =
        &["native", LEVELS[0].0, LEVELS[1].0, LEVELS[2].0, LEVELS[3].0, LEVELS[4].0, LEVELS[5].0];

    /// One of [`Self::NAMES`], on the host's operating system.
    pub fn named(name: &str) -> Result<Self, Error> {
        let host = Platform::host();
        let x86 =
            |other: &Platform| (other.architecture, other.system) == (Architecture::X86_64, host.system);
        Self::on(
            [host].into_iter().chain(Platform::ALL).find(x86).filter(|_| name != "native").unwrap_or(host),
            name,
        )
    }

    /// Only `native` looks at the host: it takes the best instruction set and the real cache sizes.
    pub fn on(platform: Platform, name: &str) -> Result<Self, Error> {
        let mut all = Self::all(platform);
        let choices = |all: &[Self]| all.iter().map(Self::name).collect::<Vec<_>>().join(", ");
        if name != "native" {
            let native = if platform.is_host() { "native, " } else { "" };
            let unknown = || {
                let (architecture, choices) = (platform.architecture.name(), choices(&all));
                Error::UnknownCpu(format!(
                    "unknown CPU \"{name}\": choose one of {native}{choices}, for {architecture}"
                ))
            };
            return all.iter().find(|target| target.name == name).cloned().ok_or_else(unknown);
        }
        if !platform.is_host() {
            return Err(Error::UnknownCpu(format!(
                "the CPU \"native\" is this machine's, but the target is {}\n  help: leave it out, or choose from {}",
                platform.triple,
                choices(&all)
            )));
        }
        all.retain(Self::runs_here);
        let mut best = all.pop().ok_or_else(|| {
            Error::Unsupported("this processor is not x86-64 with SSE4.2: name another with --cpu".into())
        })?;
        let Machine { l1, l2, l3, .. } = &mut best.machine;
        for (size, level) in [l1, l2, l3].into_iter().zip(1..) {
            *size = features::host_cache_size(level).unwrap_or(*size);
        }
        Ok(Self { is_native: true, ..best })
    }

    /// The fixed names, from the least capable to the most.
    fn all(platform: Platform) -> Vec<Self> {
        match platform.architecture {
            Architecture::X86_64 => {
                LEVELS.map(|(name, groups)| Self::x86(platform, name, groups.concat())).into()
            }
            Architecture::Aarch64 => {
                let machine = Machine {
                    vector_registers: 32,
                    l1: 64 << 10,
                    l2: 512 << 10,
                    fma: true,
                    prefetch: true,
                    ..Machine::BASELINE
                };
                vec![Self {
                    platform,
                    name: Self::NEON,
                    is_native: false,
                    machine,
                    required: Vec::new(),
                    feature_names: Vec::new(),
                }]
            }
        }
    }

    /// A list of CPUs that between them run on all processors of a platform that olc supports.
    pub fn portable(platform: Platform) -> &'static str {
        match platform.architecture {
            Architecture::X86_64 => "avx2,sse4.2",
            Architecture::Aarch64 => Self::NEON,
        }
    }

    /// Of two targets that a processor can run, the one of higher rank is the faster.
    pub fn rank(&self) -> usize {
        LEVELS.iter().position(|level| level.0 == self.name).unwrap_or(0)
    }

    fn x86(platform: Platform, name: &'static str, required: Vec<Feature>) -> Self {
        let has = |wanted| required.iter().any(|feature| feature.enables == wanted);
        let mut machine = Machine { prefetch: true, ..Machine::BASELINE };
        if has(CpuidFeature::AVX2) {
            let avx512 = has(CpuidFeature::AVX512F);
            machine = Machine {
                vector_bits: if avx512 { 512 } else { 256 },
                vector_registers: if avx512 { 32 } else { 16 },
                l1: 32 << 10,
                l2: if avx512 { 1 << 20 } else { 512 << 10 },
                l3: 16 << 20,
                fma: true,
                mask_registers: avx512,
                masked_memory: true,
                gather: true,
                permute: true,
                prefetch: true,
                f16: true,
                scale: avx512,
                int8_dot: has(CpuidFeature::AVX_VNNI) || has(CpuidFeature::AVX512_VNNI),
                byte_pairs: true,
                bf16_dot: has(CpuidFeature::AVX512_BF16),
            };
        }
        let feature_names = required.iter().map(|feature| feature.name).collect();
        Self { platform, name, is_native: false, machine, required, feature_names }
    }

    /// The instruction set's name. For `native`, it is that of the one chosen.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The make and model of the processor that `native` stands for.
    pub fn host_brand() -> String {
        features::host_brand()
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

    /// What the code needs, in the order that `Op::MissingFeature` counts.
    pub fn features(&self) -> &[&'static str] {
        &self.feature_names
    }

    pub fn runs_here(&self) -> bool {
        self.platform.is_host() && self.missing_here() == 0
    }

    /// The value of `Op::MissingFeature` on this processor.
    pub(crate) fn missing_here(&self) -> u32 {
        features::first_missing_on_host(&self.required).map_or(0, |position| position as u32 + 1)
    }

    pub(crate) fn convention(&self) -> Convention {
        Convention::of(self.platform.system)
    }

    pub(crate) fn required(&self) -> &[Feature] {
        &self.required
    }
}
