//! The system as the standard library offers it. No thread can be bound to a CPU.

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::sync::{Condvar, LazyLock, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::ThreadMain;

pub use std::process::id as process;
pub use std::thread::yield_now;

#[derive(Default)]
pub struct Thread(Option<NonNull<JoinHandle<()>>>);

/// Starts a thread, and writes it to `thread`, unless the system refuses.
///
/// # Safety
///
/// `thread` must be writable, and `main` sound to run on `argument` on another thread.
pub unsafe fn spawn(thread: *mut Thread, main: ThreadMain, argument: *mut c_void) -> bool {
    let argument = AtomicPtr::new(argument);
    // SAFETY: as the caller promises.
    let work = move || _ = unsafe { main(argument.into_inner()) };
    let Ok(handle) = thread::Builder::new().name("olc-worker".into()).spawn(work) else { return false };
    // SAFETY: as the caller promises.
    unsafe { thread.write(Thread(Some(Box::leak(Box::new(handle)).into()))) };
    true
}

/// # Safety
///
/// `thread` must be from [`spawn`], and not yet joined.
pub unsafe fn join(thread: &Thread) {
    // SAFETY: `spawn` leaked the box, and nothing has taken it back.
    thread.0.map(|handle| unsafe { Box::from_raw(handle.as_ptr()) }.join());
}

/// Readies a thread that has just started.
pub fn settle(_cpu: Option<usize>) {}

/// Uninitialised memory for `count` values, to be given to [`free`].
pub fn allocate<T>(count: usize) -> Option<NonNull<T>> {
    let layout = Layout::array::<T>(count).ok().filter(|layout| layout.size() > 0)?;
    // SAFETY: the size is not zero.
    NonNull::new(unsafe { alloc::alloc(layout) }.cast())
}

/// # Safety
///
/// `memory` must be from [`allocate`] with this `count`, and not be used again.
pub unsafe fn free<T>(memory: NonNull<T>, count: usize) {
    // SAFETY: `allocate` checked this layout, and allocated with it.
    unsafe { alloc::dealloc(memory.as_ptr().cast(), Layout::array::<T>(count).unwrap_unchecked()) }
}

pub fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// The threads that sleep on one word.
#[derive(Default)]
pub struct Sleepers {
    lock: Mutex<()>,
    condition: Condvar,
}

impl Sleepers {
    /// Sleeps if `word` still holds `expected`. It may wake for no reason.
    pub fn sleep(&self, word: &AtomicU32, expected: u32) {
        let held = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        if word.load(Relaxed) == expected {
            drop(self.condition.wait(held));
        }
    }

    pub fn wake_all(&self, _word: &AtomicU32) {
        // A sleeper that read the old value holds the lock until it waits.
        drop(self.lock.lock());
        self.condition.notify_all();
    }
}

/// The CPUs that this thread may run on.
pub struct CpuSet;

impl CpuSet {
    pub fn allowed() -> Self {
        Self
    }

    /// How many threads can run at once.
    pub fn usable(&self) -> usize {
        thread::available_parallelism().map_or(1, usize::from)
    }

    /// Those that a thread can be bound to.
    pub fn iter(&self) -> impl Iterator<Item = usize> + Clone {
        0..0
    }
}
