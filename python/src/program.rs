//! A model in memory, which any number of Python threads can run at once.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::ptr;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};

use olc::bindings::{self, Package};
use olc_runtime::{Output, Session};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyBytes, PyTuple};

use crate::buffer::{Borrowed, Buffer};
use crate::code::{Code, Origin};
use crate::compile::{Request, Source, compile};
use crate::errors::{Fail, InvalidArgument, raise, raise_from_run};
use crate::library::Library;
use crate::outputs::{Spares, copy_out, nothing};
use crate::pools::{self, Threads, Wish};
use crate::threads::interruptible;

/// `Execution` of `olc/_options.py`.
#[derive(FromPyObject)]
pub struct Execution {
    threads: usize,
    spin: bool,
    seed: u64,
}

/// An output's shape and data. The data is `None` if it lies in the array that was given for it.
type Delivered<'py> = (Bound<'py, PyTuple>, Option<Bound<'py, PyAny>>);

#[pyclass(frozen, module = "olc._native")]
pub struct Program {
    /// Workspaces and outputs that no run is using. There are as many as have been needed at once.
    idle: Mutex<Vec<Session>>,
    /// The one that keeps the state, if there is one. Runs then take turns at it.
    keeper: Option<Keeper>,
    spares: Arc<Spares>,
    /// A run that finds them busy works on its own thread.
    threads: Threads,
    /// Each run takes the next, so that random operators give new numbers as they do in ONNX Runtime.
    seed: AtomicU64,
    code: Arc<Code>,
}

struct Keeper {
    session: Mutex<Session>,
    /// That of the process that last used it.
    generation: AtomicUsize,
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

impl Program {
    fn new(py: Python, code: Arc<Code>, Execution { threads, spin, seed }: Execution) -> Self {
        Self {
            idle: Mutex::default(),
            keeper: None,
            spares: Arc::default(),
            threads: Threads::new(py, Wish { threads, spin }),
            seed: seed.into(),
            code,
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Session>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keeper(&self, py: Python) -> PyResult<MutexGuard<'_, Session>> {
        let refusal =
            || InvalidArgument::new_err("the session keeps no state\n  help: call keep_state first");
        let Keeper { session, generation } = self.keeper.as_ref().ok_or_else(refusal)?;
        let now = pools::generation();
        // The thread that held the lock at a fork is not in this process, and left the state half written.
        if generation.load(Ordering::Relaxed) != now
            && matches!(session.try_lock(), Err(TryLockError::WouldBlock))
        {
            return Err(Fail::new_err(
                "the process was forked in the middle of a run, so the state is lost\n  help: call keep_state again",
            ));
        }
        generation.store(now, Ordering::Relaxed);
        Ok(session.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner))
    }

    /// Those of the arrays for outputs that the model can write while it reads `inputs`.
    fn writable_in_place<'py>(
        &self,
        inputs: &[Borrowed],
        targets: &[(usize, Bound<'py, PyAny>)],
    ) -> PyResult<Vec<(usize, Buffer<'py>)>> {
        let mut chosen: Vec<(usize, Buffer)> = Vec::new();
        for (position, array) in targets {
            let target = Buffer::of(array, ffi::PyBUF_WRITABLE)?;
            let own = target.addresses();
            // With a kept state, positions are among the other ports, of which none has a pair.
            let past = self.code.pasts[*position].filter(|_| self.keeper.is_none());
            let disturbs = |(number, input): (usize, &Borrowed)| {
                let read = input.data.addresses();
                overlap(&own, &read) && (Some(number) != past || read.start != own.start)
            };
            let is_taken = chosen.iter().any(|(_, other)| overlap(&own, &other.addresses()));
            if !own.is_empty() && !is_taken && !inputs.iter().enumerate().any(disturbs) {
                chosen.push((*position, target));
            }
        }
        Ok(chosen)
    }

    fn run_in<'py>(
        &self,
        py: Python<'py>,
        session: &mut Session,
        inputs: &[Borrowed],
        wanted: &[usize],
        targets: &[(usize, Buffer)],
    ) -> PyResult<Vec<Delivered<'py>>> {
        let inputs: Vec<_> = inputs.iter().map(Borrowed::as_input).collect();
        let threads = self.threads.current(py);
        session.set_seed(self.seed.fetch_add(1, Ordering::Relaxed));
        self.spares.refill(session);
        for (position, target) in targets {
            // SAFETY: Python gives only aligned arrays, they overlap no input but their own past, and each is taken
            // back below, while its buffer is held.
            session.replace_output(*position, unsafe { Output::over(target.memory()) });
        }
        let outcome = py.detach(|| session.run(&inputs, Some(threads.pool.executor())).map(drop));
        let mut lent: HashMap<usize, (Output, &Buffer)> = targets
            .iter()
            .map(|(position, target)| (*position, (session.replace_output(*position, nothing()), target)))
            .collect();
        outcome.map_err(raise_from_run)?;
        let deliver = |&position: &usize| {
            let mut output = match lent.remove(&position) {
                Some((output, target)) if ptr::eq(output.memory().as_ptr(), target.memory().as_ptr()) => {
                    return Ok((PyTuple::new(py, output.shape())?, None));
                }
                Some((larger, _)) => larger,
                None => session.replace_output(position, nothing()),
            };
            let shape = PyTuple::new(py, output.shape())?;
            let data = self.spares.deliver(py, position, &mut output)?;
            session.replace_output(position, output);
            Ok((shape, Some(data)))
        };
        wanted.iter().map(deliver).collect()
    }
}

