//! Which reads a vector can take cheaply, whatever their strides. Several passes of planning ask.

mod packable;
pub mod spread;
pub mod words;

pub use packable::{Selector, is_packable};
