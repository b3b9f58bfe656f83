//! The seam behind which all that is particular to one instruction set lies.

use std::fmt::Debug;

use olc_ir::kernel::Program;
use olc_ir::{Costs, Machine};

use crate::backend::NativeBackend;
use crate::code::Code;
use crate::error::Result;
use crate::platform::Platform;

/// An architecture's instruction set, with its optional parts.
pub trait Isa: Sync {
    /// From the least capable to the most. Cranelift compiles for the first, so that the entry point runs
    /// on any processor, and can say what that lacks.
    fn levels(&self) -> Vec<&'static dyn Level>;

    /// A list of levels that between them suit all of a platform's processors that olc supports.
    fn portable(&self, platform: Platform) -> &'static str;

    /// The settings that give Cranelift the features of the first level.
    fn cranelift_flags(&self) -> &'static [&'static str];

    /// What lists a program's machine code, if olc can decode this architecture.
    fn disassembler(&self) -> Option<fn(&Program, &Code) -> String> {
        None
    }

    /// What the host's processor calls itself, if it tells.
    fn host_brand(&self) -> Option<String> {
        None
    }

    /// `costs`, with what is known of the host's processor in place of the usual figures.
    fn host_costs(&self, costs: Costs) -> Costs {
        costs
    }

    /// The size of the host's data cache of one level, from 1 up, if it tells.
    fn host_cache_bytes(&self, _level: u32) -> Option<usize> {
        None
    }
}

/// A set of features that has a name for `--cpu`.
pub trait Level: Debug + Sync {
    fn name(&self) -> &'static str;

    fn machine(&self) -> &Machine;

    /// What a processor may lack of it, in the order that `Op::MissingFeature` counts.
    fn features(&self) -> Vec<&'static str>;

    /// The position among [`Self::features`] of the first that the host lacks.
    fn first_missing_on_host(&self) -> Option<usize>;

    /// The function behind `Op::MissingFeature`, which only an ISA's first level may be without. It is
    /// `uint32_t check(uint32_t *cache, const olc_context *context)`, and gives 0 or the number of one of
    /// [`Target::shortcomings`](crate::Target::shortcomings). The cache is its own, and starts as 0.
    fn feature_check(&self, platform: Platform) -> Result<Option<Code>>;

    /// The back end for the functions that use more than the first level has, if there can be any.
    fn backend(&'static self, platform: Platform) -> Option<Box<NativeBackend>>;
}
