//! A line on the terminal that shows how far a long compilation has come.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::table::size;
use crate::CompileOptions;
use crate::compile::{Observer, Progress};

/// Work that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(100);
const BAR_WIDTH: usize = 20;
const ERASE_LINE: &str = "\r\x1b[K";

/// The latest news of a compilation. There is none while the model is being read.
#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<Option<Progress>>>);

impl Meter {
    /// The same options, which now report here.
    pub fn watch(&self, options: &CompileOptions) -> CompileOptions {
        let (latest, mut options) = (self.0.clone(), options.clone());
        options.observer =
            Observer::new(move |news| *latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(news));
        options
    }

    /// Shows progress while `work`, which must print nothing, runs. The line is gone when it returns.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        if !io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|kind| kind == "dumb") {
            return work();
        }
        std::thread::scope(|scope| {
            let (_working, finished) = mpsc::channel();
            // With no thread to spare, the work goes on unseen.
            _ = std::thread::Builder::new().spawn_scoped(scope, move || self.draw_until(&finished));
            work()
        })
    }

    fn draw_until(&self, finished: &Receiver<()>) {
        let start = Instant::now();
        let goes_on = |wait| finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
        let draw = |line: &str| _ = io::stderr().write_all(format!("{ERASE_LINE}{line}").as_bytes());
        if !goes_on(PATIENCE) {
            return;
        }
        loop {
            let latest = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
            draw(&format!("{:5.1} s  {}", start.elapsed().as_secs_f64(), describe(latest)));
            if !goes_on(REDRAW) {
                return draw("");
            }
        }
    }
}

fn describe(progress: Option<Progress>) -> String {
    let bar =
        |done: usize, total: usize| format!("[{:BAR_WIDTH$}]", "#".repeat(BAR_WIDTH * done / total.max(1)));
    match progress {
        None => "reading the model".into(),
        Some(Progress::Pass(name)) => format!("compiling: {name}"),
        Some(Progress::Functions { done, total }) => {
            format!("machine code {} {done} of {total}", bar(done, total))
        }
        Some(Progress::Weights { done, total }) => {
            format!("weights {} {} of {}", bar(done, total), size(done), size(total))
        }
    }
}
