//! Runs models that olc compiled: the types of their C interface, a thread pool and a safe wrapper.
//!
//! A program whose build script calls `olc::Build` needs only [`include_model!`], [`View`] for open
//! shapes, and a [`Pool`] for threads. A model that is linked in another way runs in a [`Session`]:
//!
//! ```no_run
//! use olc_runtime::{Input, Model, Pool, Session, abi};
//!
//! # fn classify(run: abi::RunFn, message: abi::MessageFn) -> Result<(), olc_runtime::Error> {
//! // SAFETY: these are `NAME_run` and `NAME_message` of a linked model with one input and one output.
//! let model = unsafe { Model::from_raw(run, message, 1, 1) };
//! let (pool, mut session) = (Pool::new(0), Session::new(model));
//! let pixels = vec![0.5f32; 3 * 224 * 224];
//! let outputs = session.run(&[Input::new(&[1, 3, 224, 224], &pixels)], Some(pool.executor()))?;
//! println!("{:?}", outputs[0].as_slice::<f32>());
//! # Ok(())
//! # }
//! ```
//!
//! It has no dependencies but those of its features, which are off by default:
//!
//! | Feature | Adds |
//! |---|---|
//! | `half` | `half::f16` and `half::bf16` as [elements](Element), for models that take or give them |
//! | `rayon` | `Rayon`, which runs models on rayon's threads |
//! | `c-exports` | `olc_pool_create` and its kin, for building this crate as a C library |

#![warn(missing_docs)]

pub mod abi;
#[cfg(feature = "c-exports")]
mod c_exports;
mod error;
mod executor;
mod json;
#[doc(hidden)]
pub mod layout;
mod memory;
mod pool;
#[cfg(feature = "rayon")]
mod rayon;
mod session;
mod state;
mod supply;
mod tensor;
#[doc(hidden)]
pub mod typed;

pub use error::Error;
pub use executor::{Executor, Pool};
#[cfg(feature = "half")]
pub use half;
pub use pool::PoolOptions;
#[cfg(feature = "rayon")]
pub use rayon::Rayon;
pub use session::{Model, Session};
pub use tensor::{Element, Input, Output};
pub use typed::View;

/// The thread pool for C programs on the target that this crate is built for. Internal to olc.
///
/// The object is empty unless that is Linux, macOS or Windows.
#[cfg(feature = "c-library")]
#[doc(hidden)]
pub mod c_library {
    /// A position-independent object that needs only the system's C library.
    pub const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/olc_pool.o"));
    /// All the functions that it offers.
    pub const EXPORTS: [&str; 3] = ["olc_pool_create", "olc_pool_create_with", "olc_pool_destroy"];
}