#[pymethods]
impl Program {
    /// `build` tells this build of olc from others in the compile cache, which is not used without it.
    #[staticmethod]
    fn compile(
        py: Python,
        source: Source,
        request: Request,
        execution: Execution,
        build: Option<String>,
    ) -> PyResult<Self> {
        let load = request.load_options()?;
        let options = request.compile_options()?;
        let code = interruptible(py, move || {
            let package = match build {
                Some(build) => bindings::package(&source.into(), &load, &options, &build),
                None => compile(&source.into(), &load, &options).and_then(|compiled| Package::new(&compiled)),
            };
            Code::new(Origin::Package(package.map_err(raise)?.into()))
        })?;
        Ok(Self::new(py, code.into(), execution))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf, weights: Option<PathBuf>, execution: Execution) -> PyResult<Self> {
        let code = py.detach(|| Code::new(Origin::Library(Library::open(&path, weights)?.into())))?;
        Ok(Self::new(py, code.into(), execution))
    }

    /// Loads the `library` and the `weights` of [`Self::files`].
    #[staticmethod]
    fn load_contents(
        py: Python,
        library: &[u8],
        weights: Option<&[u8]>,
        execution: Execution,
    ) -> PyResult<Self> {
        let code =
            py.detach(|| Code::new(Origin::Library(Library::from_contents(library, weights)?.into())))?;
        Ok(Self::new(py, code.into(), execution))
    }

    /// Loads the `package` of [`Self::files`].
    #[staticmethod]
    fn unpack(py: Python, package: &[u8], execution: Execution) -> PyResult<Self> {
        // SAFETY: the bytes come from a pickle, and whoever loads one trusts it with any code.
        let package = py.detach(|| unsafe { Package::read(package, package.len() as u64) }).map_err(raise)?;
        Ok(Self::new(py, Code::new(Origin::Package(package.into()))?.into(), execution))
    }

    fn files<'py>(&self, py: Python<'py>) -> PyResult<Vec<(&'static str, Bound<'py, PyBytes>)>> {
        self.code.files(py)
    }

    /// What `NAME_describe` gives.
    #[getter]
    fn description(&self) -> &str {
        &self.code.description
    }

    /// A program of the same code that keeps the model's state, and takes and gives only the other ports.
    fn keeping_state(&self, py: Python, dims: Vec<(String, usize)>) -> PyResult<Self> {
        let dims: Vec<_> = dims.iter().map(|(name, size)| (name.as_str(), *size)).collect();
        let mut session = Session::new(self.code.model);
        py.detach(|| session.keep_state(&dims)).map_err(raise_from_run)?;
        let Wish { threads, spin } = self.threads.wish;
        let execution = Execution { threads, spin, seed: self.seed.load(Ordering::Relaxed) };
        let keeper = Keeper { session: session.into(), generation: pools::generation().into() };
        Ok(Self { keeper: Some(keeper), ..Self::new(py, self.code.clone(), execution) })
    }

    fn reset_state(&self, py: Python) -> PyResult<()> {
        self.keeper(py)?.reset_state().map_err(raise_from_run)
    }

    /// A copy of each pair's state.
    fn state<'py>(&self, py: Python<'py>) -> PyResult<Vec<Delivered<'py>>> {
        let copy = |state: &Output| Ok((PyTuple::new(py, state.shape())?, Some(copy_out(py, state)?)));
        self.keeper(py)?.state().map(copy).collect()
    }

    /// Gives the outputs at the positions that are `wanted`, each of which comes once.
    ///
    /// `targets` has aligned arrays for some of them, by their positions.
    fn run<'py>(
        &self,
        py: Python<'py>,
        inputs: Vec<Borrowed<'py>>,
        wanted: Vec<usize>,
        targets: Vec<(usize, Bound<'py, PyAny>)>,
    ) -> PyResult<Vec<Delivered<'py>>> {
        let targets = self.writable_in_place(&inputs, &targets)?;
        if self.keeper.is_some() {
            return self.run_in(py, &mut *self.keeper(py)?, &inputs, &wanted, &targets);
        }
        let mut session = self.idle().pop().unwrap_or_else(|| Session::new(self.code.model));
        let outputs = self.run_in(py, &mut session, &inputs, &wanted, &targets);
        self.idle().push(session);
        outputs
    }
}
