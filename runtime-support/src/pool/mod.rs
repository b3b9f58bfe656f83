//! The thread pool. Where olc runs it needs no `std`, because it is also built as a small object for C programs.
//!
//! A call cuts its indices into one contiguous share for each worker, and the caller is worker 0.
//! A worker takes its own share in increasing order, then steals from the far end of others. The
//! caller waits for tasks, never for workers, so one that is asleep or descheduled delays nothing.

mod float_mode;
mod os;
mod share;

use core::ffi::c_void;
use core::ops::Range;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, fence};
use core::time::Duration;
use core::{hint, slice};

pub(crate) use self::float_mode::FloatMode;
use self::share::{Job, Round, Share};
use crate::abi::{Executor, TaskFn};

const MAX_WORKERS: usize = 1024;
/// A worker stops stealing after this many empty shares in a row, so that a large pool's workers do
/// not all read each other's cache lines. The caller visits every share.
const EMPTY_SHARES: usize = 8;
const POLLS_PER_CLOCK_READING: usize = 128;
/// After this long, a polling thread offers its CPU, which the awaited thread may need.
const YIELD_AFTER: Duration = Duration::from_micros(50);

/// How to make a pool. Start from [`PoolOptions::default`], since fields may be added.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PoolOptions {
    /// How many threads run tasks, counting the caller, up to 1024. The default, 0, means as many
    /// as the process's CPU affinity and control groups allow.
    pub workers: usize,
    /// How long an idle thread polls for work before it sleeps. The default is 2 ms.
    pub spin: Duration,
    /// Binds worker `w` to the `w`-th CPU that is allowed. The caller, worker 0, is never bound.
    /// It has an effect only on Linux and Windows.
    pub pin: bool,
}

impl Default for PoolOptions {
    fn default() -> Self {
        Self { workers: 0, spin: Duration::from_millis(2), pin: false }
    }
}

/// Written by every call, so it lies apart from what workers read.
#[derive(Default)]
#[repr(align(128))]
struct CallerState {
    busy: AtomicBool,
    rounds: AtomicU16,
}

struct State {
    spin: Duration,
    /// Odd while a worker may be asleep on it.
    bell: AtomicU32,
    sleepers: os::Sleepers,
    stopping: AtomicBool,
    caller: CallerState,
}

#[repr(C)]
struct Pool {
    executor: Executor,
    /// As many as were `wanted`, of which the first `executor.workers` have a thread.
    workers: NonNull<Worker>,
    wanted: usize,
    /// The process that has the threads, which a forked child does not.
    process: u32,
    state: State,
}

struct Worker {
    share: Share,
    seat: Seat,
    thread: os::Thread,
}

/// What a thread is told when it starts.
#[derive(Clone, Copy)]
struct Seat {
    pool: NonNull<Pool>,
    number: usize,
    cpu: Option<usize>,
}

/// Starts a pool, with fewer workers if the system refuses threads. Fails only for lack of memory.
pub(crate) fn create(options: &PoolOptions) -> Option<NonNull<Executor>> {
    let allowed = os::CpuSet::allowed();
    let wanted = match options.workers {
        0 => allowed.usable(),
        workers => workers,
    };
    let wanted = wanted.clamp(1, MAX_WORKERS);
    let pool = os::allocate::<Pool>(1)?;
    let Some(workers) = os::allocate::<Worker>(wanted) else {
        // SAFETY: the memory was just allocated.
        unsafe { os::free(pool, 1) };
        return None;
    };
    let state = State {
        spin: options.spin,
        bell: AtomicU32::new(0),
        sleepers: os::Sleepers::default(),
        stopping: AtomicBool::new(false),
        caller: CallerState::default(),
    };
    let mut cpus = allowed.iter().cycle();
    // SAFETY: each write is within its allocation. Until work is published, a thread refers only to
    // `Pool::workers`, `Pool::state` and its own seat and share, none of which is written after it starts.
    unsafe {
        let executor = Executor { workers: 0, run };
        pool.write(Pool { executor, workers, wanted, process: os::process(), state });
        for number in 0..wanted {
            let seat = Seat { pool, number, cpu: cpus.next().filter(|_| options.pin) };
            let worker = workers.add(number).as_ptr();
            worker.write(Worker { share: Share::default(), seat, thread: Default::default() });
            let spawn = || os::spawn(&raw mut (*worker).thread, work, worker.cast());
            if number > 0 && !os::with_signals_blocked(spawn) {
                break;
            }
            (*pool.as_ptr()).executor.workers += 1;
        }
    }
    Some(pool.cast())
}

/// # Safety
///
/// `executor` must come from [`create`], and be neither in use nor used again.
pub(crate) unsafe fn destroy(executor: NonNull<Executor>) {
    // SAFETY: the executor is the first field of a pool, and the threads end before it is freed.
    unsafe {
        let pool = executor.cast::<Pool>();
        let &Pool { executor: Executor { workers: started, .. }, workers, wanted, .. } = pool.as_ref();
        if pool.as_ref().process == os::process() {
            let state = &pool.as_ref().state;
            state.stopping.store(true, Relaxed);
            state.wake_sleepers();
            for worker in pool.as_ref().workers(started).iter().skip(1) {
                os::join(&worker.thread);
            }
            NonNull::slice_from_raw_parts(workers, started).drop_in_place();
            pool.drop_in_place();
        }
        os::free(workers, wanted);
        os::free(pool, 1);
    }
}

