//! The thread pool's C interface.

use core::ptr::{self, NonNull};
use core::time::Duration;

use crate::{abi, pool};

fn create(options: &pool::PoolOptions) -> *mut abi::Executor {
    pool::create(options).map_or(ptr::null_mut(), NonNull::as_ptr)
}

#[unsafe(no_mangle)]
extern "C" fn olc_pool_create(workers: usize) -> *mut abi::Executor {
    create(&pool::PoolOptions { workers, ..Default::default() })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn olc_pool_create_with(given: *const abi::PoolOptions) -> *mut abi::Executor {
    let mut known = abi::PoolOptions::default();
    if !given.is_null() {
        // SAFETY: the structure starts with its size, and the copy overruns neither side.
        unsafe {
            let bytes = given.cast::<usize>().read().min(size_of_val(&known));
            ptr::copy_nonoverlapping(given.cast::<u8>(), (&raw mut known).cast(), bytes);
        }
    }
    let mut options = pool::PoolOptions { workers: known.workers, pin: known.pin != 0, ..Default::default() };
    if known.spin_microseconds != 0 {
        options.spin = Duration::from_micros(known.spin_microseconds.max(0) as u64);
    }
    create(&options)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn olc_pool_destroy(executor: *mut abi::Executor) {
    if let Some(executor) = NonNull::new(executor) {
        // SAFETY: the caller passes a pool that it created and no longer uses.
        unsafe { pool::destroy(executor) }
    }
}
