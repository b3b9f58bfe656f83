//! Windows. It needs only `kernel32`, which every linker adds by itself.

use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use super::ThreadMain;

const INFINITE: u32 = u32::MAX;
const MEM_COMMIT_AND_RESERVE: u32 = 0x3000;
const MEM_RELEASE: u32 = 0x8000;
const PAGE_READWRITE: u32 = 4;
const PAGE_BYTES: usize = 4096;
const ALL_PROCESSOR_GROUPS: u16 = u16::MAX;
const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

type Handle = usize;
pub type Thread = Handle;

#[link(name = "kernel32")]
unsafe extern "system" {
    safe fn GetActiveProcessorCount(group: u16) -> u32;
    safe fn GetCurrentProcess() -> Handle;
    safe fn GetCurrentProcessId() -> u32;
    safe fn GetCurrentThread() -> Handle;
    safe fn GetProcessAffinityMask(process: Handle, allowed: &mut usize, present: &mut usize) -> i32;
    safe fn QueryPerformanceCounter(ticks: &mut u64) -> i32;
    safe fn QueryPerformanceFrequency(ticks_per_second: &mut u64) -> i32;
    safe fn SetThreadAffinityMask(thread: Handle, mask: usize) -> usize;
    safe fn SwitchToThread() -> i32;
    fn AcquireSRWLockExclusive(lock: *mut usize);
    fn CloseHandle(handle: Handle) -> i32;
    /// On a 64-bit Windows, `main` has the convention of a thread's function, of whose result a half is read.
    fn CreateThread(
        attributes: *const c_void,
        stack_bytes: usize,
        main: ThreadMain,
        argument: *mut c_void,
        flags: u32,
        id: *mut u32,
    ) -> Handle;
    fn ReleaseSRWLockExclusive(lock: *mut usize);
    fn SleepConditionVariableSRW(condition: *mut usize, lock: *mut usize, timeout: u32, flags: u32) -> i32;
    fn VirtualAlloc(address: *const c_void, bytes: usize, kind: u32, protection: u32) -> *mut c_void;
    fn VirtualFree(address: *mut c_void, bytes: usize, kind: u32) -> i32;
    fn WaitForSingleObject(handle: Handle, timeout: u32) -> u32;
    fn WakeAllConditionVariable(condition: *mut usize);
}

pub fn process() -> u32 {
    GetCurrentProcessId()
}

pub fn yield_now() {
    SwitchToThread();
}

/// Starts a thread, and writes it to `thread`, unless the system refuses.
///
/// # Safety
///
/// `thread` must be writable, and `main` sound to run on `argument` on another thread.
pub unsafe fn spawn(thread: *mut Thread, main: ThreadMain, argument: *mut c_void) -> bool {
    // SAFETY: as the caller promises.
    unsafe {
        let handle = CreateThread(ptr::null(), 0, main, argument, 0, ptr::null_mut());
        thread.write(handle);
        handle != 0
    }
}

/// # Safety
///
/// `thread` must be from [`spawn`], and not yet joined.
pub unsafe fn join(thread: &Thread) {
    // SAFETY: as the caller promises, the handle is open and nothing else closes it.
    unsafe {
        WaitForSingleObject(*thread, INFINITE);
        CloseHandle(*thread);
    }
}

/// Binds a thread that has just started to `cpu`, if the system allows that.
pub fn settle(cpu: Option<usize>) {
    if let Some(cpu) = cpu {
        SetThreadAffinityMask(GetCurrentThread(), 1 << cpu);
    }
}

/// Uninitialised memory for `count` values, to be given to [`free`].
pub fn allocate<T>(count: usize) -> Option<NonNull<T>> {
    const { assert!(align_of::<T>() <= PAGE_BYTES) };
    let bytes = count.checked_mul(size_of::<T>())?;
    // SAFETY: with no address, it takes only pages that are free.
    NonNull::new(unsafe { VirtualAlloc(ptr::null(), bytes, MEM_COMMIT_AND_RESERVE, PAGE_READWRITE) }.cast())
}

/// # Safety
///
/// `memory` must be from [`allocate`], and not be used again.
pub unsafe fn free<T>(memory: NonNull<T>, _count: usize) {
    // SAFETY: as the caller promises.
    unsafe { VirtualFree(memory.as_ptr().cast(), 0, MEM_RELEASE) };
}

pub fn now() -> Duration {
    let mut ticks = 0;
    let mut rate = 0;
    QueryPerformanceCounter(&mut ticks);
    QueryPerformanceFrequency(&mut rate);
    let rate = rate.max(1);
    Duration::from_nanos(ticks / rate * NANOSECONDS_PER_SECOND + ticks % rate * NANOSECONDS_PER_SECOND / rate)
}

/// The threads that sleep on one word. It must not move while it is in use.
#[derive(Default)]
pub struct Sleepers {
    lock: UnsafeCell<usize>,
    condition: UnsafeCell<usize>,
}

impl Sleepers {
    /// Sleeps if `word` still holds `expected`. It may wake for no reason.
    pub fn sleep(&self, word: &AtomicU32, expected: u32) {
        // SAFETY: zero initialises both objects, and this thread holds the lock when it waits and releases.
        unsafe {
            AcquireSRWLockExclusive(self.lock.get());
            if word.load(Relaxed) == expected {
                SleepConditionVariableSRW(self.condition.get(), self.lock.get(), INFINITE, 0);
            }
            ReleaseSRWLockExclusive(self.lock.get());
        }
    }

    pub fn wake_all(&self, _word: &AtomicU32) {
        // SAFETY: both objects are initialised. A sleeper that read the old value holds the lock until it waits.
        unsafe {
            AcquireSRWLockExclusive(self.lock.get());
            ReleaseSRWLockExclusive(self.lock.get());
            WakeAllConditionVariable(self.condition.get());
        }
    }
}

/// One bit for each CPU of a processor group, which has at most 64.
pub struct CpuSet(usize);

impl CpuSet {
    /// The CPUs that this process may run on. It is empty if the process has been spread over several groups.
    pub fn allowed() -> Self {
        let mut allowed = 0;
        GetProcessAffinityMask(GetCurrentProcess(), &mut allowed, &mut 0);
        Self(allowed)
    }

    /// How many threads can run at once.
    pub fn usable(&self) -> usize {
        match self.0.count_ones() {
            0 => GetActiveProcessorCount(ALL_PROCESSOR_GROUPS) as usize,
            count => count as usize,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> + Clone {
        (0..usize::BITS as usize).filter(|cpu| self.0 >> cpu & 1 != 0)
    }
}
