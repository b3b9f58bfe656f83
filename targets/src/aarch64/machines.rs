//! What passes know of each level of AArch64.

use olc_ir::{Costs, DType, Dot, Fallback, Machine};

/// For Cranelift, which gets the functions that have no vectors.
const SCALAR: Machine = Machine { vector_registers: 32, fma: true, ..Machine::BASELINE };

/// It has no dot product of bytes, but the emitter makes a better one than legalisation would.
pub const NEON: Machine = Machine {
    l1: 64 << 10,
    l2: 512 << 10,
    // The widest cores start four multiply-adds in a cycle, and a tile that feeds them feeds any.
    costs: Costs {
        pipes: 4,
        integer_multipliers: 4,
        integer_adders: 4,
        conversion: 2,
        near_steps: 0,
        ..Costs::LARGE_CORE
    },
    fallback: Some(Fallback { widest_bits: 0, machine: &SCALAR }),
    calls: false,
    prefetch: true,
    indexed_offsets: false,
    permute: true,
    multiplies_bytes: true,
    packs_bytes: &[DType::I8, DType::U8],
    channels: true,
    multiplies_by_lane: true,
    f16: true,
    dots: &[Dot::I16_I16, Dot::I8_I8, Dot::I8_I8_INTO_I16],
    ..SCALAR
};

pub const NEON_DOT: Machine = Machine { dots: &[Dot::I16_I16, Dot::I8_I8], ..NEON };

pub const NEON_I8MM: Machine = Machine {
    dots: &[Dot::I16_I16, Dot::I8_I8, Dot::U8_I8, Dot::BF16_BF16],
    matrices: &[Dot::I8_I8, Dot::U8_I8, Dot::BF16_BF16],
    ..NEON
};

const SVE_COSTS: Costs = Costs { integer_adders: 2, conversion: 2, ..Costs::LARGE_CORE };

/// SVE on top of a NEON machine, which keeps the functions that have its own vectors.
const fn sve(vector_bits: u16, neon: &'static Machine) -> Machine {
    Machine {
        vector_bits,
        costs: SVE_COSTS,
        fallback: Some(Fallback { widest_bits: neon.vector_bits, machine: neon }),
        mask_registers: true,
        masked_memory: true,
        gather: true,
        packs_bytes: &[],
        // Only eight registers could hold the lane, and a load fills every lane for nothing.
        multiplies_by_lane: false,
        scale: true,
        ..*neon
    }
}

pub const SVE_256: Machine = Machine { l2: 1 << 20, ..sve(256, &NEON_I8MM) };

/// The A64FX shares its second-level cache among twelve cores, and its arithmetic has a long latency.
pub const SVE_512: Machine =
    Machine { costs: Costs { latency: 9, ..SVE_COSTS }, dots: NEON_DOT.dots, ..sve(512, &NEON) };
