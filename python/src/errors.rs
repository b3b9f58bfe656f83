//! Turns olc's errors into the exceptions of `olc/_errors.py`, and Python's own.

use std::io;
use std::path::Path;

use pyo3::exceptions::{PyMemoryError, PyOSError};
use pyo3::{PyErr, import_exception};

import_exception!(olc._errors, Fail);
import_exception!(olc._errors, InvalidArgument);
import_exception!(olc._errors, InvalidGraph);
import_exception!(olc._errors, InvalidProtobuf);
import_exception!(olc._errors, NodeFailure);
import_exception!(olc._errors, Unsupported);

pub fn raise(error: olc::Error) -> PyErr {
    use olc::Error::*;
    match error {
        Io { path, source, .. } => at(&path)(source),
        OutOfMemory(message) => PyMemoryError::new_err(message),
        InvalidModel(message) if message.contains("not an ONNX model") => InvalidProtobuf::new_err(message),
        InvalidModel(message) => InvalidGraph::new_err(message),
        Unsupported(message) => self::Unsupported::new_err(message),
        InvalidOption(message) | InvalidTensor(message) | InvalidTuning(message) | Run(message) => {
            InvalidArgument::new_err(message)
        }
        other => Fail::new_err(other.to_string()),
    }
}

pub fn raise_from_run(error: olc_runtime::Error) -> PyErr {
    match error {
        olc_runtime::Error::OutOfMemory { .. } => PyMemoryError::new_err(error.to_string()),
        olc_runtime::Error::Model { message, .. } if message.starts_with("node ") => {
            NodeFailure::new_err(message)
        }
        _ => InvalidArgument::new_err(error.to_string()),
    }
}

/// For `map_err`: the `OSError` that Python itself would raise for `path`, such as `FileNotFoundError`.
pub fn at(path: &Path) -> impl FnOnce(io::Error) -> PyErr {
    move |error| match error.raw_os_error() {
        _ if error.kind() == io::ErrorKind::OutOfMemory => {
            PyMemoryError::new_err(format!("{}: memory ran out", path.display()))
        }
        Some(code) => {
            let reason = error.to_string().replace(&format!(" (os error {code})"), "");
            // On Windows the last argument decides the class and `errno`. Elsewhere it is ignored.
            PyOSError::new_err((code, reason, path.as_os_str().to_owned(), code))
        }
        None => io::Error::new(error.kind(), format!("{}: {error}", path.display())).into(),
    }
}
