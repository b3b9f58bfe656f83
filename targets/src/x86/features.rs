//! The optional parts of x86-64, and how to ask a processor for them.

use std::ffi::CStr;

use iced_x86::{CpuidFeature as Id, Register};

use crate::System;

/// A question to the processor or the system, which answers in `eax`, `ebx`, `ecx` and `edx`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    Cpuid {
        leaf: u32,
        subleaf: u32,
    },
    /// `xgetbv`: the registers that the operating system saves.
    SavedState,
    /// One of the settings of Apple's systems, as `eax`.
    Sysctl(&'static CStr),
}

/// Present if all of `bits` are set in one register of a query's answer.
///
/// Features are tested in order, up to the first that is missing. That makes each query valid:
/// OSXSAVE comes before `xgetbv`, and every processor with AVX has leaf 7.
#[derive(Clone, Copy, Debug)]
pub struct Feature {
    pub name: &'static str,
    pub enables: Id,
    pub query: Query,
    pub register: Register,
    pub bits: u32,
}

impl Feature {
    /// Apple's systems leave AVX-512 out of a thread's `XCR0` until it first uses those registers.
    pub fn asked_on(self, system: System) -> Self {
        if system.is_apple() && self.query == Query::SavedState && self.bits == AVX512_STATE {
            return Self { query: Query::Sysctl(c"hw.optional.avx512f"), bits: 1, ..self };
        }
        self
    }
}

/// The bits of `XCR0` for the mask registers and for the two parts that AVX-512 adds to the vectors.
const AVX512_STATE: u32 = 0b1110_0000;

const BASIC: Query = Query::Cpuid { leaf: 1, subleaf: 0 };
const EXTENDED: Query = Query::Cpuid { leaf: 7, subleaf: 0 };
const MORE_EXTENDED: Query = Query::Cpuid { leaf: 7, subleaf: 1 };

const fn cpuid(name: &'static str, enables: Id, query: Query, register: Register, bit: u32) -> Feature {
    Feature { name, enables, query, register, bits: 1 << bit }
}

const fn saved_state(name: &'static str, bits: u32) -> Feature {
    Feature { name, enables: Id::XSAVE, query: Query::SavedState, register: Register::EAX, bits }
}

pub const SSE42: &[Feature] = &[
    cpuid("SSSE3", Id::SSSE3, BASIC, Register::ECX, 9),
    cpuid("SSE4.1", Id::SSE4_1, BASIC, Register::ECX, 19),
    cpuid("SSE4.2", Id::SSE4_2, BASIC, Register::ECX, 20),
];

pub const AVX2: &[Feature] = &[
    cpuid("AVX", Id::AVX, BASIC, Register::ECX, 28),
    cpuid("FMA", Id::FMA, BASIC, Register::ECX, 12),
    cpuid("F16C", Id::F16C, BASIC, Register::ECX, 29),
    cpuid("OSXSAVE", Id::XSAVE, BASIC, Register::ECX, 27),
    saved_state("AVX support in the operating system", 0b110),
    cpuid("AVX2", Id::AVX2, EXTENDED, Register::EBX, 5),
    cpuid("BMI2", Id::BMI2, EXTENDED, Register::EBX, 8),
];

pub const AVX_VNNI: &[Feature] = &[cpuid("AVX-VNNI", Id::AVX_VNNI, MORE_EXTENDED, Register::EAX, 4)];

pub const AVX512: &[Feature] = &[
    cpuid("AVX-512F", Id::AVX512F, EXTENDED, Register::EBX, 16),
    cpuid("AVX-512DQ", Id::AVX512DQ, EXTENDED, Register::EBX, 17),
    cpuid("AVX-512BW", Id::AVX512BW, EXTENDED, Register::EBX, 30),
    cpuid("AVX-512VL", Id::AVX512VL, EXTENDED, Register::EBX, 31),
    saved_state("AVX-512 support in the operating system", AVX512_STATE),
];

pub const AVX512_VNNI: &[Feature] = &[cpuid("AVX-512 VNNI", Id::AVX512_VNNI, EXTENDED, Register::ECX, 11)];

pub const AVX512_BF16: &[Feature] =
    &[cpuid("AVX-512 BF16", Id::AVX512_BF16, MORE_EXTENDED, Register::EAX, 5)];

pub fn first_missing_on_host(features: &[Feature]) -> Option<usize> {
    // CPUID is slow in a virtual machine, so neighbours share an answer.
    let mut absent_bits = features.chunk_by(|a, b| a.query == b.query).flat_map(|group| {
        let answer = ask(group[0].query);
        group.iter().map(move |feature| feature.bits & !answer[feature.register.number()])
    });
    absent_bits.position(|bits| bits != 0)
}

/// What the host's processor calls itself.
pub fn host_brand() -> String {
    let parts = (0x8000_0002..=0x8000_0004).map(|leaf| ask(Query::Cpuid { leaf, subleaf: 0 }));
    let bytes: Vec<u8> = parts.flat_map(|[a, c, d, b]| [a, b, c, d]).flat_map(u32::to_le_bytes).collect();
    String::from_utf8_lossy(&bytes).replace('\0', " ").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether the host's processor is of AMD's family 17h: Zen, Zen+ or Zen 2.
pub fn host_is_early_zen() -> bool {
    const FAMILY: u32 = 0x17;
    let [_, ecx, edx, ebx] = ask(Query::Cpuid { leaf: 0, subleaf: 0 });
    let vendor = [ebx, edx, ecx].map(u32::to_le_bytes);
    let [signature, ..] = ask(BASIC);
    vendor.as_flattened() == b"AuthenticAMD" && (signature >> 8 & 0xf) + (signature >> 20 & 0xff) == FAMILY
}

/// The bytes in the host's data cache of one level, if it tells.
pub fn host_cache_size(level: u32) -> Option<usize> {
    // Intel and AMD describe their caches in one format, under different leaves.
    let exists = |&leaf: &u32| ask(Query::Cpuid { leaf: leaf & 0x8000_0000, subleaf: 0 })[0] >= leaf;
    [4, 0x8000_001d].into_iter().filter(exists).find_map(|leaf| {
        let caches = (0..8).map(|subleaf| ask(Query::Cpuid { leaf, subleaf }));
        let holds_data = |eax: u32| eax & 1 == 1;
        let [_, sets, _, ebx] = caches
            .take_while(|&[eax, ..]| eax & 31 != 0)
            .find(|&[eax, ..]| holds_data(eax) && eax >> 5 & 7 == level)?;
        let factors = [ebx >> 22, ebx >> 12 & 0x3ff, ebx & 0xfff, sets];
        Some(factors.iter().map(|&factor| factor as usize + 1).product()).filter(|&size| size >= 16 << 10)
    })
}

/// The answer's registers by number: `eax`, `ecx`, `edx`, `ebx`.
#[cfg(target_arch = "x86_64")]
fn ask(query: Query) -> [u32; 4] {
    use std::arch::x86_64::{__cpuid_count, _xgetbv};
    match query {
        Query::Cpuid { leaf, subleaf } => {
            let answer = __cpuid_count(leaf, subleaf);
            [answer.eax, answer.ecx, answer.edx, answer.ebx]
        }
        // SAFETY: the processor has `xgetbv`, as detection has just found.
        Query::SavedState if is_x86_feature_detected!("xsave") => [unsafe { _xgetbv(0) } as u32, 0, 0, 0],
        Query::SavedState => [0; 4],
        Query::Sysctl(name) => [crate::system::host_sysctl(name), 0, 0, 0],
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn ask(_: Query) -> [u32; 4] {
    [0; 4]
}
