//! Runs the compiler's recursive work on a deep stack, and turns its panics into errors.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::thread;

use olc_ir::allocation::{self, OutOfMemory};

use crate::{Error, Result};

/// Address space only: the system commits the pages that are touched.
const STACK_BYTES: usize = 256 << 20;
/// The least that a limit on address space reduces the stack to.
const SMALL_STACK_BYTES: usize = 16 << 20;
/// A larger stack takes at most one part in this many of the address space that is left.
const STACK_SHARE: usize = 8;

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
    /// Where this thread last panicked, if [`silence_panics`] is in force.
    static PLACE: Cell<Option<String>> = const { Cell::new(None) };
}

/// Runs `work` whatever the caller's stack size. A panic in it becomes [`Error::Internal`], and a lack of
/// memory [`Error::OutOfMemory`].
pub(crate) fn guarded<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if GUARDED.get() {
        return catch(work);
    }
    let stack = stack_bytes().map_err(Error::out_of_memory)?;
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("olc".into()).stack_size(stack);
        let thread = builder.spawn_scoped(scope, || {
            GUARDED.set(true);
            catch(work)
        });
        thread.map_err(Error::no_thread)?.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

fn stack_bytes() -> Result<usize, OutOfMemory> {
    let mut bytes = STACK_BYTES;
    while bytes > SMALL_STACK_BYTES && allocation::check_room(bytes.saturating_mul(STACK_SHARE)).is_err() {
        bytes /= 2;
    }
    allocation::check_room(bytes + allocation::headroom()).map(|()| bytes)
}

fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        if let Some(&failure) = payload.downcast_ref::<OutOfMemory>() {
            return Err(Error::out_of_memory(failure));
        }
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::Internal(match PLACE.take() {
            Some(place) => format!("{message} ({place})"),
            None => message.into(),
        }))
    })
}

/// Leaves the reporting of guarded panics to their errors, unless `OLC_BACKTRACE` is set.
///
/// The hook belongs to the whole process, so only the command line calls this.
pub(crate) fn silence_panics() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        PLACE.set(info.location().map(|place| format!("{}:{}", place.file(), place.line())));
        if !GUARDED.get() {
            usual(info);
        } else if std::env::var_os("OLC_BACKTRACE").is_some() {
            eprintln!("{}", std::backtrace::Backtrace::force_capture());
        }
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_internal_error() {
        let error = guarded::<()>(|| panic!("the {} broke", "planner")).unwrap_err();
        assert!(matches!(error, Error::Internal(message) if message == "the planner broke"));
    }

    #[test]
    fn work_may_use_more_stack_than_the_caller_has() {
        fn descend(depth: usize) -> usize {
            let frame = std::hint::black_box([1_u8; 4096]);
            if depth == 0 { 0 } else { descend(depth - 1) + usize::from(frame[depth % 4096]) }
        }
        assert_eq!(guarded(|| Ok(descend(2000))).unwrap(), 2000);
    }
}
