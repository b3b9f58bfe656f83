//! Hands a model's outputs to Python. A small one is copied, and a large one takes its memory with it.

use std::ffi::c_int;
use std::mem::{self, MaybeUninit};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use olc_runtime::{Output, Session};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyList;

use crate::buffer::Buffer;

/// From this size, a copy takes longer than an exchange of memory.
const LEAST_GIVEN_AWAY: usize = 64 << 10;
/// An array holds on to at most so many times its own size.
const MOST_SLACK: usize = 2;
/// A session frees memory of this size, if its last output had no use for most of it.
const LEAST_FREED: usize = 16 << 20;
/// A copy of this many bytes takes longer than giving up the GIL and taking it back.
const LONG_COPY: usize = 256 << 10;

/// The memory of arrays that Python has let go of: at most one for each output, until the next run.
#[derive(Default)]
pub struct Spares(Mutex<Vec<(usize, Output)>>);

/// The memory under an array.
#[pyclass(frozen, module = "olc._native")]
struct Block {
    output: Output,
    position: usize,
    home: Weak<Spares>,
}

#[pymethods]
impl Block {
    unsafe fn __getbuffer__(this: Bound<Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        const WRITABLE: c_int = 0;
        let output = &this.get().output;
        let start = output.memory().as_ptr().cast();
        let length = output.bytes().len() as isize;
        // SAFETY: Python passes a view to fill in. That keeps the block alive, whose bytes nothing else uses.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, length, WRITABLE, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(home) = self.home.upgrade() {
            let mut spares = home.lock();
            spares.retain(|(position, _)| *position != self.position);
            spares.push((self.position, mem::replace(&mut self.output, nothing())));
        }
    }
}

pub fn nothing() -> Output {
    Output::empty(0)
}

impl Spares {
    fn lock(&self) -> MutexGuard<'_, Vec<(usize, Output)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives them to a session that is about to run, where it has no memory of its own. The rest are freed.
    pub fn refill(&self, session: &mut Session) {
        for (position, spare) in self.lock().drain(..) {
            let own = session.replace_output(position, spare);
            if !own.memory().is_empty() {
                session.replace_output(position, own);
            }
        }
    }

    /// The data of the output at `position`, which is left with what its session is to keep.
    pub fn deliver<'py>(
        self: &Arc<Self>,
        py: Python<'py>,
        position: usize,
        output: &mut Output,
    ) -> PyResult<Bound<'py, PyAny>> {
        let used = output.bytes().len();
        let held = output.memory().len();
        let is_snug = held <= MOST_SLACK * used;
        if used >= LEAST_GIVEN_AWAY && is_snug {
            let block =
                Block { output: mem::replace(output, nothing()), position, home: Arc::downgrade(self) };
            return Ok(Bound::new(py, block)?.into_any());
        }
        let copy = copy_out(py, output);
        if held >= LEAST_FREED && !is_snug {
            *output = nothing();
        }
        copy
    }
}

/// A copy of an output's data: a list of strings, or a NumPy array of bytes.
pub fn copy_out<'py>(py: Python<'py>, output: &Output) -> PyResult<Bound<'py, PyAny>> {
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if let Some(strings) = output.strings() {
        return Ok(PyList::new(py, strings.iter().map(|text| text.to_string_lossy()))?.into_any());
    }
    let bytes = output.bytes();
    let array = EMPTY.import(py, "numpy", "empty")?.call1((bytes.len(), pyo3::intern!(py, "B")))?;
    let buffer = Buffer::of(&array, ffi::PyBUF_WRITABLE)?;
    // SAFETY: the array is writable, and is not yet known to any other code.
    let target = unsafe { &mut *(buffer.memory().as_ptr() as *mut [MaybeUninit<u8>]) };
    let mut copy = move || _ = target.write_copy_of_slice(bytes);
    if bytes.len() < LONG_COPY {
        copy()
    } else {
        py.detach(copy)
    }
    Ok(array)
}
