//! Emits a whole program: the functions of the C interface, and through them the kernels.
//!
//! An entry point checks its caller's arguments, lays out the workspace and takes the plan's steps.

mod abi;
mod arguments;
mod frame;
mod function;
mod kernels;
mod messages;
mod module;
mod outputs;
mod program;
mod steps;
mod supply;
mod workspace;

pub use program::emit;
