//! Keeps a command that is interrupted from leaving temporary files behind.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::{Error, Result, staging};

/// Runs `work`. On Ctrl-C or `SIGTERM` it removes the temporary files, and then lets the signal end the process.
pub fn cleaning_up<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let failed = |error| Error::Internal(format!("cannot handle Ctrl-C: {error}"));
    let caught = Arc::new(AtomicUsize::new(0));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(signal, caught.clone(), signal as usize).map_err(failed)?;
    }
    thread::scope(|scope| {
        // A handler may not take locks, so a thread does the removing.
        let (_working, done) = mpsc::channel::<()>();
        let watch = move || {
            let goes_on = || done.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout);
            while goes_on() && caught.load(Ordering::Relaxed) == 0 {}
            if let signal @ 1.. = caught.load(Ordering::Relaxed) {
                staging::abandon(|| _ = signal_hook::low_level::emulate_default_handler(signal as i32));
            }
        };
        thread::Builder::new().spawn_scoped(scope, watch).map_err(Error::no_thread)?;
        work()
    })
}
