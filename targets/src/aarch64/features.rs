//! The optional parts of AArch64, and how to ask each system for them.

use std::ffi::CStr;

use olc_runtime::abi;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// NEON's `sdot` and `udot`.
    DotProduct,
    /// NEON's `smmla`, `usmmla` and `usdot`.
    I8mm,
    /// NEON's `bfmmla` and `bfdot`.
    Bf16,
    Sve,
    /// The thread's SVE vectors have exactly so many bits.
    SveLength(u16),
    SveI8mm,
    SveBf16,
}

/// How code finds out whether a feature is there.
pub enum Test {
    Ask(Queries),
    /// `rdvl` must give this.
    VectorBytes(u16),
}

/// What a feature is called by each that may know of it.
pub struct Queries {
    /// Its bit in the context's `cpu_features`.
    pub stated: u64,
    pub linux: AuxiliaryBit,
    /// For `sysctlbyname`. Apple's processors have SVE's instructions only in streaming mode.
    pub apple: Option<&'static CStr>,
    /// Then it is not asked for, since macOS 11 lacks the name.
    pub is_on_every_mac: bool,
    /// Its `PF_ARM_*_INSTRUCTIONS_AVAILABLE`.
    pub windows: u32,
}

/// A bit of what `getauxval` gives.
pub struct AuxiliaryBit {
    pub entry: u32,
    pub bit: u32,
}

const fn hwcap(bit: u32) -> AuxiliaryBit {
    const AT_HWCAP: u32 = 16;
    AuxiliaryBit { entry: AT_HWCAP, bit }
}

const fn hwcap2(bit: u32) -> AuxiliaryBit {
    const AT_HWCAP2: u32 = 26;
    AuxiliaryBit { entry: AT_HWCAP2, bit }
}

impl Feature {
    /// What a message says that a processor lacks.
    pub fn name(self) -> &'static str {
        match self {
            Self::DotProduct => "the dot product instructions",
            Self::I8mm => "I8MM",
            Self::Bf16 => "BF16",
            Self::Sve => "SVE",
            Self::SveLength(256) => "SVE vectors of 256 bits",
            Self::SveLength(_) => "SVE vectors of 512 bits",
            Self::SveI8mm => "I8MM for SVE",
            Self::SveBf16 => "BF16 for SVE",
        }
    }

    pub fn test(self) -> Test {
        let is_on_every_mac = self == Self::DotProduct;
        let ask = |stated, linux, apple, windows| {
            Test::Ask(Queries { stated, linux, apple, is_on_every_mac, windows })
        };
        match self {
            Self::DotProduct => ask(abi::ARM_DOTPROD, hwcap(20), Some(c"hw.optional.arm.FEAT_DotProd"), 43),
            Self::I8mm => ask(abi::ARM_I8MM, hwcap2(13), Some(c"hw.optional.arm.FEAT_I8MM"), 66),
            Self::Bf16 => ask(abi::ARM_BF16, hwcap2(14), Some(c"hw.optional.arm.FEAT_BF16"), 68),
            Self::Sve => ask(abi::ARM_SVE, hwcap(22), None, 46),
            Self::SveLength(bits) => Test::VectorBytes(bits / 8),
            Self::SveI8mm => ask(abi::ARM_SVE_I8MM, hwcap2(9), None, 57),
            Self::SveBf16 => ask(abi::ARM_SVE_BF16, hwcap2(12), None, 52),
        }
    }

    /// Whether the calling thread has it.
    #[cfg(target_arch = "aarch64")]
    pub fn is_on_host(self) -> bool {
        use std::arch::{asm, is_aarch64_feature_detected};
        match self {
            Self::DotProduct => is_aarch64_feature_detected!("dotprod"),
            Self::I8mm => is_aarch64_feature_detected!("i8mm"),
            Self::Bf16 => is_aarch64_feature_detected!("bf16"),
            Self::Sve => is_aarch64_feature_detected!("sve"),
            Self::SveLength(_) if !Self::Sve.is_on_host() => false,
            Self::SveLength(bits) => {
                let bytes: u64;
                // SAFETY: the processor has SVE, and `rdvl` only sets a register.
                unsafe {
                    asm!(".arch_extension sve", "rdvl {}, #1", out(reg) bytes, options(nomem, nostack));
                }
                8 * bytes == u64::from(bits)
            }
            // The architecture gives a processor with SVE both forms of these, or neither.
            Self::SveI8mm => Self::Sve.is_on_host() && Self::I8mm.is_on_host(),
            Self::SveBf16 => Self::Sve.is_on_host() && Self::Bf16.is_on_host(),
        }
    }

    #[cfg(not(target_arch = "aarch64"))]
    pub fn is_on_host(self) -> bool {
        false
    }
}
