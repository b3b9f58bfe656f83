//! Runs the compiler's recursive work on a deep stack, and turns its panics into errors.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::thread;

use crate::{Error, Result};

/// Address space only: the system commits the pages that are touched.
const STACK_BYTES: usize = 256 << 20;

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
    /// Where this thread last panicked, if [`silence_panics`] is in force.
    static PLACE: Cell<Option<String>> = const { Cell::new(None) };
}

/// Runs `work` whatever the caller's stack size. A panic in it becomes [`Error::Internal`].
pub(crate) fn guarded<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if GUARDED.get() {
        return catch(work);
    }
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("olc".into()).stack_size(STACK_BYTES);
        let thread = builder.spawn_scoped(scope, || {
            GUARDED.set(true);
            catch(work)
        });
        let thread = thread.map_err(|error| Error::Internal(format!("cannot start a thread: {error}")))?;
        thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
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
