//! The generators that write kernel IR.

pub mod math;
