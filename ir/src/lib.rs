//! The intermediate representations of olc. **Internal:** use the `olc` crate, which is stable.

pub mod allocation;
mod dtype;
pub mod expr;
pub mod graph;
pub mod kernel;
mod machine;
pub mod plan;
pub mod scalar;
mod tensor;
pub mod text;

pub use dtype::DType;
pub use expr::{Atom, Axis, Expr, Func, Ranges, SizeRange, Sym};
pub use machine::{Costs, Dot, Fallback, LoopCosts, Machine};
pub use tensor::{Number, Tensor};
