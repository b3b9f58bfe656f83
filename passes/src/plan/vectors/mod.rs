//! Which reads a vector can take cheaply, whatever their strides. Several passes of planning ask.

pub mod byte_tables;
pub mod channels;
pub mod neighbours;
mod packable;
pub mod rows;
pub mod spread;
pub mod words;

pub use packable::{Selector, is_packable};
