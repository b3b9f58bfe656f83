//! The tensors that go into and come out of a model.

mod compare;
mod element;
mod files;
mod npy;
mod npz;
mod values;

use std::ffi::CString;
use std::{fmt, slice};

pub(crate) use compare::{Tolerance, last_place};
pub use element::ElementType;
pub(crate) use files::TensorFile;
use olc_ir::allocation;
use olc_runtime::{Input, Output};

use crate::{Element, Error, Result};
use olc_onnx::TensorData;

/// The unit of a tensor's memory, so that vector loads do not straddle cache lines.
#[derive(Clone, Copy, PartialEq)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// A dense, row-major array that owns its elements.
///
/// ```
/// let tensor = olc::Tensor::new(&[2, 2], &[1.0_f32, 2.0, 3.0, 4.0])?;
/// assert_eq!(tensor.dtype(), olc::ElementType::F32);
/// assert_eq!(tensor.as_slice::<f32>()?[2], 3.0);
/// assert!(tensor.as_slice::<i32>().is_err());
/// # Ok::<(), olc::Error>(())
/// ```
///
/// Two are equal if they have the same type, shape and bits.
#[derive(Clone, PartialEq)]
pub struct Tensor {
    dtype: ElementType,
    shape: Vec<usize>,
    /// Padded with zeros. A `bool` is 0 or 1.
    lines: Vec<Line>,
    size: usize,
    strings: Vec<CString>,
}

impl Tensor {
    /// Copies numbers or booleans. Their count must be the product of `shape`.
    pub fn new<T: Element>(shape: &[usize], elements: &[T]) -> Result<Self> {
        // SAFETY: no element type has padding.
        let bytes = unsafe { slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) };
        Self::from_bytes(ElementType::from_code(T::DTYPE).expect("an element is an ONNX type"), shape, bytes)
    }

    /// Copies elements of any type but strings, laid out as ONNX's `raw_data`.
    pub fn from_bytes(dtype: ElementType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        if dtype == ElementType::STRING {
            return Err(Error::InvalidTensor("strings cannot be made from bytes".into()));
        }
        if dtype.bytes_for(shape) != Some(bytes.len()) {
            let size = bytes.len();
            return Err(Error::InvalidTensor(format!("{size} bytes are not the size of {dtype}{shape:?}")));
        }
        Self::filled(dtype, shape, |own| own.copy_from_slice(bytes))
    }

    /// A tensor of any type but strings, whose bytes `fill` writes.
    pub(crate) fn filled(dtype: ElementType, shape: &[usize], fill: impl FnOnce(&mut [u8])) -> Result<Self> {
        let too_large =
            || Error::OutOfMemory(format!("memory ran out: {dtype}{shape:?} is too large to make"));
        let size = dtype.bytes_for(shape).ok_or_else(too_large)?;
        let count = size.div_ceil(size_of::<Line>());
        let mut lines = allocation::try_with_capacity(count).map_err(|_| too_large())?;
        lines.resize(count, Line([0; _]));
        // SAFETY: the lines have no padding, and hold at least `size` bytes.
        let bytes = unsafe { slice::from_raw_parts_mut(lines.as_mut_ptr().cast::<u8>(), size) };
        fill(bytes);
        if dtype == ElementType::BOOL {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(Self { dtype, shape: shape.into(), lines, size, strings: Vec::new() })
    }

    /// Copies strings, none of which may hold a NUL character.
    pub fn from_strings(shape: &[usize], strings: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let strings: Result<Vec<_>, _> =
            strings.into_iter().map(|text| CString::new(text.as_ref())).collect();
        let strings = strings.map_err(|_| Error::InvalidTensor("a string holds a NUL character".into()))?;
        if ElementType::U8.bytes_for(shape) != Some(strings.len()) {
            return Err(Error::InvalidTensor(format!("{} strings do not fill {shape:?}", strings.len())));
        }
        Ok(Self { dtype: ElementType::STRING, shape: shape.into(), lines: Vec::new(), size: 0, strings })
    }

    /// The type of its elements.
    pub fn dtype(&self) -> ElementType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Its elements, which must be of type `T`.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        if self.dtype.code() != T::DTYPE {
            let wanted = std::any::type_name::<T>();
            return Err(Error::InvalidTensor(format!(
                "a tensor of {} cannot be read as {wanted}",
                self.dtype
            )));
        }
        // SAFETY: the lines are aligned for any element, a `bool` is 0 or 1, and any bits are a number.
        Ok(unsafe { slice::from_raw_parts(self.lines.as_ptr().cast(), self.len()) })
    }

    /// Its elements, laid out as ONNX's `raw_data`. It is empty for strings.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the lines have no padding, and hold at least `size` bytes.
        unsafe { slice::from_raw_parts(self.lines.as_ptr().cast(), self.size) }
    }

    /// Its elements, if they are strings.
    pub fn strings(&self) -> Option<Vec<&str>> {
        let strings = self.strings.iter().map(|text| text.to_str().expect("it was made from a `str`"));
        (self.dtype == ElementType::STRING).then(|| strings.collect())
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// As in `float32[1, 64]`.
    pub(crate) fn signature(&self) -> String {
        format!("{}{:?}", self.dtype, self.shape)
    }

    pub(crate) fn as_input(&self) -> Input<'_> {
        match self.dtype {
            ElementType::STRING => Input::strings(&self.shape, &self.strings),
            dtype => Input::from_bytes(dtype.code(), &self.shape, self.bytes()),
        }
    }

    pub(crate) fn from_output(output: &Output) -> Result<Self> {
        let dtype = ElementType::from_code(output.dtype()).expect("a model gives only types that olc has");
        match output.strings() {
            Some(strings) => {
                Self::from_strings(output.shape(), strings.iter().map(|text| text.to_string_lossy()))
            }
            None => Self::from_bytes(dtype, output.shape(), output.bytes()),
        }
    }

    /// The form that the importer and the interpreter use.
    pub(crate) fn to_data(&self) -> TensorData {
        let elem = self.dtype.0;
        let bytes = self.bytes().to_vec().into();
        let tensor = olc_ir::Tensor { dtype: elem.outer_storage(), shape: self.shape.clone(), bytes };
        let strings = self.strings.iter().map(|text| text.as_bytes().to_vec().into()).collect();
        TensorData { name: String::new(), elem, tensor, strings }
    }

    pub(crate) fn from_data(TensorData { elem, tensor, strings, .. }: &TensorData) -> Result<Self> {
        match ElementType(*elem) {
            ElementType::STRING => {
                Self::from_strings(&tensor.shape, strings.iter().map(|text| String::from_utf8_lossy(text)))
            }
            dtype => Self::from_bytes(dtype, &tensor.shape, &tensor.bytes),
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.signature(), self.preview())
    }
}
