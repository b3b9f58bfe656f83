//! The native half of the Python package, `olc._native`. `olc/_native.pyi` gives its types.

mod buffer;
mod code;
mod compile;
mod errors;
mod library;
mod loader;
mod outputs;
mod pools;
mod program;
mod text;
mod threads;

use std::ffi::OsString;

use pyo3::prelude::*;
use serde_json::{Value, json};

use errors::raise;
use threads::interruptible;

#[global_allocator]
static ALLOCATOR: olc::cli::Allocator = olc::cli::Allocator;

/// Runs the `olc` command, and returns its exit code.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| olc::cli::main(arguments))
}

/// The processor's measured limits, as JSON.
#[pyfunction]
fn processor(py: Python, cpu: String, threads: usize) -> PyResult<String> {
    Ok(json!(interruptible(py, move || olc::Processor::measure(&cpu, threads).map_err(raise))?).to_string())
}

/// The rows of the kernel inventory, as JSON.
#[pyfunction]
fn kernels(py: Python) -> PyResult<String> {
    let inventory = interruptible(py, || olc::Inventory::derive().map_err(raise))?;
    if !inventory.problems.is_empty() {
        return Err(raise(olc::Error::Internal(inventory.problems.join("\n"))));
    }
    let rows = inventory.rows.iter().map(|row| {
        json!({
            "domain": row.domain,
            "operator": row.operator,
            "target": row.target,
            "dtype": row.dtype.to_string(),
            "implementation": row.implementation,
            "state": row.state.to_string(),
        })
    });
    Ok(Value::from_iter(rows).to_string())
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::compile::{declared, outline, write};
    #[pymodule_export]
    use super::pools::forget_threads;
    #[pymodule_export]
    use super::program::Program;
    #[pymodule_export]
    use super::text::join_rows;
    #[pymodule_export]
    use super::{kernels, main, processor};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
