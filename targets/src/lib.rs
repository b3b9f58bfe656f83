//! Turns legalised kernel IR into machine code. **Internal:** use the `olc` crate, which is stable.
//!
//! Functions with vectors of at most 128 bits go to Cranelift, and wider ones to the wide back end.
//! Their code is joined into one image, which becomes an object file or is mapped to be run.

mod clif;
mod error;
mod image;
mod jit;
mod listing;
mod output;
mod platform;
mod relocation;
mod target;
mod weights;
mod wide;
mod x86;

pub use error::Error;
pub use image::Image;
pub use jit::Jit;
pub use listing::{assembly, clif, machine_code};
pub use olc_ir::kernel::Weights;
pub use output::{write_archive, write_object, write_weights};
pub use platform::{Architecture, Platform, System};
pub use target::Target;
pub use weights::observed;
