//! Works out what is known of integers that come from data, so that indices made of them can be proved in range.
//!
//! An integer is described by a [formula](Known) over unknowns, which are symbols that the graph does not have.
//! A formula follows the arithmetic exactly where nothing can wrap, and goes back through the tensors that are read.

mod contents;
mod formulas;
mod known;
mod operations;
mod tables;

pub use contents::Contents;
pub use formulas::{Formulas, Insight};
