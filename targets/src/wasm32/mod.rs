//! WebAssembly as an instruction set: its levels, and how an engine is tested for each. `wasm` has the back end.

mod features;
mod levels;

pub use features::{Feature, first_missing};
pub use levels::{Wasm32, WasmLevel};
