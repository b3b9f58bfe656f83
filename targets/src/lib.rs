//! Turns legalised kernel IR into machine code. **Internal:** use the `olc` crate, which is stable.
//!
//! A `Target` names a `Level` of an `Isa`. Each function goes to that level's `Backend`, or else to Cranelift.
//! Their code makes an image, which `cranelift-object` lays out as a file or `cranelift-jit` in memory.

mod aarch64;
mod backend;
mod code;
mod cranelift;
mod dispatch;
mod error;
mod image;
mod isa;
mod jit;
mod listing;
mod module;
mod object;
mod platform;
mod regalloc;
mod relocation;
mod stack;
mod stored;
mod system;
mod target;
mod unwind;
mod wasm;
mod wasm32;
mod weights;
mod x86;

pub use error::Error;
pub use image::Image;
pub use jit::Jit;
pub use listing::{assembly, clif, machine_code};
pub use olc_ir::kernel::Weights;
pub use platform::{Architecture, Environment, Platform, System};
pub use target::Target;
pub use wasm::{WasmBundle, WasmObject, WeightsFile};
pub use weights::observed;

pub use self::object::{ObjectFile, Visibility, archive_of, dll_exports, write_weights};
