//! Turns legalised kernel IR into machine code. **Internal:** use the `olc` crate, which is stable.
//!
//! Functions with vectors of at most 128 bits go to Cranelift, and wider ones to the wide back end.
//! Their code is joined into one image, which becomes an object file or is mapped to be run.

mod archive;
mod clif;
mod error;
mod image;
mod jit;
mod listing;
mod object_file;
mod target;
mod weights;
mod wide;
mod x86;

pub use archive::write_archive;
pub use error::Error;
pub use image::Image;
pub use jit::Jit;
pub use listing::{assembly, clif, machine_code};
pub use object_file::write_object;
pub use target::Target;
pub use weights::Weights;
