//! Ends a command with an error, where Rust would abort it, when memory runs out.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use olc_ir::allocation::{self, OutOfMemory};

use crate::staging;

static IN_COMMAND: AtomicBool = AtomicBool::new(false);

/// The global allocator of a program that offers the command line. It is the system's, but once a command
/// has started, a failure that no caller deals with removes the temporary files and exits with status 1.
pub struct Allocator;

/// Has [`Allocator`] report failures from now on, and makes the most of a limited address space.
pub(super) fn report_exhaustion() {
    /// Only what the C library allocates, as for a new thread, bypasses the allocator.
    const HEADROOM: usize = 8 << 20;
    const AMPLE: usize = 2 << 30;
    IN_COMMAND.store(true, Ordering::Relaxed);
    allocation::set_headroom(HEADROOM);
    if allocation::check_room(AMPLE).is_err() {
        share_one_heap();
    }
}

/// glibc would reserve 64 MiB for each thread that allocates.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn share_one_heap() {
    use std::ffi::c_int;
    const M_ARENA_MAX: c_int = -8;
    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
    mallopt(M_ARENA_MAX, 1);
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn share_one_heap() {}

// SAFETY: it returns only what the system's allocator gave, and never unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as the caller promises.
        checked(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as the caller promises.
        checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, data: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as the caller promises.
        checked(unsafe { System.realloc(data, layout, bytes) }, bytes)
    }

    #[inline]
    unsafe fn dealloc(&self, data: *mut u8, layout: Layout) {
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(data, layout) }
    }
}

#[inline(always)]
fn checked(data: *mut u8, bytes: usize) -> *mut u8 {
    if data.is_null() && IN_COMMAND.load(Ordering::Relaxed) && !allocation::is_fallible() {
        exit(OutOfMemory { bytes });
    }
    data
}

#[cold]
fn exit(failure: OutOfMemory) -> ! {
    static EXITING: AtomicBool = AtomicBool::new(false);
    thread_local! {
        static IS_THE_ONE: Cell<bool> = const { Cell::new(false) };
    }
    unsafe extern "C" {
        safe fn _exit(status: i32) -> !;
    }
    // Cleaning up may itself run out of memory, and so may other threads meanwhile.
    if !IS_THE_ONE.replace(true) {
        while EXITING.swap(true, Ordering::Relaxed) {
            thread::sleep(std::time::Duration::MAX);
        }
        _ = writeln!(io::stderr(), "error: {failure}");
        staging::abandon_at_once();
    }
    _exit(1)
}

/// How many bytes could be filled without the system killing the process, if it tells.
///
/// Linux grants more memory than it has, so an allocation that succeeds proves little.
pub(super) fn available() -> Option<usize> {
    const GROUP_LIMITS: [&str; 2] =
        ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let table = fs::read_to_string("/proc/meminfo").ok()?;
    let bytes = |name: &str| {
        let kibibytes = table.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"))?;
        kibibytes.trim().parse::<usize>().ok()?.checked_mul(1024)
    };
    let limits = GROUP_LIMITS.iter().filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok());
    Some(limits.fold(bytes("MemAvailable:")?, usize::min) + bytes("SwapFree:")?)
}
