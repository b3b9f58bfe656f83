//! Linux and its C library, with no use of `std`.

use core::ffi::{CStr, c_char, c_int, c_long, c_ulong, c_void};
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicU32;
use core::time::Duration;

use super::{ThreadMain, cgroup};

const SYS_FUTEX: c_long = if cfg!(target_arch = "x86_64") { 202 } else { 98 };
const FUTEX_WAIT_PRIVATE: c_int = 128;
const FUTEX_WAKE_PRIVATE: c_int = 129;
const CLOCK_MONOTONIC: c_int = 1;
const O_RDONLY_CLOEXEC: c_int = 0o2_000_000;
const PR_SET_NAME: c_int = 15;

pub type Thread = c_ulong;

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

/// Names a thread that has just started, and binds it to `cpu` if the system allows that.
pub fn settle(cpu: Option<usize>) {
    // SAFETY: the name ends in NUL.
    unsafe { prctl(PR_SET_NAME, c"olc-worker".as_ptr()) };
    if let Some(cpu) = cpu {
        let set = CpuSet(core::array::from_fn(|word| u64::from(word == cpu / 64) << (cpu % 64)));
        // SAFETY: the size is that of the set.
        unsafe { sched_setaffinity(0, size_of::<CpuSet>(), &set) };
    }
}

/// Uninitialised memory for `count` values, to be given to [`free`].
pub fn allocate<T>(count: usize) -> Option<NonNull<T>> {
    // SAFETY: the size is a multiple of the alignment, which is a power of two.
    NonNull::new(unsafe { aligned_alloc(align_of::<T>(), count.checked_mul(size_of::<T>())?) }.cast())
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
    unsafe { clock_gettime(CLOCK_MONOTONIC, &mut time) };
    Duration::from_nanos(time[0] as u64 * 1_000_000_000 + time[1] as u64)
}

/// Sleeps if `word` still holds `expected`. It may wake for no reason.
pub fn sleep(word: &AtomicU32, expected: u32) {
    // SAFETY: the word is valid, and a null timeout means none.
    unsafe { syscall(SYS_FUTEX, word.as_ptr(), FUTEX_WAIT_PRIVATE, expected, ptr::null::<c_void>()) };
}

pub fn wake_all(word: &AtomicU32) {
    // SAFETY: the word is valid.
    unsafe { syscall(SYS_FUTEX, word.as_ptr(), FUTEX_WAKE_PRIVATE, c_int::MAX) };
}

/// As much of a file as fits in `buffer`.
fn read_file<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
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
pub struct CpuSet([u64; 128]);

impl CpuSet {
    /// The CPUs that this thread may run on. It is empty if the system does not tell.
    pub fn allowed() -> Self {
        let mut set = Self([0; _]);
        // SAFETY: the size is that of the set.
        unsafe { sched_getaffinity(0, size_of::<Self>(), &mut set) };
        set
    }

    /// How many threads can run at once, within the quota of the process's control groups.
    pub fn usable(&self) -> usize {
        self.iter().count().min(cgroup::cpu_limit(&read_file).unwrap_or(usize::MAX))
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> + Clone {
        (0..64 * self.0.len()).filter(|cpu| self.0[cpu / 64] >> (cpu % 64) & 1 != 0)
    }
}
