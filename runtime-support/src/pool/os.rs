//! What the pool needs of Linux and its C library.

use core::ffi::{CStr, c_char, c_int, c_long, c_ulong, c_void};
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicU32;
use core::time::Duration;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("olc's thread pool needs Linux on x86-64 or AArch64");

const SYS_FUTEX: c_long = if cfg!(target_arch = "x86_64") { 202 } else { 98 };
const FUTEX_WAIT_PRIVATE: c_int = 128;
const FUTEX_WAKE_PRIVATE: c_int = 129;
const CLOCK_MONOTONIC: c_int = 1;
const O_RDONLY_CLOEXEC: c_int = 0o2_000_000;
const PR_SET_NAME: c_int = 15;

pub(super) type Thread = c_ulong;
pub(super) type ThreadMain = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

unsafe extern "C" {
    pub(super) safe fn getpid() -> c_int;
    pub(super) safe fn sched_yield() -> c_int;
    pub(super) fn free(memory: *mut c_void);
    pub(super) fn pthread_join(thread: Thread, result: *mut *mut c_void) -> c_int;
    pub(super) fn pthread_create(
        thread: *mut Thread,
        attributes: *const c_void,
        main: ThreadMain,
        argument: *mut c_void,
    ) -> c_int;
    fn aligned_alloc(alignment: usize, bytes: usize) -> *mut c_void;
    fn clock_gettime(clock: c_int, time: *mut [c_long; 2]) -> c_int;
    fn close(file: c_int) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
    fn read(file: c_int, buffer: *mut c_void, bytes: usize) -> isize;
    fn sched_getaffinity(thread: c_int, bytes: usize, set: *mut CpuSet) -> c_int;
    fn sched_setaffinity(thread: c_int, bytes: usize, set: *const CpuSet) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
}

/// Uninitialised memory for `count` values, to be given to [`free`].
pub(super) fn allocate<T>(count: usize) -> Option<NonNull<T>> {
    // SAFETY: the size is a multiple of the alignment, which is a power of two.
    NonNull::new(unsafe { aligned_alloc(align_of::<T>(), count.checked_mul(size_of::<T>())?) }.cast())
}

pub(super) fn now() -> Duration {
    let mut time = [0; 2];
    // SAFETY: a `timespec` is two longs.
    unsafe { clock_gettime(CLOCK_MONOTONIC, &mut time) };
    Duration::from_nanos(time[0] as u64 * 1_000_000_000 + time[1] as u64)
}

/// Sleeps if `word` still holds `expected`. It may wake for no reason.
pub(super) fn sleep(word: &AtomicU32, expected: u32) {
    // SAFETY: the word is valid, and a null timeout means none.
    unsafe { syscall(SYS_FUTEX, word.as_ptr(), FUTEX_WAIT_PRIVATE, expected, ptr::null::<c_void>()) };
}

pub(super) fn wake_all(word: &AtomicU32) {
    // SAFETY: the word is valid.
    unsafe { syscall(SYS_FUTEX, word.as_ptr(), FUTEX_WAKE_PRIVATE, c_int::MAX) };
}

pub(super) fn name_this_thread(name: &CStr) {
    // SAFETY: the name ends in NUL.
    unsafe { prctl(PR_SET_NAME, name.as_ptr()) };
}

/// As much of a file as fits in `buffer`.
pub(super) fn read_file<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    // SAFETY: the path ends in NUL.
    let file = unsafe { open(path.as_ptr(), O_RDONLY_CLOEXEC) };
    if file < 0 {
        return None;
    }
    let mut filled = 0;
    while let Some(rest) = buffer.get_mut(filled..) {
        // SAFETY: the file is open, and `rest` is writable.
        let count @ 1.. = (unsafe { read(file, rest.as_mut_ptr().cast(), rest.len()) }) else { break };
        filled += count as usize;
    }
    // SAFETY: nothing else has the descriptor.
    unsafe { close(file) };
    buffer.get(..filled)
}

/// One bit for each CPU that Linux can be built to support.
#[repr(C)]
pub(super) struct CpuSet([u64; 128]);

impl CpuSet {
    /// The CPUs that this thread may run on. It is empty if the system does not tell.
    pub(super) fn allowed() -> Self {
        let mut set = Self([0; _]);
        // SAFETY: the size is that of the set.
        unsafe { sched_getaffinity(0, size_of::<Self>(), &mut set) };
        set
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = usize> + Clone {
        (0..64 * self.0.len()).filter(|cpu| self.0[cpu / 64] >> (cpu % 64) & 1 != 0)
    }
}

/// Binds this thread to one CPU, if the system allows it.
pub(super) fn pin_this_thread(cpu: usize) {
    let set = CpuSet(core::array::from_fn(|word| u64::from(word == cpu / 64) << (cpu % 64)));
    // SAFETY: the size is that of the set.
    unsafe { sched_setaffinity(0, size_of::<CpuSet>(), &set) };
}
