//! Records when each kernel and each task runs, by standing between a model and its executor.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use olc_runtime::{Executor, Input, abi};

use crate::Result;
use crate::session::Runner;

/// A stretch of one run, timed from the run's start.
#[derive(Clone, Copy)]
pub struct Span {
    /// Its position in [`Lowered::kernels`](olc_passes::Lowered::kernels).
    pub kernel: usize,
    pub start: Duration,
    pub end: Duration,
    pub part: Part,
}

#[derive(Clone, Copy)]
pub enum Part {
    Call { tasks: usize },
    Task { worker: usize },
}

#[repr(C)]
struct Recorder<'a> {
    executor: abi::Executor,
    inner: Executor<'a>,
    with_tasks: bool,
    start: Instant,
    spans: Mutex<Vec<Span>>,
}

impl Recorder<'_> {
    fn time(&self, kernel: usize, part: Part, work: impl FnOnce()) {
        let start = self.start.elapsed();
        work();
        let span = Span { kernel, start, end: self.start.elapsed(), part };
        self.spans.lock().unwrap_or_else(PoisonError::into_inner).push(span);
    }
}

unsafe extern "C" fn record(
    executor: *const abi::Executor,
    tasks: usize,
    task: abi::TaskFn,
    closure: *mut c_void,
) {
    // SAFETY: the executor is a recorder's first field, and profiled code starts each closure with its kernel.
    let (recorder, kernel) = unsafe { (&*executor.cast::<Recorder>(), closure.cast::<usize>().read()) };
    let (inner, shared) = (recorder.inner, closure as usize);
    recorder.time(kernel, Part::Call { tasks }, || match recorder.with_tasks {
        true => inner.for_each(tasks, |index, worker| {
            // SAFETY: this is the call that the model asked for.
            recorder.time(kernel, Part::Task { worker }, || unsafe {
                task(shared as *mut c_void, index, worker)
            });
        }),
        // SAFETY: the model's request goes unchanged to a live executor.
        false => unsafe { ((*inner.as_ptr()).run)(inner.as_ptr(), tasks, task, closure) },
    });
}

/// Runs a model that was compiled for profiling. Timing each task too costs a little in every one.
pub fn run(runner: &mut Runner, inputs: &[Input], inner: Executor, with_tasks: bool) -> Result<Vec<Span>> {
    let executor = abi::Executor { workers: inner.workers(), run: record };
    let spans = Mutex::new(Vec::with_capacity(1024));
    let recorder = Recorder { executor, inner, with_tasks, spans, start: Instant::now() };
    // SAFETY: the recorder outlives the run, and keeps the contract because `inner` does.
    runner.run(inputs, unsafe { Executor::from_raw(NonNull::from(&recorder).cast()) })?;
    Ok(recorder.spans.into_inner().unwrap_or_else(PoisonError::into_inner))
}
