//! What the C libraries of Linux and macOS have in common.

use core::ffi::{c_int, c_long, c_void};
use core::ptr::{self, NonNull};
use core::time::Duration;

use super::{CLOCK, ThreadMain};

/// `pthread_t`.
pub type Thread = usize;

unsafe extern "C" {
    safe fn getpid() -> c_int;
    safe fn sched_yield() -> c_int;
    #[link_name = "free"]
    fn c_free(memory: *mut c_void);
    fn pthread_join(thread: Thread, result: *mut *mut c_void) -> c_int;
    fn pthread_create(
        thread: *mut Thread,
        attributes: *const c_void,
        main: ThreadMain,
        argument: *mut c_void,
    ) -> c_int;
    fn posix_memalign(memory: *mut *mut c_void, alignment: usize, bytes: usize) -> c_int;
    fn clock_gettime(clock: c_int, time: *mut [c_long; 2]) -> c_int;
}

pub fn process() -> u32 {
    getpid() as u32
}

pub fn yield_now() {
    sched_yield();
}

/// Starts a thread, and writes it to `thread`, unless the system refuses.
///
/// # Safety
///
/// `thread` must be writable, and `main` sound to run on `argument` on another thread.
pub unsafe fn spawn(thread: *mut Thread, main: ThreadMain, argument: *mut c_void) -> bool {
    // SAFETY: as the caller promises.
    unsafe { pthread_create(thread, ptr::null(), main, argument) == 0 }
}

/// # Safety
///
/// `thread` must be from [`spawn`], and not yet joined.
pub unsafe fn join(thread: &Thread) {
    // SAFETY: as the caller promises.
    unsafe { pthread_join(*thread, ptr::null_mut()) };
}

/// Uninitialised memory for `count` values, to be given to [`free`].
pub fn allocate<T>(count: usize) -> Option<NonNull<T>> {
    const { assert!(align_of::<T>() >= size_of::<usize>()) };
    let mut memory = ptr::null_mut();
    // SAFETY: the alignment is a power of two, and no less than a pointer's size.
    let error = unsafe { posix_memalign(&mut memory, align_of::<T>(), count.checked_mul(size_of::<T>())?) };
    NonNull::new(memory.cast()).filter(|_| error == 0)
}

/// # Safety
///
/// `memory` must be from [`allocate`], and not be used again.
pub unsafe fn free<T>(memory: NonNull<T>, _count: usize) {
    // SAFETY: as the caller promises.
    unsafe { c_free(memory.as_ptr().cast()) }
}

pub fn now() -> Duration {
    let mut time = [0; 2];
    // SAFETY: a `timespec` is two longs.
    unsafe { clock_gettime(CLOCK, &mut time) };
    Duration::from_nanos(time[0] as u64 * 1_000_000_000 + time[1] as u64)
}
