//! The promises of the thread pool.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Duration;

use olc_runtime::{Executor, Pool, PoolOptions};

fn pool(workers: usize, spin: Duration, pin: bool) -> Pool {
    let mut options = PoolOptions::default();
    options.workers = workers;
    options.spin = spin;
    options.pin = pin;
    Pool::with(options)
}

/// Checks that each task runs once, and that no worker runs two at a time.
fn check_call(executor: Executor, tasks: usize) {
    let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    let active: Vec<_> = (0..executor.workers()).map(|_| AtomicBool::new(false)).collect();
    executor.for_each(tasks, |index, worker| {
        assert!(!active[worker].swap(true, Relaxed));
        runs[index].fetch_add(1, Relaxed);
        active[worker].store(false, Relaxed);
    });
    assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
}

#[test]
fn each_task_runs_once() {
    for (workers, microseconds, pin) in [(1, 0, false), (2, 2000, true), (3, 0, false), (12, 20, false)] {
        let pool = pool(workers, Duration::from_micros(microseconds), pin);
        assert_eq!(pool.executor().workers(), workers);
        (0..2000).for_each(|call| check_call(pool.executor(), call * 7 % 101));
    }
}

#[test]
fn round_numbers_wrap() {
    let pool = Pool::new(3);
    (0..70_000).for_each(|_| check_call(pool.executor(), 2));
    check_call(pool.executor(), 100);
}

#[test]
fn workers_wake_and_start_on_their_own_shares() {
    let pool = pool(4, Duration::ZERO, false);
    for _ in 0..50 {
        let all_started = Barrier::new(4);
        let taken = [(); 4].map(|()| Mutex::new(Vec::new()));
        pool.executor().for_each(40, |index, worker| {
            let mut taken = taken[worker].lock().unwrap();
            if taken.is_empty() {
                all_started.wait();
            }
            taken.push(index);
        });
        for (worker, taken) in taken.into_iter().enumerate() {
            let taken = taken.into_inner().unwrap();
            let own = taken.iter().filter(|&index| index / 10 == worker).count();
            assert!(own > 0 && taken[..own].iter().copied().eq(10 * worker..10 * worker + own), "{taken:?}");
        }
    }
}

#[test]
fn a_held_up_share_is_stolen_from_its_far_end() {
    let pool = Pool::new(2);
    let stolen = Mutex::new(Vec::new());
    pool.executor().for_each(8, |index, worker| match worker {
        0 => (0..).take_while(|_| stolen.lock().unwrap().len() < 7).for_each(|_: u64| thread::yield_now()),
        _ => {
            stolen.lock().unwrap().push(index);
        }
    });
    assert_eq!(stolen.into_inner().unwrap()[..7], [4, 5, 6, 7, 3, 2, 1]);
}

#[test]
fn nested_and_concurrent_calls_finish() {
    let pool = Pool::new(3);
    let nest = || (0..200).for_each(|_| pool.executor().for_each(5, |_, _| check_call(pool.executor(), 9)));
    thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(nest))));
}

#[test]
fn the_default_size_is_what_the_process_may_use() {
    assert_eq!(Pool::new(0).executor().workers(), thread::available_parallelism().unwrap().get());
}
