//! The verifier, which proves that a compilation is safe and complete for all sizes that a run accepts.
//!
//! It uses the IRs and nothing of the passes that it checks. What it cannot prove is checked when the model
//! runs, and what it disproves is a [`Fault`] of the compiler.

pub mod check;
mod graph;
mod plan;
pub mod prover;
mod report;

pub(crate) use graph::Contents;
pub use graph::GraphVerifier;
pub use plan::verify_plans;
pub use report::{Checked, Fault, Property, Reason, Report};
