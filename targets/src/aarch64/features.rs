//! The optional parts of AArch64.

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
}
