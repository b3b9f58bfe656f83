//! What operators of several families are built from. None of this is an operator itself.

pub mod axes;
pub mod lookup;
pub mod loops;
pub mod operands;
mod perfect_hash;
