//! What can go wrong, split by who can put it right.

use std::io;
use std::path::{Path, PathBuf};

use olc_ir::allocation::OutOfMemory;

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a message that names its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The file is not a valid ONNX model or image pipeline.
    #[error("{0}")]
    InvalidModel(String),
    /// The model is valid, but olc cannot compile it, or not for this target.
    #[error("{0}")]
    Unsupported(String),
    /// An option makes no sense, or does not fit the model.
    #[error("{0}")]
    InvalidOption(String),
    /// A tensor, or the file that holds it, is malformed or of the wrong type.
    #[error("{0}")]
    InvalidTensor(String),
    /// A tuning file is damaged, is from a newer olc, or holds a schedule that is not legal.
    #[error("{0}")]
    InvalidTuning(String),
    /// A run stopped, as for an input of the wrong shape or an index out of range.
    #[error("{0}")]
    Run(String),
    /// Memory ran out, or a tensor is larger than any memory.
    #[error("{0}")]
    OutOfMemory(String),
    /// The system linker is missing, or failed to make a shared library.
    #[error("{0}")]
    Link(String),
    /// A bug in olc.
    #[error("internal error: {0}\n  help: this is a bug in olc; please report it, with the model if you can")]
    Internal(String),
}

impl Error {
    /// For `map_err`: blames `path` for an I/O error.
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| match source.kind() {
            io::ErrorKind::OutOfMemory => Self::OutOfMemory(format!("{}: memory ran out", path.display())),
            _ => Self::Io { path: path.into(), source },
        }
    }

    pub(crate) fn out_of_memory(failure: OutOfMemory) -> Self {
        Self::OutOfMemory(failure.to_string())
    }

    /// The system gives one error whether it lacks the memory for a stack, or allows no more threads.
    pub(crate) fn no_thread(cause: io::Error) -> Self {
        Self::OutOfMemory(format!("cannot start a thread, as memory ran out or there are too many: {cause}"))
    }

    pub(crate) fn from_import(error: olc_onnx::ImportError) -> Self {
        Self::of_front_end(error.kind, error.to_string())
    }

    pub(crate) fn from_pipeline(error: olc_image::Error) -> Self {
        Self::of_front_end(error.kind, error.message)
    }

    fn of_front_end(kind: olc_onnx::ErrorKind, message: String) -> Self {
        match kind {
            olc_onnx::ErrorKind::Invalid => Self::InvalidModel(message),
            olc_onnx::ErrorKind::Unsupported => Self::Unsupported(message),
            olc_onnx::ErrorKind::Memory => Self::OutOfMemory(message),
            olc_onnx::ErrorKind::Usage => Self::InvalidOption(message),
        }
    }

    pub(crate) fn from_target(error: olc_targets::Error) -> Self {
        match error {
            olc_targets::Error::UnknownCpu(_) | olc_targets::Error::UnknownTriple(_) => {
                Self::InvalidOption(error.to_string())
            }
            olc_targets::Error::Unsupported(why) => Self::Unsupported(why),
            olc_targets::Error::Io(source) => Self::at("the code and weights in memory".as_ref())(source),
            olc_targets::Error::Internal(why) => Self::Internal(why),
        }
    }
}
