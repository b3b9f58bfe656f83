//! Tells a front end how far a compilation has come.

use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::{fmt, io};

use olc_targets::Weights;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// A pass starts.
    Pass(&'static str),
    /// So many functions are machine code.
    Functions { done: usize, total: usize },
    /// So many bytes of weights are packed and written.
    Weights { done: usize, total: usize },
}

/// Hears of [`Progress`], from any of the compiler's threads. The default does nothing.
#[derive(Clone, Default)]
pub(crate) struct Observer(Option<Arc<dyn Fn(Progress) + Send + Sync + RefUnwindSafe>>);

impl Observer {
    pub fn new(listen: impl Fn(Progress) + Send + Sync + RefUnwindSafe + 'static) -> Self {
        Self(Some(Arc::new(listen)))
    }

    pub fn report(&self, progress: Progress) {
        if let Some(listen) = &self.0 {
            listen(progress);
        }
    }

    /// The same weights, which report as they are written.
    pub fn watch(&self, weights: impl Weights) -> impl Weights {
        Watched(weights, self)
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observer").finish_non_exhaustive()
    }
}

struct Watched<'a, W>(W, &'a Observer);

impl<W: Weights> Weights for Watched<'_, W> {
    fn size(&self) -> usize {
        self.0.size()
    }

    fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        self.0.write_to(&mut Meter { out, observer: self.1, done: 0, total: self.size() })
    }
}

struct Meter<'a> {
    out: &'a mut dyn io::Write,
    observer: &'a Observer,
    done: usize,
    total: usize,
}

impl io::Write for Meter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.out.write(bytes)?;
        self.done += count;
        self.observer.report(Progress::Weights { done: self.done, total: self.total });
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