/// [`Executor::run`].
unsafe extern "C" fn run(executor: *const Executor, tasks: usize, task: TaskFn, closure: *mut c_void) {
    // SAFETY: the executor is the first field of a live pool.
    let pool = unsafe { &*executor.cast::<Pool>() };
    let busy = &pool.state.caller.busy;
    if tasks < 2 || pool.executor.workers < 2 || busy.swap(true, Acquire) {
        // SAFETY: the caller vouches for the task.
        return (0..tasks).for_each(|index| unsafe { task(closure, index, 0) });
    }
    let job = Job { task, closure, mode: FloatMode::current() };
    let mut rest = 0..tasks;
    while !rest.is_empty() {
        let end = rest.start + rest.len().min(share::CAPACITY);
        // SAFETY: this thread set `busy`, and the caller vouches for the task.
        unsafe { pool.run_round(job, rest.start..end) };
        rest.start = end;
    }
    busy.store(false, Release);
}

/// The life of a worker's thread.
unsafe extern "C" fn work(worker: *mut c_void) -> *mut c_void {
    let worker = worker.cast::<Worker>();
    // SAFETY: `create` passes a worker of a pool, and both outlive the thread.
    let Seat { pool, number, cpu } = unsafe { (*worker).seat };
    // SAFETY: as above.
    let share = unsafe { &(*worker).share };
    // SAFETY: as above.
    let state = unsafe { &(*pool.as_ptr()).state };
    os::settle(cpu);
    let mut round = Round::default();
    loop {
        state.idle_until(|| share.round() != round || state.stopping.load(Relaxed));
        if state.stopping.load(Relaxed) {
            return ptr::null_mut();
        }
        round = share.round();
        // SAFETY: work was published, so `create` has returned, and has set up that many workers.
        let workers = unsafe { pool.as_ref().workers(share.shares()) };
        share.drain(round, number, true);
        let mut empty = 0;
        for victim in workers.iter().skip(number + 1).chain(workers.iter().take(number)) {
            empty = if victim.share.drain(round, number, false) { 0 } else { empty + 1 };
            if empty == EMPTY_SHARES {
                break;
            }
        }
    }
}

impl Pool {
    /// # Safety
    ///
    /// `count` must not exceed `executor.workers`.
    unsafe fn workers(&self, count: usize) -> &[Worker] {
        // SAFETY: `create` initialised that many.
        unsafe { slice::from_raw_parts(self.workers.as_ptr(), count) }
    }

    /// # Safety
    ///
    /// This thread must hold `busy`, and `job` must be sound to run on `indices` in parallel.
    unsafe fn run_round(&self, job: Job, indices: Range<usize>) {
        let rounds = &self.state.caller.rounds;
        let round = Round { number: rounds.load(Relaxed).wrapping_add(1) };
        rounds.store(round.number, Relaxed);
        let shares = self.executor.workers.min(indices.len());
        // SAFETY: there are no more shares than workers.
        let workers = unsafe { self.workers(shares) };
        let boundary = |number: usize| indices.start + number * indices.len() / shares;
        for (number, worker) in workers.iter().enumerate() {
            // SAFETY: every earlier round is done, and this one is before the function returns.
            unsafe { worker.share.publish(round, shares, job, boundary(number)..boundary(number + 1)) };
        }
        self.state.wake_sleepers();
        for (number, worker) in workers.iter().enumerate() {
            worker.share.drain(round, 0, number == 0);
        }
        for Worker { share, .. } in workers {
            if !self.state.poll(|| share.is_done()) {
                share.sleep_until_done();
            }
        }
    }
}

impl State {
    /// Returns whether `ready` came to hold within the time allowed for spinning.
    fn poll(&self, ready: impl Fn() -> bool) -> bool {
        let mut start = None;
        loop {
            for _ in 0..POLLS_PER_CLOCK_READING {
                if ready() {
                    return true;
                }
                hint::spin_loop();
            }
            let now = os::now();
            let waited = now.saturating_sub(*start.get_or_insert(now));
            if waited >= self.spin {
                return false;
            }
            if waited >= YIELD_AFTER {
                os::yield_now();
            }
        }
    }

    /// The fences here and in [`Self::wake_sleepers`] ensure that either the worker sees the news or
    /// the waker sees the odd bell.
    fn idle_until(&self, ready: impl Fn() -> bool) {
        while !self.poll(&ready) {
            let bell = self.bell.fetch_or(1, Relaxed) | 1;
            fence(SeqCst);
            if !ready() {
                self.sleepers.sleep(&self.bell, bell);
            }
        }
    }

    fn wake_sleepers(&self) {
        fence(SeqCst);
        if self.bell.load(Relaxed) & 1 != 0 {
            self.bell.fetch_add(1, SeqCst);
            self.sleepers.wake_all(&self.bell);
        }
    }
}
