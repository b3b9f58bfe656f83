//! What can go wrong in a back end.

use std::io;

use cranelift_module::ModuleError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    UnknownCpu(String),
    #[error("{0}")]
    UnknownTriple(String),
    #[error("{0}")]
    Unsupported(String),
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A fault in olc, such as an operation that legalisation should have removed.
    #[error("internal error: {0}")]
    Internal(String),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl From<ModuleError> for Error {
    fn from(error: ModuleError) -> Self {
        match error {
            ModuleError::Allocation { err } => Self::Io(err),
            other => Self::internal(other),
        }
    }
}

impl Error {
    pub(crate) fn internal(cause: impl ToString) -> Self {
        Self::Internal(cause.to_string())
    }

    pub(crate) fn not_legal(what: impl std::fmt::Debug) -> Self {
        Self::Internal(format!("{what:?} is not legal for this back end"))
    }

    /// Names the function in which an internal error arose.
    pub(crate) fn within(self, function: &str) -> Self {
        match self {
            Self::Internal(cause) => Self::Internal(format!("in {function}: {cause}")),
            other => other,
        }
    }
}
