//! Why a model did not run.

use std::fmt;

use crate::abi::MAX_RANK;

/// Why [`Session::run`](crate::Session::run) failed. The session can be used again.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The model refused its inputs or the processor.
    #[non_exhaustive]
    Model {
        /// What `NAME_run` returned.
        status: i32,
        /// What `NAME_message` says of it, and then the size that was given if that is out of its range.
        message: String,
    },
    /// The model has another number of inputs.
    #[non_exhaustive]
    InputCount {
        /// How many the model has.
        expected: usize,
        /// How many were given.
        found: usize,
    },
    /// An input has over [`MAX_RANK`] axes, or an axis beyond `i64::MAX`.
    #[non_exhaustive]
    InputShape {
        /// Its position.
        input: usize,
        /// Its shape.
        shape: Vec<usize>,
    },
    /// An input of strings was given as bytes.
    #[non_exhaustive]
    StringBytes {
        /// Its position.
        input: usize,
    },
    /// An input of a generated module has more or fewer elements than its shape.
    #[non_exhaustive]
    InputLength {
        /// Its name in the model.
        name: &'static str,
        /// Its shape.
        shape: Vec<usize>,
        /// The length of its data.
        found: usize,
    },
    /// A string in an input of a generated module holds a NUL character.
    #[non_exhaustive]
    NulInString {
        /// The input's name in the model.
        name: &'static str,
    },
    /// The session cannot keep the model's state.
    #[non_exhaustive]
    State {
        /// Why not.
        reason: String,
    },
    /// An output or the workspace could not be allocated.
    #[non_exhaustive]
    OutOfMemory {
        /// The size that was needed.
        bytes: usize,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Model { message, .. } => f.write_str(message),
            Self::InputCount { expected, found } => {
                write!(f, "the model takes {expected} input(s), not {found}")
            }
            Self::InputShape { input, shape } => {
                write!(
                    f,
                    "input {input} has shape {shape:?}: the limits are {MAX_RANK} axes, each under 2^63"
                )
            }
            Self::StringBytes { input } => {
                write!(f, "input {input} holds strings: make it with `Input::strings`")
            }
            Self::InputLength { name, shape, found } => {
                write!(f, "input {name:?} has data of length {found}, which does not fit its shape {shape:?}")
            }
            Self::NulInString { name } => write!(f, "input {name:?} has a string with a NUL character"),
            Self::State { reason } => write!(f, "the state cannot be kept: {reason}"),
            Self::OutOfMemory { bytes } => {
                write!(f, "memory ran out: the model needs {bytes} bytes, which cannot be allocated")
            }
        }
    }
}

impl std::error::Error for Error {}
