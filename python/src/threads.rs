//! Keeps Python responsive during long work.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;

use crate::errors::{Fail, raise};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// Runs `work` without the GIL, and raises at once on Ctrl-C. The compiler cannot be stopped, so the work
/// then runs to its end unobserved: it must have no effect but its result.
pub fn interruptible<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    let (sender, mut receiver) = mpsc::channel();
    olc::bindings::check_headroom().map_err(raise)?;
    thread::Builder::new().name("olc".into()).spawn(move || _ = sender.send(work()))?;
    loop {
        // A receiver cannot be shared, but a unique borrow of it can be sent.
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(SIGNAL_INTERVAL)) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => return Err(Fail::new_err("internal error: olc panicked")),
        }
    }
}
