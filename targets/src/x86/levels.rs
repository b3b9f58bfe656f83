//! x86-64 as an [`Isa`]: its levels, with the features and the [`Machine`] of each.

use olc_ir::kernel::Program;
use olc_ir::{Costs, DType, Dot, Fallback, Machine};

use super::backend::Wide;
use super::features::{self, AVX_VNNI, AVX2, AVX512, AVX512_BF16, AVX512_VNNI, Feature, SSE42};
use super::{disassemble, feature_check};
use crate::backend::NativeBackend;
use crate::code::Code;
use crate::error::Result;
use crate::isa::{Isa, Level};
use crate::platform::Platform;

const DOTS: &[Dot] = &[Dot::I16_I16, Dot::U8_I8_INTO_I16];
const VNNI_DOTS: &[Dot] = &[Dot::I16_I16, Dot::U8_I8_INTO_I16, Dot::U8_I8];
const BF16_DOTS: &[Dot] = &[Dot::I16_I16, Dot::U8_I8_INTO_I16, Dot::U8_I8, Dot::BF16_BF16];

const XMM: Machine = Machine { prefetch: true, dots: DOTS, ..Machine::BASELINE };

const YMM: Machine = Machine {
    vector_bits: 256,
    l2: 512 << 10,
    costs: Costs::LARGE_CORE,
    // Cranelift has no wider vectors, and the wide back end makes no calls.
    fallback: Some(Fallback { widest_bits: XMM.vector_bits, machine: &XMM }),
    calls: false,
    fma: true,
    masked_memory: true,
    memory_operands: true,
    gather: true,
    permute: true,
    packs_bytes: &[DType::U8],
    f16: true,
    ..XMM
};

const ZMM: Machine = Machine {
    vector_bits: 512,
    vector_registers: 32,
    l2: 1 << 20,
    mask_registers: true,
    packs_bytes: &[],
    scale: true,
    ..YMM
};

#[derive(Debug)]
struct X86Level {
    name: &'static str,
    groups: &'static [&'static [Feature]],
    machine: Machine,
}

static LEVELS: [X86Level; 6] = [
    X86Level { name: "sse4.2", groups: &[SSE42], machine: XMM },
    X86Level { name: "avx2", groups: &[SSE42, AVX2], machine: YMM },
    X86Level {
        name: "avx2-vnni",
        groups: &[SSE42, AVX2, AVX_VNNI],
        machine: Machine { dots: VNNI_DOTS, ..YMM },
    },
    X86Level { name: "avx512", groups: &[SSE42, AVX2, AVX512], machine: ZMM },
    X86Level {
        name: "avx512-vnni",
        groups: &[SSE42, AVX2, AVX512, AVX512_VNNI],
        machine: Machine { dots: VNNI_DOTS, ..ZMM },
    },
    X86Level {
        name: "avx512-bf16",
        groups: &[SSE42, AVX2, AVX512, AVX512_VNNI, AVX512_BF16],
        machine: Machine { dots: BF16_DOTS, ..ZMM },
    },
];

pub struct X86;

impl Isa for X86 {
    fn levels(&self) -> Vec<&'static dyn Level> {
        LEVELS.iter().map(|level| level as &dyn Level).collect()
    }

    fn portable(&self, _: Platform) -> &'static str {
        "avx2,sse4.2"
    }

    fn cranelift_flags(&self) -> &'static [&'static str] {
        &["has_sse3", "has_ssse3", "has_sse41", "has_sse42"]
    }

    fn disassembler(&self) -> Option<fn(&Program, &Code) -> String> {
        Some(disassemble::disassemble)
    }

    fn host_brand(&self) -> Option<String> {
        Some(features::host_brand())
    }

    fn host_costs(&self, costs: Costs) -> Costs {
        if features::host_is_early_zen() { Costs { integer_multipliers: 1, ..costs } } else { costs }
    }

    fn host_cache_bytes(&self, level: u32) -> Option<usize> {
        features::host_cache_size(level)
    }
}

impl X86Level {
    fn asked_on(&self, platform: Platform) -> Vec<Feature> {
        self.groups.concat().into_iter().map(|feature| feature.asked_on(platform.system)).collect()
    }
}

impl Level for X86Level {
    fn name(&self) -> &'static str {
        self.name
    }

    fn machine(&self) -> &Machine {
        &self.machine
    }

    fn features(&self) -> Vec<&'static str> {
        self.groups.concat().iter().map(|feature| feature.name).collect()
    }

    fn first_missing_on_host(&self) -> Option<usize> {
        features::first_missing_on_host(&self.asked_on(Platform::host()))
    }

    fn feature_check(&self, platform: Platform) -> Result<Option<Code>> {
        feature_check::assemble(&self.asked_on(platform), platform).map(Some)
    }

    fn backend(&'static self, platform: Platform) -> Option<Box<NativeBackend>> {
        self.machine.fallback?;
        Some(Box::new(Wide { machine: &self.machine, features: self.groups.concat(), platform }))
    }
}
