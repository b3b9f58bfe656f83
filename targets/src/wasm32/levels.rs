//! WebAssembly as an [`Isa`]: its levels, with the features and the [`Machine`] of each.

use olc_ir::{Costs, Dot, Machine};

use super::features::Feature::{self, FusedMultiplyAdd, UnsignedDot};
use crate::backend::NativeBackend;
use crate::code::Code;
use crate::error::Result;
use crate::isa::{Isa, Level};
use crate::platform::Platform;

/// The code must suit any processor, so it is planned for the fewest registers, which are x86-64's. An engine keeps
/// one of those for itself.
const SIMD128: Machine = Machine {
    vector_registers: 15,
    pointer_bytes: 4,
    l2: 512 << 10,
    costs: Costs { stored_line: 40, most_peeled: 100, ..Costs::LARGE_CORE },
    // V8 does until version 12, and then takes three times as long over a tile that it has spilled.
    loads_early: true,
    ..Machine::BASELINE
};

const RELAXED: Machine = Machine { fma: true, ..SIMD128 };

#[derive(Debug)]
pub struct WasmLevel {
    name: &'static str,
    pub features: &'static [Feature],
    pub machine: Machine,
}

static LEVELS: [WasmLevel; 3] = [
    WasmLevel { name: "simd128", features: &[], machine: SIMD128 },
    WasmLevel { name: "relaxed-simd", features: &[FusedMultiplyAdd], machine: RELAXED },
    WasmLevel {
        name: "relaxed-vnni",
        features: &[FusedMultiplyAdd, UnsignedDot],
        machine: Machine { dots: &[Dot::I16_I16, Dot::U8_I8], ..RELAXED },
    },
];

impl WasmLevel {
    /// The level of a [target's rank](crate::Target::rank).
    pub fn of_rank(rank: usize) -> &'static Self {
        &LEVELS[rank]
    }

    /// Whether its code may have the instructions of relaxed SIMD.
    pub fn is_relaxed(&self) -> bool {
        !self.features.is_empty()
    }
}

pub struct Wasm32;

impl Isa for Wasm32 {
    fn levels(&self) -> Vec<&'static dyn Level> {
        LEVELS.iter().map(|level| level as &dyn Level).collect()
    }

    /// An engine refuses a whole module for one instruction that it lacks, so a linked program can have only this.
    fn portable(&self, _: Platform) -> &'static str {
        LEVELS[0].name
    }

    fn cranelift_flags(&self) -> &'static [&'static str] {
        &[]
    }
}

/// WebAssembly is no machine code, so neither the check nor the back end is of the kind that an image holds.
impl Level for WasmLevel {
    fn name(&self) -> &'static str {
        self.name
    }

    fn machine(&self) -> &Machine {
        &self.machine
    }

    fn features(&self) -> Vec<&'static str> {
        self.features.iter().map(|feature| feature.name()).collect()
    }

    fn first_missing_on_host(&self) -> Option<usize> {
        (!self.features.is_empty()).then_some(0)
    }

    fn feature_check(&self, _: Platform) -> Result<Option<Code>> {
        Ok(None)
    }

    fn backend(&'static self, _: Platform) -> Option<Box<NativeBackend>> {
        None
    }
}
