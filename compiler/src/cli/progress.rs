//! A line on the terminal that shows how far a long compilation or check has come.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::table::size;
use crate::CompileOptions;
use crate::progress::{Observer, Progress};

/// Work that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(100);
const LOG_INTERVAL: Duration = Duration::from_secs(5);
const BAR_WIDTH: usize = 20;
const ERASE_LINE: &str = "\r\x1b[K";

/// Whether standard error obeys escape codes, which a console of Windows must be asked to do.
fn is_terminal() -> bool {
    io::stderr().is_terminal()
        && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb")
        && anstyle_query::windows::enable_ansi_colors().unwrap_or(true)
}

/// The latest news of a compilation. There is none while the model is being read.
#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<Option<Progress>>>);

impl Meter {
    /// The same options, which now report here.
    pub fn watch(&self, options: &CompileOptions) -> CompileOptions {
        let latest = self.0.clone();
        let mut options = options.clone();
        options.observer =
            Observer::new(move |news| *latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(news));
        options
    }

    /// Shows progress while `work`, which must print nothing, runs. The line is gone when it returns.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        if is_terminal() { self.beside(work, Self::draw_until) } else { work() }
    }

    /// Like [`Self::during`], for work that may take minutes. A log gets a line now and then.
    pub fn during_long<T>(&self, work: impl FnOnce() -> T) -> T {
        if is_terminal() { self.during(work) } else { self.beside(work, Self::log_until) }
    }

    fn beside<T>(&self, work: impl FnOnce() -> T, show_until: fn(&Self, &Receiver<()>)) -> T {
        std::thread::scope(|scope| {
            let (_working, finished) = mpsc::channel();
            // With no thread to spare, the work goes on unseen.
            _ = std::thread::Builder::new().spawn_scoped(scope, move || show_until(self, &finished));
            work()
        })
    }

    fn line(&self, start: Instant) -> String {
        let latest = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        format!("{:5.1} s  {}", start.elapsed().as_secs_f64(), describe(latest))
    }

    fn log_until(&self, finished: &Receiver<()>) {
        let start = Instant::now();
        while finished.recv_timeout(LOG_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            super::note(self.line(start));
        }
    }

    fn draw_until(&self, finished: &Receiver<()>) {
        let start = Instant::now();
        let goes_on = |wait| finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
        let draw = |line: &str| _ = io::stderr().write_all(format!("{ERASE_LINE}{line}").as_bytes());
        if !goes_on(PATIENCE) {
            return;
        }
        loop {
            draw(&self.line(start));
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
        Some(Progress::Interpreted { done, total }) => {
            format!("interpreting {} {done} of {total}", bar(done, total))
        }
        Some(Progress::Weights { done, total }) => {
            format!("weights {} {} of {}", bar(done, total), size(done), size(total))
        }
    }
}
