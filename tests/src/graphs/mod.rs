//! Graphs of the IR itself, written out or drawn at random, and their compiled code against the interpreter.

mod case;
mod control;
mod elements;
mod generator;
mod layers;
mod movement;
mod native;
mod pixels;
mod views;

pub use case::{Case, Sketch, every_target, targets, wasm_target};
pub use generator::{DTYPES, Family};
pub use native::Engine;
