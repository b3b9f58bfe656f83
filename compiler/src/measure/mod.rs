//! Timing: of a processor's limits, and of a model against them.

mod kernels;
mod probes;
mod processor;
mod roofline;
pub(crate) mod timeline;

pub(crate) use kernels::{Kernel, Latency, Profile, Repeats, evaluate};
pub use processor::{MemoryLevel, Processor};
pub(crate) use roofline::Roofline;
