//! What a task finds on another thread: the caller's floating-point mode, and no signals.

use std::arch::asm;
use std::hint::black_box;
use std::sync::{Barrier, Mutex};

use olc_runtime::{Executor, Pool};

const WORKERS: usize = 3;

/// Turns on or off both rounding towards zero and the flushing of subnormals.
fn toggle_mode() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the bits are those of the two settings, and the test's arithmetic is opaque to the compiler.
    unsafe {
        asm!("stmxcsr [{0}]", "xor dword ptr [{0}], 0xe000", "ldmxcsr [{0}]", in(reg) &mut 0_u32);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        asm!("mrs {0}, fpcr", "eor {0}, {0}, 0x1c00000", "msr fpcr, {0}", out(reg) _);
    }
}

/// The bits of a quotient that is rounded, and of one that is subnormal.
fn quotients() -> [u32; 2] {
    [1.0, f32::MIN_POSITIVE].map(|dividend| black_box(black_box(dividend) / black_box(3.0)).to_bits())
}

/// What `probe` gives on each worker.
fn on_each_worker<T: Send>(executor: Executor, probe: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let all = Barrier::new(WORKERS);
    let found = Mutex::new(Vec::new());
    executor.for_each(WORKERS, |_, worker| {
        all.wait();
        found.lock().unwrap().push(probe(worker));
    });
    found.into_inner().unwrap()
}

fn check_follows_the_caller(executor: Executor) {
    for _ in 0..4 {
        let before = quotients();
        toggle_mode();
        assert!(quotients().iter().zip(before).all(|(&now, before)| now != before));
        assert_eq!(on_each_worker(executor, |_| quotients()), [quotients(); WORKERS]);
    }
}

#[test]
fn the_pool_takes_the_mode_of_each_call() {
    check_follows_the_caller(Pool::new(WORKERS).executor());
    toggle_mode();
    check_follows_the_caller(Pool::new(WORKERS).executor());
    toggle_mode();
}

#[cfg(feature = "rayon")]
#[test]
fn rayon_takes_the_mode_of_each_call_and_gets_its_own_back() {
    let pool =
        std::sync::Arc::new(rayon_core::ThreadPoolBuilder::new().num_threads(WORKERS).build().unwrap());
    let rayon = olc_runtime::Rayon::new(pool.clone());
    toggle_mode();
    check_follows_the_caller(rayon.executor());
    toggle_mode();
    assert_eq!(pool.broadcast(|_| quotients()), [quotients(); WORKERS]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_pool_blocks_signals_but_not_faults() {
    const SIGINT: u32 = 2;
    const SIGSEGV: u32 = 11;
    const SIGTERM: u32 = 15;
    let blocked = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:")).unwrap();
        let mask = u64::from_str_radix(mask.trim(), 16).unwrap();
        [SIGINT, SIGTERM, SIGSEGV].map(|signal| mask >> (signal - 1) & 1 != 0)
    };
    let callers = blocked();
    for (worker, found) in on_each_worker(Pool::new(WORKERS).executor(), |worker| (worker, blocked())) {
        assert_eq!(found, if worker == 0 { callers } else { [true, true, false] });
    }
}
