//! What is particular to Linux.

use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::ptr;
use core::sync::atomic::AtomicU32;

use super::cgroup;

/// `CLOCK_MONOTONIC`.
pub const CLOCK: c_int = 1;
const SYS_FUTEX: c_long = if cfg!(target_arch = "x86_64") { 202 } else { 98 };
const FUTEX_WAIT_PRIVATE: c_int = 128;
const FUTEX_WAKE_PRIVATE: c_int = 129;
const O_RDONLY_CLOEXEC: c_int = 0o2_000_000;
const PR_SET_NAME: c_int = 15;

unsafe extern "C" {
    fn close(file: c_int) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
    fn read(file: c_int, buffer: *mut c_void, bytes: usize) -> isize;
    fn sched_getaffinity(thread: c_int, bytes: usize, set: *mut CpuSet) -> c_int;
    fn sched_setaffinity(thread: c_int, bytes: usize, set: *const CpuSet) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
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

/// The threads that sleep on one word, which the kernel keeps track of.
#[derive(Default)]
pub struct Sleepers(());

impl Sleepers {
    /// Sleeps if `word` still holds `expected`. It may wake for no reason.
    pub fn sleep(&self, word: &AtomicU32, expected: u32) {
        // SAFETY: the word is valid, and a null timeout means none.
        unsafe { syscall(SYS_FUTEX, word.as_ptr(), FUTEX_WAIT_PRIVATE, expected, ptr::null::<c_void>()) };
    }

    pub fn wake_all(&self, word: &AtomicU32) {
        // SAFETY: the word is valid.
        unsafe { syscall(SYS_FUTEX, word.as_ptr(), FUTEX_WAKE_PRIVATE, c_int::MAX) };
    }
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
