//! The memory of Python objects, by the buffer protocol, and the tensors that are made of it.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::NonNull;
use std::slice;

use olc::ElementType;
use olc_runtime::Input;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::errors::{InvalidArgument, raise};

/// The bytes of a C-contiguous object, which cannot move or be freed while this exists.
///
/// PyO3's own buffers ask for the elements' format, which NumPy refuses for types such as bfloat16.
pub struct Buffer<'py> {
    /// An exporter may point into the view, so that does not move either.
    view: Box<ffi::Py_buffer>,
    _py: Python<'py>,
}

impl<'py> Buffer<'py> {
    pub fn of(object: &Bound<'py, PyAny>, flags: c_int) -> PyResult<Self> {
        let mut view = Box::new(MaybeUninit::uninit());
        // SAFETY: the object is alive, and the call fills in the view unless it fails.
        unsafe {
            if ffi::PyObject_GetBuffer(object.as_ptr(), view.as_mut_ptr(), flags) != 0 {
                return Err(PyErr::fetch(object.py()));
            }
            Ok(Self { view: view.assume_init(), _py: object.py() })
        }
    }

    /// Where its bytes lie. They may be written if it was asked for so.
    pub fn memory(&self) -> NonNull<[u8]> {
        let start = NonNull::new(self.view.buf.cast()).unwrap_or(NonNull::dangling());
        NonNull::slice_from_raw_parts(start, self.view.len as usize)
    }

    pub fn addresses(&self) -> Range<usize> {
        self.view.buf.addr()..self.view.buf.addr() + self.view.len as usize
    }

    pub fn bytes(&self) -> &[u8] {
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

/// A tensor from Python: its ONNX type, its shape, and its bytes. Strings lie one after another, and each ends in a NUL.
pub struct Borrowed<'py> {
    dtype: i32,
    shape: Vec<usize>,
    pub data: Buffer<'py>,
}

impl<'py> FromPyObject<'_, 'py> for Borrowed<'py> {
    type Error = PyErr;

    fn extract(object: pyo3::Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (dtype, shape, data): (i32, _, Bound<PyAny>) = object.extract()?;
        Ok(Self { dtype, shape, data: Buffer::of(&data, ffi::PyBUF_SIMPLE)? })
    }
}

impl Borrowed<'_> {
    pub fn as_input(&self) -> Input<'_> {
        match self.dtype == ElementType::STRING.code() {
            true => Input::text(&self.shape, self.data.bytes()),
            false => Input::from_bytes(self.dtype, &self.shape, self.data.bytes()),
        }
    }

    pub fn to_tensor(&self) -> PyResult<olc::Tensor> {
        let bytes = self.data.bytes();
        let tensor = match ElementType::from_code(self.dtype) {
            Some(ElementType::STRING) => {
                olc::Tensor::from_strings(&self.shape, String::from_utf8_lossy(bytes).split_terminator('\0'))
            }
            Some(dtype) => olc::Tensor::from_bytes(dtype, &self.shape, bytes),
            None => return Err(InvalidArgument::new_err(format!("olc has no element type {}", self.dtype))),
        };
        tensor.map_err(raise)
    }
}
