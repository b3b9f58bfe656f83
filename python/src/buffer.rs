//! The memory of Python objects, by the buffer protocol, and the tensors that are made of it.

use std::ffi::{CString, c_int};
use std::mem::MaybeUninit;
use std::slice;

use olc::ElementType;
use olc_runtime::{Input, Output};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyString};

use crate::errors::{InvalidArgument, raise};

/// A copy of this many bytes takes longer than giving up the GIL and taking it back.
const LONG_COPY: usize = 1 << 18;

/// The bytes of a C-contiguous object, which cannot move or be freed while this exists.
///
/// PyO3's own buffers ask for the elements' format, which NumPy refuses for types such as bfloat16.
struct Buffer<'py> {
    /// An exporter may point into the view, so that does not move either.
    view: Box<ffi::Py_buffer>,
    _py: Python<'py>,
}

impl<'py> Buffer<'py> {
    fn of(object: &Bound<'py, PyAny>, flags: c_int) -> PyResult<Self> {
        let mut view = Box::new(MaybeUninit::uninit());
        // SAFETY: the object is alive, and the call fills in the view unless it fails.
        unsafe {
            if ffi::PyObject_GetBuffer(object.as_ptr(), view.as_mut_ptr(), flags) != 0 {
                return Err(PyErr::fetch(object.py()));
            }
            Ok(Self { view: view.assume_init(), _py: object.py() })
        }
    }

    fn bytes(&self) -> &[u8] {
        match self.view.len {
            0 => &[],
            // SAFETY: the view holds that many bytes. As with NumPy's own functions, it is for the
            // caller not to write an array on one thread while another reads it.
            length => unsafe { slice::from_raw_parts(self.view.buf.cast(), length as usize) },
        }
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        // SAFETY: the view was filled in, and `_py` shows that this thread is attached.
        unsafe { ffi::PyBuffer_Release(&mut *self.view) }
    }
}

/// A tensor from Python: its ONNX type, its shape, and either a buffer or a list of strings.
pub struct Borrowed<'py> {
    dtype: i32,
    shape: Vec<usize>,
    data: Data<'py>,
}

enum Data<'py> {
    Bytes(Buffer<'py>),
    Strings(Vec<CString>),
}

impl<'py> FromPyObject<'_, 'py> for Borrowed<'py> {
    type Error = PyErr;

    fn extract(object: pyo3::Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (dtype, shape, data): (i32, _, Bound<PyAny>) = object.extract()?;
        let data = if dtype == ElementType::STRING.code() {
            let string = |text: PyResult<Bound<PyAny>>| {
                CString::new(text?.cast::<PyString>()?.to_str()?)
                    .map_err(|_| InvalidArgument::new_err("a string holds a NUL character"))
            };
            Data::Strings(data.try_iter()?.map(string).collect::<PyResult<_>>()?)
        } else {
            Data::Bytes(Buffer::of(&data, ffi::PyBUF_SIMPLE)?)
        };
        Ok(Self { dtype, shape, data })
    }
}

impl Borrowed<'_> {
    pub fn as_input(&self) -> Input<'_> {
        match &self.data {
            Data::Bytes(buffer) => Input::from_bytes(self.dtype, &self.shape, buffer.bytes()),
            Data::Strings(strings) => Input::strings(&self.shape, strings),
        }
    }

    pub fn to_tensor(&self) -> PyResult<olc::Tensor> {
        let dtype = ElementType::from_code(self.dtype)
            .ok_or_else(|| InvalidArgument::new_err(format!("olc has no element type {}", self.dtype)))?;
        let tensor = match &self.data {
            Data::Bytes(buffer) => olc::Tensor::from_bytes(dtype, &self.shape, buffer.bytes()),
            Data::Strings(strings) => {
                olc::Tensor::from_strings(&self.shape, strings.iter().map(|text| text.to_string_lossy()))
            }
        };
        tensor.map_err(raise)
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
    assert_eq!(buffer.view.len as usize, bytes.len());
    // SAFETY: the array is writable, has this length, and is not yet known to any other code.
    let target = unsafe { slice::from_raw_parts_mut(buffer.view.buf.cast::<MaybeUninit<u8>>(), bytes.len()) };
    let mut copy = move || _ = target.write_copy_of_slice(bytes);
    if bytes.len() < LONG_COPY {
        copy()
    } else {
        py.detach(copy)
    }
    Ok(array)
}
