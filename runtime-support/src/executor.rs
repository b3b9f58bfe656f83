//! Safe handles to the thread pool and to other executors.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::NonNull;

use crate::{PoolOptions, abi, pool};

/// Threads that run a model's tasks. They poll for a short time after each call, then sleep.
///
/// A pool may be shared. A call that finds it busy, as a nested one does, runs its tasks itself.
/// Tasks run in the caller's floating-point mode. The threads block every signal but those of faults.
#[derive(Debug)]
pub struct Pool(Executor<'static>);

impl Pool {
    /// A pool of `workers` threads, counting the caller. 0 means the CPUs that the process may use.
    pub fn new(workers: usize) -> Self {
        Self::with(PoolOptions { workers, ..Default::default() })
    }

    /// A pool with the given options. It has fewer workers if the system refuses threads.
    pub fn with(options: PoolOptions) -> Self {
        let raw = pool::create(&options).expect("there is memory for a thread pool");
        Self(Executor { raw, lifetime: PhantomData })
    }

    /// The handle that a model runs on.
    pub fn executor(&self) -> Executor<'_> {
        self.0
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: the pool came from `create`, and every handle to it borrows `self`.
        unsafe { pool::destroy(self.0.raw) }
    }
}

/// A borrowed `olc_executor`: a [`Pool`], or the application's own threads.
#[derive(Clone, Copy, Debug)]
pub struct Executor<'a> {
    raw: NonNull<abi::Executor>,
    lifetime: PhantomData<&'a abi::Executor>,
}

// SAFETY: a pool may be called from any thread, and `from_raw` demands the same of others.
unsafe impl Send for Executor<'_> {}
// SAFETY: as above, for calls at the same time.
unsafe impl Sync for Executor<'_> {}

impl Executor<'_> {
    /// Wraps an executor of the application's own.
    ///
    /// # Safety
    ///
    /// For the handle's lifetime, `raw` must keep the contract in [`abi::HEADER`], for calls from any
    /// threads at once.
    pub unsafe fn from_raw(raw: NonNull<abi::Executor>) -> Self {
        Self { raw, lifetime: PhantomData }
    }

    /// The pointer for [`abi::Context::executor`].
    pub fn as_ptr(self) -> *const abi::Executor {
        self.raw.as_ptr()
    }

    /// How many tasks can run at once.
    pub fn workers(self) -> usize {
        // SAFETY: the executor outlives the handle.
        unsafe { self.raw.as_ref().workers }
    }

    /// Runs `task(index, worker)` for each index below `tasks`. A panic in a task aborts the process.
    pub fn for_each<F: Fn(usize, usize) + Sync>(self, tasks: usize, task: F) {
        unsafe extern "C" fn call<F: Fn(usize, usize)>(closure: *mut c_void, index: usize, worker: usize) {
            // SAFETY: the closure is the `task` below, which outlives the call to `run`.
            unsafe { (*closure.cast::<F>())(index, worker) }
        }
        // SAFETY: the executor outlives the handle, and `task` may be shared between threads.
        unsafe {
            (self.raw.as_ref().run)(self.as_ptr(), tasks, call::<F>, (&raw const task).cast_mut().cast())
        }
    }
}
