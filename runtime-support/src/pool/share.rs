//! One worker's share of a parallel call. Handing it out, claiming from it and reporting it done all
//! use one cache line.

use core::ffi::c_void;
use core::mem;
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use super::{FloatMode, os};
use crate::abi::TaskFn;

/// The most tasks that a share can hold.
pub(super) const CAPACITY: usize = (1 << 24) - 1;

/// Set in [`Share::pending`] while the caller sleeps on it.
const AWAITED: u32 = 1 << 31;

/// What a parallel call runs.
#[derive(Clone, Copy)]
pub(super) struct Job {
    pub(super) task: TaskFn,
    pub(super) closure: *mut c_void,
    /// The caller's, so that no result depends on the thread that works it out.
    pub(super) mode: FloatMode,
}

/// One call's use of the pool.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Round {
    /// Tells the round from recent ones, so that a late worker starts on its own share. Wrapping
    /// round can cost a worker its turn, but a claim is valid whatever round it is made in.
    pub(super) number: u16,
}

/// The unclaimed tasks `front..back` of a share, counted from its first.
#[derive(Clone, Copy)]
struct Unclaimed {
    round: Round,
    front: usize,
    back: usize,
}

impl Unclaimed {
    fn pack(self) -> u64 {
        u64::from(self.round.number) << 48 | (self.front as u64) << 24 | self.back as u64
    }

    fn unpack(word: u64) -> Self {
        let round = Round { number: (word >> 48) as u16 };
        Self { round, front: (word >> 24) as usize & CAPACITY, back: word as usize & CAPACITY }
    }
}

/// Processors fetch cache lines in pairs, so a share has a pair to itself.
#[derive(Default)]
#[repr(C, align(128))]
pub(super) struct Share {
    unclaimed: AtomicU64,
    /// Tasks that are not yet reported done. While there are any, the fields below do not change.
    pending: AtomicU32,
    mode: AtomicU32,
    task: AtomicPtr<()>,
    closure: AtomicPtr<c_void>,
    first: AtomicUsize,
    /// How many shares the round has.
    shares: AtomicUsize,
    /// Those of `pending`.
    sleepers: os::Sleepers,
}

impl Share {
    /// Offers `indices` to the workers.
    ///
    /// # Safety
    ///
    /// The share must be done and have no other publisher, and `job` must be sound to run on these
    /// indices, on any thread, until it is done again.
    pub(super) unsafe fn publish(&self, round: Round, shares: usize, job: Job, indices: Range<usize>) {
        self.mode.store(job.mode.0, Relaxed);
        self.task.store(job.task as *mut (), Relaxed);
        self.closure.store(job.closure, Relaxed);
        self.first.store(indices.start, Relaxed);
        self.shares.store(shares, Relaxed);
        self.pending.store(indices.len() as u32, Relaxed);
        self.unclaimed.store(Unclaimed { round, front: 0, back: indices.len() }.pack(), Release);
    }

    pub(super) fn round(&self) -> Round {
        Unclaimed::unpack(self.unclaimed.load(Acquire)).round
    }

    pub(super) fn shares(&self) -> usize {
        self.shares.load(Relaxed)
    }

    /// Claims the first task that is left for the owner, or the last for a thief.
    fn claim(&self, round: Round, is_owner: bool) -> Option<usize> {
        let mut claimed = 0;
        let take = |word| {
            let mut left = Unclaimed::unpack(word);
            if left.round != round || left.front == left.back {
                return None;
            }
            if is_owner {
                claimed = left.front;
                left.front += 1;
            } else {
                left.back -= 1;
                claimed = left.back;
            }
            Some(left.pack())
        };
        self.unclaimed.try_update(Acquire, Relaxed, take).ok().map(|_| claimed)
    }

    /// Runs tasks of `round` as `worker` until none is unclaimed, and returns whether there were any.
    pub(super) fn drain(&self, round: Round, worker: usize, is_owner: bool) -> bool {
        let mut done = 0;
        while let Some(position) = self.claim(round, is_owner) {
            // SAFETY: the claim acquired what `publish` stored, and keeps the share pending, so the
            // job is still the one that its publisher vouched for.
            unsafe {
                let task = mem::transmute::<*mut (), TaskFn>(self.task.load(Relaxed));
                let index = self.first.load(Relaxed) + position;
                FloatMode(self.mode.load(Relaxed)).run(task, self.closure.load(Relaxed), index, worker);
            }
            done += 1;
        }
        if done > 0 && self.pending.fetch_sub(done, AcqRel) == AWAITED | done {
            self.sleepers.wake_all(&self.pending);
        }
        done > 0
    }

    pub(super) fn is_done(&self) -> bool {
        self.pending.load(Acquire) & !AWAITED == 0
    }

    pub(super) fn sleep_until_done(&self) {
        while let pending @ 1.. = self.pending.fetch_or(AWAITED, Acquire) & !AWAITED {
            self.sleepers.sleep(&self.pending, pending | AWAITED);
        }
    }
}
