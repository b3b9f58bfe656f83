//! A model in memory, which any number of Python threads can run at once.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use olc_runtime::{Input, Model, Pool, PoolOptions, Session};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use serde_json::Value;

use crate::buffer::{Borrowed, copy_out};
use crate::compile::{Request, Source};
use crate::errors::{Fail, raise, raise_from_run};
use crate::library::Library;
use crate::threads::interruptible;

/// `Execution` of `olc/_options.py`.
#[derive(FromPyObject)]
pub struct Execution {
    threads: usize,
    spin: bool,
    seed: u64,
}

#[pyclass(frozen, module = "olc._native")]
pub struct Program {
    model: Model,
    /// What `NAME_describe` gives.
    #[pyo3(get)]
    description: String,
    /// Workspaces and outputs that no run is using. There are as many as have been needed at once.
    idle: Mutex<Vec<Session>>,
    /// A run that finds it busy works on its own thread.
    pool: Pool,
    /// Each run takes the next, so that random operators give new numbers as they do in ONNX Runtime.
    seed: AtomicU64,
    /// Keeps `model` loaded.
    _owner: Box<dyn Send + Sync>,
}

/// Finds a wrong processor or weights file now rather than in the first run. A model checks those first, so
/// a call that it must refuse, with inputs of no type, tells whether either is at fault.
fn check_fit(model: Model, inputs: usize) -> PyResult<()> {
    match Session::new(model).run(&vec![Input::from_bytes(0, &[], &[]); inputs.max(1)], None) {
        Err(olc_runtime::Error::Model { message, .. }) if !message.starts_with("input ") => {
            Err(Fail::new_err(message))
        }
        _ => Ok(()),
    }
}

impl Program {
    fn new(
        model: Model,
        description: &Value,
        execution: Execution,
        owner: Box<dyn Send + Sync>,
    ) -> PyResult<Self> {
        check_fit(model, description["inputs"].as_array().map_or(0, Vec::len))?;
        let mut options = PoolOptions::default();
        options.workers = execution.threads;
        if !execution.spin {
            options.spin = Duration::ZERO;
        }
        Ok(Self {
            model,
            description: description.to_string(),
            idle: Mutex::default(),
            pool: Pool::with(options),
            seed: execution.seed.into(),
            _owner: owner,
        })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Session>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Program {
    #[staticmethod]
    fn compile(py: Python, source: Source, request: Request, execution: Execution) -> PyResult<Self> {
        let compile = request.job()?;
        interruptible(py, move || {
            let session = compile(&source)?.session(&olc::SessionOptions::new()).map_err(raise)?;
            // SAFETY: the program owns the session.
            let (model, description) = unsafe { session.entry_points() };
            Self::new(model, &description, execution, Box::new(session))
        })
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf, weights: Option<PathBuf>, execution: Execution) -> PyResult<Self> {
        py.detach(|| {
            let library = Library::open(&path, weights)?;
            let description = library.description.clone();
            Self::new(library.model, &description, execution, Box::new(library))
        })
    }

    /// The shape and a copy of the data of each output that is `wanted`, by position.
    fn run<'py>(
        &self,
        py: Python<'py>,
        inputs: Vec<Borrowed<'py>>,
        wanted: Vec<usize>,
    ) -> PyResult<Vec<(Bound<'py, PyTuple>, Bound<'py, PyAny>)>> {
        let inputs: Vec<_> = inputs.iter().map(Borrowed::as_input).collect();
        let mut session = self.idle().pop().unwrap_or_else(|| Session::new(self.model));
        session.set_seed(self.seed.fetch_add(1, Ordering::Relaxed));
        let outputs = py.detach(|| session.run(&inputs, Some(self.pool.executor()))).map_err(raise_from_run);
        let copies = outputs.and_then(|outputs| {
            let copy = |&position: &usize| {
                Ok((PyTuple::new(py, outputs[position].shape())?, copy_out(py, &outputs[position])?))
            };
            wanted.iter().map(copy).collect()
        });
        self.idle().push(session);
        copies
    }
}
