//! Records when each kernel and each task runs, and at what sizes, by standing between a model and its executor.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use olc_ir::Sym;
use olc_ir::plan::Plan;
use olc_passes::generate::profiled_symbols;
use olc_passes::workload::Sizes;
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
    Call,
    Task { worker: usize },
}

/// One call of a kernel, as the model asks for it.
#[derive(Clone, Copy)]
struct Call {
    tasks: usize,
    task: abi::TaskFn,
    closure: *mut c_void,
}

impl Call {
    /// Its position in [`Lowered::kernels`](olc_passes::Lowered::kernels).
    fn kernel(self) -> usize {
        // SAFETY: profiled code starts each closure with that.
        unsafe { self.closure.cast::<usize>().read() }
    }

    fn run_on(self, executor: Executor) {
        // SAFETY: the model's request goes unchanged to a live executor.
        unsafe { ((*executor.as_ptr()).run)(executor.as_ptr(), self.tasks, self.task, self.closure) }
    }
}

#[repr(C)]
struct Interceptor<'a> {
    executor: abi::Executor,
    handle: &'a dyn Fn(Call),
}

unsafe extern "C" fn intercept(
    executor: *const abi::Executor,
    tasks: usize,
    task: abi::TaskFn,
    closure: *mut c_void,
) {
    // SAFETY: the executor is an interceptor's first field.
    let interceptor = unsafe { &*executor.cast::<Interceptor>() };
    (interceptor.handle)(Call { tasks, task, closure });
}

/// Runs a model that was compiled for profiling. `handle` must run the tasks of each call on `inner`.
fn run_with(runner: &mut Runner, inputs: &[Input], inner: Executor, handle: &dyn Fn(Call)) -> Result<()> {
    let interceptor =
        Interceptor { executor: abi::Executor { workers: inner.workers(), run: intercept }, handle };
    // SAFETY: the interceptor outlives the run, and keeps the contract because `inner` does.
    runner.run(inputs, unsafe { Executor::from_raw(NonNull::from(&interceptor).cast()) }).map(drop)
}

/// Runs a model that was compiled for profiling. Timing each task too costs a little in every one.
pub fn run(runner: &mut Runner, inputs: &[Input], inner: Executor, with_tasks: bool) -> Result<Vec<Span>> {
    let spans = Mutex::new(Vec::with_capacity(1024));
    let origin = Instant::now();
    let time = |kernel: usize, part: Part, work: &dyn Fn()| {
        let start = origin.elapsed();
        work();
        let span = Span { kernel, start, end: origin.elapsed(), part };
        spans.lock().unwrap_or_else(PoisonError::into_inner).push(span);
    };
    run_with(runner, inputs, inner, &|call| {
        let kernel = call.kernel();
        let Call { tasks, task, .. } = call;
        let closure = call.closure as usize;
        let timed_task = |index, worker| {
            // SAFETY: this is the call that the model asked for.
            time(kernel, Part::Task { worker }, &|| unsafe { task(closure as *mut c_void, index, worker) });
        };
        time(kernel, Part::Call, &|| {
            if with_tasks { inner.for_each(tasks, timed_task) } else { call.run_on(inner) }
        });
    })?;
    Ok(spans.into_inner().unwrap_or_else(PoisonError::into_inner))
}

/// The sizes at which a kernel was called.
pub struct SizedCall {
    pub kernel: usize,
    pub tasks: usize,
    pub sizes: Sizes,
}

/// Runs a model that was compiled for profiling from `plan`, and lists its calls.
pub fn calls(runner: &mut Runner, inputs: &[Input], inner: Executor, plan: &Plan) -> Result<Vec<SizedCall>> {
    let cells: Vec<_> =
        plan.kernels().into_iter().map(|kernel| profiled_symbols(&plan.buffers, kernel)).collect();
    let calls = RefCell::new(Vec::new());
    run_with(runner, inputs, inner, &|call| {
        let kernel = call.kernel();
        let size = |(cell, sym): (usize, &Option<Sym>)| {
            // SAFETY: the kernel's closure has these cells, and one that holds a symbol is an `i64`.
            sym.map(|sym| (sym, unsafe { call.closure.cast::<i64>().add(cell).read() }))
        };
        let sizes = cells[kernel].iter().enumerate().filter_map(size).collect();
        calls.borrow_mut().push(SizedCall { kernel, tasks: call.tasks, sizes });
        call.run_on(inner);
    })?;
    Ok(calls.into_inner())
}
