//! An executor on rayon's threads.
//!
//! A `worker` is a seat in one call, not a rayon thread's index: a task that itself uses rayon lets its
//! thread steal another part of the same call, and the two would share an index.
//!
//! The caller takes seat 0, and waits only for tasks that have started. Waiting in a rayon scope would
//! make it wait for a busy pool, and run unrelated jobs while it holds its own caller's locks.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};

use rayon_core::ThreadPool;

use crate::pool::FloatMode;
use crate::{Executor, abi};

/// How often the caller offers its CPU before it sleeps. The last tasks usually end within microseconds.
const YIELDS: usize = 200;

/// Runs models on rayon's threads, so that a program that has those needs no second pool.
///
/// The results are the same bits as on any other executor. The calling thread works too, and may be one
/// of rayon's. It finishes alone if the others are busy, and never takes on other jobs meanwhile.
/// Each task runs in the caller's floating-point mode, and rayon's thread then gets its own back.
///
/// ```
/// use std::sync::atomic::{AtomicUsize, Ordering};
///
/// let rayon = olc_runtime::Rayon::current();
/// let sum = AtomicUsize::new(0);
/// rayon.executor().for_each(100, |index, _| _ = sum.fetch_add(index, Ordering::Relaxed));
/// assert_eq!(sum.into_inner(), 4950);
/// ```
#[derive(Debug)]
#[repr(C)]
pub struct Rayon {
    raw: abi::Executor,
    pool: Option<Arc<ThreadPool>>,
    board: Arc<Mutex<Board>>,
}

/// Where helpers, the jobs that rayon runs, find work. One that starts late joins a later call.
#[derive(Debug, Default)]
struct Board {
    /// Each call in progress, with how many of its seats are taken.
    calls: Vec<(Arc<Call>, usize)>,
    /// Helpers that rayon has not started. Counting them keeps a busy pool's queue from growing.
    queued: usize,
}

#[derive(Debug)]
struct Call {
    task: abi::TaskFn,
    closure: AtomicPtr<c_void>,
    mode: FloatMode,
    tasks: usize,
    seats: usize,
    next: AtomicUsize,
    done: AtomicUsize,
    caller: Thread,
}

impl Rayon {
    /// Uses the pool that the calling thread belongs to, or else rayon's global one, as `par_iter` does.
    /// It has as many workers as that pool has threads now.
    pub fn current() -> Self {
        Self::with(rayon_core::current_num_threads(), None)
    }

    /// Uses this pool, whichever thread calls.
    pub fn new(pool: Arc<ThreadPool>) -> Self {
        Self::with(pool.current_num_threads(), Some(pool))
    }

    fn with(workers: usize, pool: Option<Arc<ThreadPool>>) -> Self {
        Self { raw: abi::Executor { workers, run }, pool, board: Arc::default() }
    }

    /// The handle that a model runs on.
    pub fn executor(&self) -> Executor<'_> {
        // SAFETY: the executor is the first field, and `run` keeps the contract for any callers.
        unsafe { Executor::from_raw(NonNull::from(self).cast()) }
    }

    /// Puts a call on the board, and sees that a helper is coming for each free seat.
    fn post(&self, call: &Arc<Call>) {
        let mut board = lock(&self.board);
        board.calls.push((call.clone(), 1));
        let lacking = (call.seats - 1).saturating_sub(board.queued);
        board.queued += lacking;
        drop(board);
        for _ in 0..lacking {
            let board = self.board.clone();
            match &self.pool {
                Some(pool) => pool.spawn(move || help(&board)),
                None => rayon_core::spawn(move || help(&board)),
            }
        }
    }
}

fn lock(board: &Mutex<Board>) -> MutexGuard<'_, Board> {
    board.lock().unwrap_or_else(PoisonError::into_inner)
}

/// [`abi::Executor::run`].
unsafe extern "C" fn run(this: *const abi::Executor, tasks: usize, task: abi::TaskFn, closure: *mut c_void) {
    // SAFETY: the executor is the first field of a live `Rayon`.
    let this = unsafe { &*this.cast::<Rayon>() };
    let seats = this.raw.workers.min(tasks);
    if seats < 2 {
        // SAFETY: the caller vouches for the task.
        return (0..tasks).for_each(|index| unsafe { task(closure, index, 0) });
    }
    let next = 0.into();
    let done = 0.into();
    let caller = thread::current();
    let mode = FloatMode::current();
    let call = Arc::new(Call { task, closure: closure.into(), mode, tasks, seats, next, done, caller });
    this.post(&call);
    call.work(0);
    lock(&this.board).calls.retain(|(other, _)| !Arc::ptr_eq(other, &call));
    for waits in (0..).take_while(|_| call.done.load(Acquire) < tasks) {
        if waits < YIELDS { thread::yield_now() } else { thread::park() }
    }
}

/// Takes free seats for as long as any call has tasks left.
fn help(board: &Mutex<Board>) {
    let mut held = lock(board);
    held.queued -= 1;
    while let Some((call, taken)) = held
        .calls
        .iter_mut()
        .find(|(call, taken)| *taken < call.seats && call.next.load(Relaxed) < call.tasks)
    {
        let call = call.clone();
        let seat = *taken;
        *taken += 1;
        drop(held);
        if call.work(seat) {
            call.caller.unpark();
        }
        held = lock(board);
    }
}

impl Call {
    /// Runs tasks until none is unclaimed, and returns whether it finished the last.
    fn work(&self, seat: usize) -> bool {
        let mut done = 0;
        while let Ok(index) = self.next.try_update(Relaxed, Relaxed, |n| (n < self.tasks).then(|| n + 1)) {
            // SAFETY: `run` does not return until each claimed task is counted as done, so its caller
            // still vouches for the task. A seat is given out once.
            unsafe { self.mode.run(self.task, self.closure.load(Relaxed), index, seat) };
            done += 1;
        }
        done > 0 && self.done.fetch_add(done, Release) + done == self.tasks
    }
}
