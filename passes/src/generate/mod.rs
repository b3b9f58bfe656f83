//! The generators that write kernel IR.

mod arithmetic;
mod canonical;
mod context;
mod entry;
mod index;
mod induction;
mod kernel;
pub mod math;
mod nest;
mod routines;
mod shuffles;
mod status;
mod strings;

pub(crate) use entry::emit;
pub use kernel::profiled_symbols;
