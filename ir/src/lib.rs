//! The intermediate representations of olc. **Internal:** use the `olc` crate, which is stable.

mod dtype;
pub mod expr;
pub mod graph;
pub mod kernel;
mod machine;
mod tensor;

pub use dtype::DType;
pub use expr::{Atom, Axis, Expr, Func, Ranges, Sym};
pub use machine::Machine;
pub use tensor::{Number, Tensor};
