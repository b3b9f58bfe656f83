//! The executor's contract, under rayon's work stealing.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Barrier, Mutex, mpsc};

use olc_runtime::{Executor, Rayon};
use rayon_core::{ThreadPool, ThreadPoolBuilder};

fn pool(threads: usize) -> Arc<ThreadPool> {
    Arc::new(ThreadPoolBuilder::new().num_threads(threads).build().unwrap())
}

/// Checks that each task runs once, and that no worker is in two at a time. Each task calls `inside`.
fn check_call(executor: Executor, tasks: usize, inside: impl Fn() + Sync) {
    let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    let active: Vec<_> = (0..executor.workers()).map(|_| AtomicBool::new(false)).collect();
    executor.for_each(tasks, |index, worker| {
        assert!(!active[worker].swap(true, Relaxed));
        inside();
        runs[index].fetch_add(1, Relaxed);
        active[worker].store(false, Relaxed);
    });
    assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
}

#[test]
fn each_task_runs_once() {
    for rayon in [Rayon::current(), Rayon::new(pool(1)), Rayon::new(pool(5))] {
        (0..1000).for_each(|call| check_call(rayon.executor(), call * 7 % 101, || ()));
    }
}

#[test]
fn every_worker_takes_part() {
    let pool = pool(4);
    let all = Barrier::new(4);
    let calls = |rayon: Rayon| (0..50).for_each(|_| check_call(rayon.executor(), 4, || _ = all.wait()));
    calls(Rayon::new(pool.clone()));
    pool.install(|| calls(Rayon::current()));
}

#[test]
fn a_task_that_steals_or_nests_shares_no_worker() {
    let pool = pool(3);
    let rayon = Rayon::new(pool.clone());
    let inside = || {
        rayon_core::yield_now();
        rayon_core::join(|| check_call(rayon.executor(), 5, || ()), std::thread::yield_now);
    };
    pool.scope(|scope| (0..40).for_each(|_| scope.spawn(|_| check_call(rayon.executor(), 9, inside))));
}

#[test]
fn jobs_may_hold_a_lock_around_a_call() {
    let pool = pool(3);
    let rayon = Rayon::new(pool.clone());
    let calls = Mutex::new(0);
    let job = || {
        let mut calls = calls.lock().unwrap();
        check_call(rayon.executor(), 20, std::thread::yield_now);
        *calls += 1;
    };
    pool.scope(|scope| (0..100).for_each(|_| scope.spawn(|_| job())));
    assert_eq!(calls.into_inner().unwrap(), 100);
}

#[test]
fn a_busy_pool_delays_nothing() {
    let pool = pool(2);
    let gate = Arc::new(Barrier::new(3));
    let (report, started) = mpsc::channel();
    let held = gate.clone();
    pool.spawn_broadcast(move |_| _ = (report.send(()), held.wait()));
    assert_eq!(started.iter().take(2).count(), 2);
    check_call(Rayon::new(pool).executor(), 50, || ());
    gate.wait();
}
