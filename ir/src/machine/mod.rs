//! What passes may know about the hardware.

mod costs;
mod dot;

pub use costs::{Costs, LoopCosts};
pub use dot::Dot;

use crate::DType;

/// A processor as plain numbers and capabilities. Passes ask it, and never name an instruction set.
#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    /// The widest vector. Each narrower power of two down to [`Self::MIN_VECTOR_BITS`] is usable too.
    pub vector_bits: u16,
    pub vector_registers: u8,
    /// The size of a pointer, and of C's `size_t`.
    pub pointer_bytes: u8,
    /// Bytes of data cache: the first two levels of one core.
    pub l1: usize,
    pub l2: usize,
    pub costs: Costs,
    /// The plainer machine that some functions are compiled for. See [`Self::for_vectors`].
    pub fallback: Option<Fallback>,
    /// A function can call others, the C maths library among them, and refer to the program's data.
    pub calls: bool,
    /// Multiply-add with one rounding.
    pub fma: bool,
    /// Masks have registers of their own, and can guard loads and stores of any element size.
    pub mask_registers: bool,
    /// Masks can guard loads and stores of 4- and 8-byte elements.
    pub masked_memory: bool,
    /// Arithmetic can take one of its vectors straight from memory, at any address.
    pub memory_operands: bool,
    /// A later compiler allocates the registers, and may start all the loads of an iteration before its arithmetic.
    /// Each of those then needs a register.
    pub loads_early: bool,
    /// An address can have a base, an index and an offset at once, so pointers that step alike can share one index.
    pub indexed_offsets: bool,
    pub gather: bool,
    /// Lanes of 32 bits can be picked by a vector of indices, and shifted by a vector of counts.
    pub permute: bool,
    /// Lanes of 8 bits can be multiplied, and shifted by a constant.
    pub multiplies_bytes: bool,
    /// The bytes that four vectors of floats can become one vector of, for less than it takes to store each as bytes.
    /// Only a machine that has this may be given the operation.
    pub packs_bytes: &'static [DType],
    /// Two to four interleaved channels are loaded or stored in one instruction. The same proviso holds.
    pub channels: bool,
    /// A multiply-add or a dot product can take one lane of a vector as its factor in every lane, at no cost.
    pub multiplies_by_lane: bool,
    pub prefetch: bool,
    /// Conversion between f16 and f32.
    pub f16: bool,
    /// Multiplication by a power of two, in one instruction.
    pub scale: bool,
    /// The dot products that it has, among which is [`Dot::I16_I16`]. Legalisation makes the others from that and
    /// from floats, but for those into `I16`, which only a machine that has them may be given.
    pub dots: &'static [Dot],
    /// The products of [2x2 matrices](crate::kernel::Op::Matrix) that it has, and may be given.
    pub matrices: &'static [Dot],
}

/// A plainer machine, which may have a fallback too. The last is what every processor of an architecture can run. An
/// entry point is compiled for it, so that it can check for the rest, and the variants of a program share the kernels
/// that are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fallback {
    /// It takes the functions that have no wider vectors than this.
    pub widest_bits: u16,
    pub machine: &'static Machine,
}

impl Machine {
    pub const CACHE_LINE: usize = 64;
    pub const MIN_VECTOR_BITS: u16 = 128;

    /// The narrowest vectors, and nothing that legalisation can do without.
    pub const BASELINE: Self = Self {
        vector_bits: Self::MIN_VECTOR_BITS,
        vector_registers: 16,
        pointer_bytes: 8,
        l1: 32 << 10,
        l2: 256 << 10,
        costs: Costs::LARGE_CORE,
        fallback: None,
        calls: true,
        fma: false,
        mask_registers: false,
        masked_memory: false,
        memory_operands: false,
        loads_early: false,
        indexed_offsets: true,
        gather: false,
        permute: false,
        multiplies_bytes: false,
        packs_bytes: &[],
        channels: false,
        multiplies_by_lane: false,
        prefetch: false,
        f16: false,
        scale: false,
        dots: &[Dot::I16_I16],
        matrices: &[],
    };

    /// Whether register tiles can be twice as large as on the machines with fewest.
    pub const fn has_many_registers(&self) -> bool {
        self.vector_registers >= 2 * Self::BASELINE.vector_registers
    }

    /// How many elements of `bytes` each fill the widest vector.
    pub const fn lanes(&self, bytes: usize) -> usize {
        self.vector_bits as usize / 8 / bytes
    }

    /// Whether a function with vectors of `bits`, or 0 for none, is left to the [fallback](Self::fallback).
    pub fn falls_back(&self, bits: u16) -> bool {
        self.fallback.is_some_and(|fallback| bits <= fallback.widest_bits)
    }

    /// The machine whose capabilities a function has if its vectors have `bits`, or 0 for none.
    pub fn for_vectors(&self, bits: u16) -> &Self {
        match self.fallback {
            Some(fallback) if self.falls_back(bits) => fallback.machine.for_vectors(bits),
            _ => self,
        }
    }

    pub fn has_dot(&self, dot: Dot) -> bool {
        self.dots.contains(&dot)
    }

    /// Whether one instruction adds four products of bytes to a sum, exactly.
    pub fn has_dot_of_bytes(&self) -> bool {
        self.dots.iter().any(|dot| dot.is_of_bytes())
    }

    /// Whether loads and stores can convert between `format` and the lanes that hold it.
    pub fn converts(&self, format: DType) -> bool {
        match format {
            DType::F16 => self.f16,
            DType::BF16 => false,
            _ => true,
        }
    }

    /// Whether a mask can guard a load or a store of `format`.
    pub fn masks(&self, format: DType) -> bool {
        self.mask_registers || (self.masked_memory && format.bytes() >= 4)
    }
}
