//! The back end from the kernel IR to WebAssembly, and the two files that its code can go into.
//!
//! `lower` makes a body of each function, and `unit` gathers those that one level can reach. `bundle` links the
//! units of all levels into the file that olc's loader reads, and `object` leaves one for `wasm-ld` to link.

mod body;
mod bundle;
mod lower;
mod maths;
mod module;
mod object;
mod pool;
mod sections;
mod unit;

pub use bundle::{WasmBundle, WeightsFile};
pub use object::WasmObject;
