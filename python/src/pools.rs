//! The threads that all the sessions of a process share.
//!
//! Only a thread that holds the GIL takes a lock here, so none is held across a fork.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use olc_runtime::{Pool, PoolOptions};
use pyo3::prelude::*;

/// How many forks lie between the first process and this one. A pool has threads only in the one that made it.
static GENERATION: AtomicUsize = AtomicUsize::new(0);
static POOLS: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

pub fn generation() -> usize {
    GENERATION.load(Ordering::Relaxed)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Wish {
    /// 0 is all that the process may use.
    pub threads: usize,
    pub spin: bool,
}

pub struct Shared {
    pub pool: Pool,
    wish: Wish,
    generation: usize,
}

impl Shared {
    fn is_current(&self) -> bool {
        self.generation == generation()
    }

    fn grants(&self, wish: Wish) -> bool {
        let actual = Wish { threads: self.pool.executor().workers(), ..self.wish };
        self.is_current() && (wish == self.wish || wish == actual)
    }

    fn find_or_start(_py: Python, wish: Wish) -> Arc<Self> {
        let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
        pools.retain(|pool| pool.strong_count() > 0);
        pools.iter().filter_map(Weak::upgrade).find(|pool| pool.grants(wish)).unwrap_or_else(|| {
            let mut options = PoolOptions::default();
            options.workers = wish.threads;
            if !wish.spin {
                options.spin = Duration::ZERO;
            }
            let generation = generation();
            let started = Arc::new(Self { pool: Pool::with(options), wish, generation });
            pools.push(Arc::downgrade(&started));
            started
        })
    }
}

/// A session's share in a pool, whose threads end with its last share.
pub struct Threads {
    pub wish: Wish,
    pool: Mutex<Arc<Shared>>,
}

impl Threads {
    pub fn new(py: Python, wish: Wish) -> Self {
        Self { wish, pool: Mutex::new(Shared::find_or_start(py, wish)) }
    }

    /// The pool to run on now, which after a fork is a new one.
    pub fn current(&self, py: Python) -> Arc<Shared> {
        let mut pool = self.pool.lock().unwrap_or_else(PoisonError::into_inner);
        if !pool.is_current() {
            *pool = Shared::find_or_start(py, self.wish);
        }
        pool.clone()
    }
}

/// Called in the child of a fork, which has none of the pools' threads.
#[pyfunction]
pub fn forget_threads() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}
