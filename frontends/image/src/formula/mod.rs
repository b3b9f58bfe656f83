//! The formulas of `expression`: their text, what their names mean, and their values.

mod evaluate;
mod functions;
mod lexer;
mod meaning;
mod parser;

pub use evaluate::Place;
pub use functions::FUNCTIONS;
pub use meaning::{Formula, Reader, Source};
