//! An ahead-of-time compiler from ONNX models and image pipelines to native code that needs no runtime.
//!
//! A [`Model`] is loaded from a file and [compiled](Model::compile). The result is
//! [written](Compiled::write) as an object for a program to link, or run in this process by a
//! [`Session`]. In a Cargo build script, [`Build`] does all that and generates a typed module.
//!
//! ```
//! use olc::{CompileOptions, LoadOptions, Model, SessionOptions, Tensor};
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/digits/digits.onnx");
//! # let folder = tempfile::tempdir().unwrap();
//! # let folder = folder.path();
//! let model = Model::load_with(path, &LoadOptions::new().dim("batch", 1))?;
//! let compiled = model.compile(&CompileOptions::new())?;
//! compiled.write(folder.join("digits.o"))?; // and digits.h
//!
//! let mut session = compiled.session(&SessionOptions::new())?;
//! let outputs = session.run(&[Tensor::new(&[1, 64], &[0.0_f32; 64])?])?;
//! let scores: &[f32] = outputs[0].as_slice()?;
//! assert!((scores.iter().sum::<f32>() - 1.0).abs() < 1e-5);
//! # Ok::<(), olc::Error>(())
//! ```

#![warn(missing_docs)]

#[doc(hidden)]
pub mod bindings;
mod build;
mod cache;
mod check;
#[doc(hidden)]
pub mod cli;
mod compile;
mod declared;
mod error;
mod guard;
mod identifier;
mod inventory;
mod libm;
mod measure;
mod model;
mod output;
mod package;
mod pipeline;
mod port;
mod progress;
mod session;
mod staging;
mod tensor;
mod tune;

pub use build::Build;
pub use compile::{CompileOptions, Compiled, Precision, Stage, Visibility};
pub use error::{Error, Result};
pub use inventory::{Inventory, KernelRow, KernelState, LibmRow};
pub use measure::{MemoryLevel, Processor};
pub use model::{LoadOptions, Model};
pub use olc_runtime::{Element, Executor};
pub use output::write_runtime;
pub use port::{Dim, Port};
pub use session::{Session, SessionOptions};
pub use tensor::{ElementType, Tensor};
pub use tune::{TuneOptions, TuneProgress, Tuned};
