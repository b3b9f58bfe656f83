//! What passes may know about the hardware.

/// A processor as plain numbers and capabilities. Passes ask it, and never name an instruction set.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    /// The widest vector. Each narrower power of two down to 128 is usable too.
    pub vector_bits: u16,
    pub vector_registers: u8,
    /// Bytes of data cache: the first two levels of one core, and the shared last level.
    pub l1: usize,
    pub l2: usize,
    pub l3: usize,
    /// Multiply-add with one rounding.
    pub fma: bool,
    /// Masks have registers of their own, and can guard loads and stores of any element size.
    pub mask_registers: bool,
    /// Masks can guard loads and stores of 4- and 8-byte elements.
    pub masked_memory: bool,
    pub gather: bool,
    /// Lanes can be picked by a vector of indices, and shifted by a vector of counts.
    pub permute: bool,
    pub prefetch: bool,
    /// Conversion between f16 and f32.
    pub f16: bool,
    /// Multiplication by a power of two, in one instruction.
    pub scale: bool,
    /// [`Dot::Bytes`](crate::kernel::Dot::Bytes) in one instruction, and so
    /// [`Dot::Words`](crate::kernel::Dot::Words) too.
    pub int8_dot: bool,
    /// [`Dot::BytePairs`](crate::kernel::Dot::BytePairs), which no other machine may be given.
    pub byte_pairs: bool,
    /// [`Dot::BFloats`](crate::kernel::Dot::BFloats) in one instruction.
    pub bf16_dot: bool,
}

impl Machine {
    pub const CACHE_LINE: usize = 64;

    /// 128-bit vectors and no optional capability.
    pub const BASELINE: Self = Self {
        vector_bits: 128,
        vector_registers: 16,
        l1: 32 << 10,
        l2: 256 << 10,
        l3: 8 << 20,
        fma: false,
        mask_registers: false,
        masked_memory: false,
        gather: false,
        permute: false,
        prefetch: false,
        f16: false,
        scale: false,
        int8_dot: false,
        byte_pairs: false,
        bf16_dot: false,
    };

    /// How many elements of `bytes` each fill the widest vector.
    pub const fn lanes(&self, bytes: usize) -> usize {
        self.vector_bits as usize / 8 / bytes
    }
}
