//! Graphs of the IR itself, written out or drawn at random, and their compiled code against the interpreter.

mod case;
mod control;
mod elements;
mod generator;
mod layers;
mod movement;
mod native;

pub use case::{Case, Sketch, targets};
pub use generator::{DTYPES, Family};
