//! Keeps the process's signals away from the pool's threads, so that they reach those that expect them.

use core::ffi::c_int;
use core::ptr;

const IS_LINUX: bool = cfg!(any(target_os = "linux", target_os = "android"));
const SIG_SETMASK: c_int = if IS_LINUX { 2 } else { 3 };

const SIGILL: c_int = 4;
const SIGTRAP: c_int = 5;
const SIGBUS: c_int = if IS_LINUX { 7 } else { 10 };
const SIGFPE: c_int = 8;
const SIGSEGV: c_int = 11;
const SIGSYS: c_int = if IS_LINUX { 31 } else { 12 };

/// What a thread's own instructions raise. Blocking one would end the process without its crash handler.
const FAULTS: [c_int; 6] = [SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGSYS];

/// Room for any system's `sigset_t`.
#[derive(Default)]
#[repr(C)]
struct SignalSet([u64; 16]);

unsafe extern "C" {
    fn pthread_sigmask(how: c_int, set: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn sigdelset(set: *mut SignalSet, signal: c_int) -> c_int;
    fn sigfillset(set: *mut SignalSet) -> c_int;
}

/// Runs `start` with signals blocked. A thread that it starts inherits that before its first instruction.
pub fn with_signals_blocked<T>(start: impl FnOnce() -> T) -> T {
    let mut blocked = SignalSet::default();
    let mut before = SignalSet::default();
    // SAFETY: both sets are large enough.
    unsafe {
        sigfillset(&mut blocked);
        FAULTS.into_iter().for_each(|fault| _ = sigdelset(&mut blocked, fault));
        pthread_sigmask(SIG_SETMASK, &blocked, &mut before);
    }
    let started = start();
    // SAFETY: the set was filled in above.
    unsafe { pthread_sigmask(SIG_SETMASK, &before, ptr::null_mut()) };
    started
}
