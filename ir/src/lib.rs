//! The intermediate representations of olc. **Internal:** use the `olc` crate, which is stable.

mod dtype;
pub mod kernel;
mod machine;

pub use dtype::DType;
pub use machine::Machine;
