//! The processors that olc can compile for, by name.

use iced_x86::CpuidFeature;
use olc_ir::Machine;

use crate::Error;
use crate::x86::features::{self, AVX_VNNI, AVX2, AVX512, AVX512_BF16, AVX512_VNNI, Feature, SSE42};

/// The fixed names and what each needs, from the least capable to the most.
const LEVELS: [(&str, &[&[Feature]]); 6] = [
    ("sse4.2", &[SSE42]),
    ("avx2", &[SSE42, AVX2]),
    ("avx2-vnni", &[SSE42, AVX2, AVX_VNNI]),
    ("avx512", &[SSE42, AVX2, AVX512]),
    ("avx512-vnni", &[SSE42, AVX2, AVX512, AVX512_VNNI]),
    ("avx512-bf16", &[SSE42, AVX2, AVX512, AVX512_VNNI, AVX512_BF16]),
];

/// An instruction set, and the [`Machine`] that passes schedule for.
#[derive(Clone, Debug)]
pub struct Target {
    name: &'static str,
    machine: Machine,
    required: Vec<Feature>,
    feature_names: Vec<&'static str>,
}

impl Target {
    pub const NAMES: &[&str] =
        &["native", LEVELS[0].0, LEVELS[1].0, LEVELS[2].0, LEVELS[3].0, LEVELS[4].0, LEVELS[5].0];

    /// Only `native` looks at the host: it takes the best instruction set and the real cache sizes.
    pub fn named(name: &str) -> Result<Self, Error> {
        let mut levels = LEVELS.iter().map(|&(name, groups)| Self::new(name, groups.concat()));
        if name != "native" {
            return levels.find(|level| level.name == name).ok_or_else(|| Error::UnknownCpu(name.into()));
        }
        let mut best = levels.rfind(Self::runs_here).ok_or_else(|| {
            Error::Unsupported("this processor is not x86-64 with SSE4.2: name another with --cpu".into())
        })?;
        let Machine { l1, l2, l3, .. } = &mut best.machine;
        for (size, level) in [l1, l2, l3].into_iter().zip(1..) {
            *size = features::host_cache_size(level).unwrap_or(*size);
        }
        Ok(best)
    }

    fn new(name: &'static str, required: Vec<Feature>) -> Self {
        let has = |wanted| required.iter().any(|feature| feature.enables == wanted);
        let mut machine = Machine::BASELINE;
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
                bf16_dot: has(CpuidFeature::AVX512_BF16),
            };
        }
        let feature_names = required.iter().map(|feature| feature.name).collect();
        Self { name, machine, required, feature_names }
    }

    /// The instruction set's name. For `native`, it is that of the one chosen.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The make and model of the processor that `native` stands for.
    pub fn host_brand() -> String {
        features::host_brand()
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// What the code needs, in the order that `Op::MissingFeature` counts.
    pub fn features(&self) -> &[&'static str] {
        &self.feature_names
    }

    pub fn runs_here(&self) -> bool {
        self.missing_here() == 0
    }

    /// The value of `Op::MissingFeature` on this processor.
    pub(crate) fn missing_here(&self) -> u32 {
        features::first_missing_on_host(&self.required).map_or(0, |position| position as u32 + 1)
    }

    pub(crate) fn required(&self) -> &[Feature] {
        &self.required
    }
}
