//! Runs models that olc compiled: the types of their C interface, a thread pool and a safe wrapper.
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

#![warn(missing_docs)]

pub mod abi;
mod error;
mod executor;
mod memory;
mod pool;
mod session;
mod state;
mod tensor;

pub use error::Error;
pub use executor::{Executor, Pool};
pub use pool::PoolOptions;
pub use session::{Model, Session};
pub use tensor::{Element, Input, Output};

/// The thread pool for C programs on the target that this crate is built for. Internal to olc.
#[cfg(feature = "c-library")]
#[doc(hidden)]
pub mod c_library {
    /// A position-independent object that exports only `olc_pool_*`, and needs only the C library.
    pub const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/olc_pool.o"));
    /// An archive of [`OBJECT`].
    pub const ARCHIVE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libolc_runtime.a"));
}
