//! What is particular to macOS. It binds no thread to a CPU.

use core::cell::UnsafeCell;
use core::ffi::{c_char, c_int, c_long};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

/// `CLOCK_UPTIME_RAW`. `CLOCK_MONOTONIC` counts only microseconds here.
pub const CLOCK: c_int = 8;
const SC_NPROCESSORS_ONLN: c_int = 58;
const MUTEX_SIGNATURE: c_long = 0x32aa_aba7;
const CONDITION_SIGNATURE: c_long = 0x3cb0_b1bb;

/// `pthread_mutex_t`.
#[repr(C)]
struct Mutex {
    signature: c_long,
    opaque: [u8; 56],
}

/// `pthread_cond_t`.
#[repr(C)]
struct Condition {
    signature: c_long,
    opaque: [u8; 40],
}

unsafe extern "C" {
    safe fn sysconf(name: c_int) -> c_long;
    fn pthread_cond_broadcast(condition: *mut Condition) -> c_int;
    fn pthread_cond_wait(condition: *mut Condition, mutex: *mut Mutex) -> c_int;
    fn pthread_mutex_lock(mutex: *mut Mutex) -> c_int;
    fn pthread_mutex_unlock(mutex: *mut Mutex) -> c_int;
    fn pthread_setname_np(name: *const c_char) -> c_int;
}

/// Names a thread that has just started.
pub fn settle(_cpu: Option<usize>) {
    // SAFETY: the name ends in NUL.
    unsafe { pthread_setname_np(c"olc-worker".as_ptr()) };
}

/// The threads that sleep on one word. It must not move once it has been used, and owns nothing to free.
///
/// The system's own way to sleep on a word is private before macOS 14.4, and the App Store refuses it.
pub struct Sleepers {
    mutex: UnsafeCell<Mutex>,
    condition: UnsafeCell<Condition>,
}

impl Default for Sleepers {
    /// `PTHREAD_MUTEX_INITIALIZER` and `PTHREAD_COND_INITIALIZER`.
    fn default() -> Self {
        Self {
            mutex: UnsafeCell::new(Mutex { signature: MUTEX_SIGNATURE, opaque: [0; _] }),
            condition: UnsafeCell::new(Condition { signature: CONDITION_SIGNATURE, opaque: [0; _] }),
        }
    }
}

impl Sleepers {
    /// Sleeps if `word` still holds `expected`. It may wake for no reason.
    pub fn sleep(&self, word: &AtomicU32, expected: u32) {
        // SAFETY: both objects are initialised, and this thread holds the mutex when it waits and unlocks.
        unsafe {
            pthread_mutex_lock(self.mutex.get());
            if word.load(Relaxed) == expected {
                pthread_cond_wait(self.condition.get(), self.mutex.get());
            }
            pthread_mutex_unlock(self.mutex.get());
        }
    }

    pub fn wake_all(&self, _word: &AtomicU32) {
        // SAFETY: both objects are initialised. A sleeper that read the old value holds the mutex until it waits.
        unsafe {
            pthread_mutex_lock(self.mutex.get());
            pthread_mutex_unlock(self.mutex.get());
            pthread_cond_broadcast(self.condition.get());
        }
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
        sysconf(SC_NPROCESSORS_ONLN).max(1) as usize
    }

    /// Those that a thread can be bound to.
    pub fn iter(&self) -> impl Iterator<Item = usize> + Clone {
        0..0
    }
}
