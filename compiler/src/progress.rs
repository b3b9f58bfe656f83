//! Tells a front end how far a compilation, or a run of the interpreter, has come.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// A pass starts.
    Pass(&'static str),
    /// So many functions are machine code.
    Functions { done: usize, total: usize },
    /// So many bytes of weights are packed and written.
    Weights { done: usize, total: usize },
    /// The interpreter has run so many nodes.
    Interpreted { done: usize, total: usize },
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
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observer").finish_non_exhaustive()
    }
}
