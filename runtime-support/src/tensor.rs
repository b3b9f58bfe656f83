//! The tensors that go into and come out of a session.

use std::ffi::{CStr, CString};
use std::ptr::{self, NonNull};
use std::slice;

use crate::memory::Memory;
use crate::{Error, abi};

pub(crate) const STRING: i32 = 8;

/// The alignment of an element of an ONNX type, which for a number is also its size in whole bytes.
fn alignment(dtype: i32) -> usize {
    const FLOAT16: i32 = 10;
    const BFLOAT16: i32 = 16;
    match dtype {
        f64::DTYPE | i64::DTYPE | u64::DTYPE => 8,
        f32::DTYPE | i32::DTYPE | u32::DTYPE => 4,
        FLOAT16 | BFLOAT16 | i16::DTYPE | u16::DTYPE => 2,
        _ => 1,
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that is an ONNX element type. Tensors of other types travel as bytes.
///
/// The `half` feature adds `half::f16` and `half::bf16`.
pub trait Element: Copy + sealed::Sealed {
    /// Its `TensorProto.DataType`.
    const DTYPE: i32;
}

macro_rules! elements {
    ($($ty:ty = $dtype:literal),*) => {$(
        impl sealed::Sealed for $ty {}
        impl Element for $ty {
            const DTYPE: i32 = $dtype;
        }
    )*};
}

elements!(
    f32 = 1,
    u8 = 2,
    i8 = 3,
    u16 = 4,
    i16 = 5,
    i32 = 6,
    i64 = 7,
    bool = 9,
    f64 = 11,
    u32 = 12,
    u64 = 13
);
#[cfg(feature = "half")]
elements!(half::f16 = 10, half::bf16 = 16);

/// A borrowed, dense, row-major tensor. The model checks its type, shape and length when it runs.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    dtype: i32,
    shape: &'a [usize],
    data: Data<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Data<'a> {
    Bytes(&'a [u8]),
    Strings(&'a [CString]),
    /// Strings one after another, each of which ends in a NUL.
    Text(&'a [u8]),
}

impl<'a> Input<'a> {
    /// A tensor of numbers or booleans.
    pub fn new<T: Element>(shape: &'a [usize], elements: &'a [T]) -> Self {
        // SAFETY: no element type has padding.
        let bytes = unsafe { slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) };
        Self::from_bytes(T::DTYPE, shape, bytes)
    }

    /// A tensor of any `TensorProto.DataType` but strings, laid out as ONNX's `raw_data`.
    /// Bytes that are not aligned for the type are copied on each run.
    pub fn from_bytes(dtype: i32, shape: &'a [usize], bytes: &'a [u8]) -> Self {
        Self { dtype, shape, data: Data::Bytes(bytes) }
    }

    /// A tensor of UTF-8 strings.
    pub fn strings(shape: &'a [usize], strings: &'a [CString]) -> Self {
        Self { dtype: STRING, shape, data: Data::Strings(strings) }
    }

    /// A tensor of the UTF-8 strings in `text`, each of which ends in a NUL.
    #[doc(hidden)]
    pub fn text(shape: &'a [usize], text: &'a [u8]) -> Self {
        Self { dtype: STRING, shape, data: Data::Text(text) }
    }

    /// The C form of the input at position `input`, which may point into `staging`.
    pub(crate) fn lend(&self, input: usize, staging: &mut Memory) -> Result<abi::Tensor, Error> {
        let mut tensor =
            abi::Tensor { dtype: self.dtype, rank: self.shape.len() as i32, ..Default::default() };
        if self.shape.len() > abi::MAX_RANK || self.shape.iter().any(|&size| i64::try_from(size).is_err()) {
            return Err(Error::InputShape { input, shape: self.shape.to_vec() });
        }
        tensor.shape.iter_mut().zip(self.shape).for_each(|(to, &size)| *to = size as i64);
        (tensor.buffer.data, tensor.buffer.capacity) = match self.data {
            Data::Bytes(_) if self.dtype == STRING => return Err(Error::StringBytes { input }),
            Data::Bytes(bytes) if bytes.as_ptr().addr().is_multiple_of(alignment(self.dtype)) => {
                (bytes.as_ptr().cast_mut().cast(), bytes.len())
            }
            Data::Bytes(bytes) => stage(staging, bytes.len(), bytes.iter().copied())?,
            Data::Strings(strings) => {
                stage(staging, strings.len(), strings.iter().map(|string| element_of(string)))?
            }
            Data::Text(mut text) => {
                let count = self.shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size));
                let most = count.min(text.len());
                let next = || {
                    let string = CStr::from_bytes_until_nul(text).ok()?;
                    text = &text[string.count_bytes() + 1..];
                    Some(element_of(string))
                };
                stage(staging, most, std::iter::from_fn(next))?
            }
        };
        Ok(tensor)
    }
}

/// A string as an element of a tensor, which has 64 bits even where a pointer has fewer.
fn element_of(string: &CStr) -> u64 {
    string.as_ptr().expose_provenance() as u64
}

/// Copies `most` items, or all if there are fewer, and returns their address and size.
fn stage<T>(
    staging: &mut Memory,
    most: usize,
    items: impl Iterator<Item = T>,
) -> Result<(*mut std::ffi::c_void, usize), Error> {
    staging.reserve(most * size_of::<T>())?;
    let data = staging.lend().data;
    let mut count = 0;
    for item in items.take(most) {
        // SAFETY: the memory is aligned to a cache line, and has room for `most` items.
        unsafe { data.cast::<T>().add(count).write(item) };
        count += 1;
    }
    Ok((data, count * size_of::<T>()))
}

/// A dense, row-major tensor that a model wrote, aligned to 64 bytes.
#[derive(Debug)]
pub struct Output {
    pub(crate) memory: Memory,
    dtype: i32,
    shape: Vec<usize>,
    bytes: usize,
    strings: Vec<CString>,
}

impl Output {
    #[doc(hidden)]
    pub fn empty(dtype: i32) -> Self {
        Self { memory: Memory::default(), dtype, shape: Vec::new(), bytes: 0, strings: Vec::new() }
    }

    /// One that a run writes to the caller's `memory`, unless that is too small.
    ///
    /// # Safety
    ///
    /// The memory must be aligned for the output's elements, and writable for as long as the result exists. It may
    /// overlap no input but that of its own state pair, and then it must start where that does.
    #[doc(hidden)]
    pub unsafe fn over(memory: NonNull<[u8]>) -> Self {
        // SAFETY: as the caller promises.
        Self { memory: unsafe { Memory::borrow(memory) }, ..Self::empty(0) }
    }

    /// The memory that it holds, of which the first [bytes](Self::bytes) are its elements.
    #[doc(hidden)]
    pub fn memory(&self) -> NonNull<[u8]> {
        self.memory.whole()
    }

    /// Adds zeros to a tensor of numbers, until it has `size` along `axis`.
    pub(crate) fn lengthen(&mut self, axis: usize, size: usize) -> Result<(), Error> {
        if size <= self.shape[axis] {
            return Ok(());
        }
        let mut shape = self.shape.clone();
        shape[axis] = size;
        let mut longer = Self::empty(self.dtype);
        longer.extend_with_zeros(&shape)?;
        if self.bytes > 0 {
            let rows: usize = shape[..axis].iter().product();
            // SAFETY: that many bytes of its own memory have just been zeroed.
            let target =
                unsafe { slice::from_raw_parts_mut(longer.memory.lend().data.cast::<u8>(), longer.bytes) };
            let pairs = target
                .chunks_exact_mut(longer.bytes / rows)
                .zip(self.bytes().chunks_exact(self.bytes / rows));
            pairs.for_each(|(new, old)| new[..old.len()].copy_from_slice(old));
        }
        *self = longer;
        Ok(())
    }

    /// Gives a tensor of numbers a new shape. Its bytes stay, and any that it lacks are zero.
    pub(crate) fn extend_with_zeros(&mut self, shape: &[usize]) -> Result<(), Error> {
        let bytes = shape.iter().fold(alignment(self.dtype), |bytes, &size| bytes.saturating_mul(size));
        let kept = self.bytes.min(bytes);
        self.memory.extend(bytes, kept)?;
        // SAFETY: the memory has room for `bytes`.
        unsafe { self.memory.lend().data.cast::<u8>().add(kept).write_bytes(0, bytes - kept) };
        self.shape = shape.to_vec();
        self.bytes = bytes;
        Ok(())
    }

    /// Takes on what the model wrote. Strings are copied, since they may point into the inputs.
    ///
    /// # Safety
    ///
    /// `tensor` must be this output, from a call that has just succeeded.
    pub(crate) unsafe fn accept(&mut self, tensor: &abi::Tensor) {
        self.dtype = tensor.dtype;
        self.bytes = tensor.buffer.needed;
        self.shape.clear();
        self.shape.extend(tensor.shape[..tensor.rank as usize].iter().map(|&size| size as usize));
        self.strings.clear();
        if self.dtype == STRING {
            let count = std::mem::take(&mut self.bytes) / size_of::<u64>();
            // SAFETY: the model wrote that many pointers, to strings that are still alive.
            unsafe {
                let elements = slice::from_raw_parts(self.memory.as_ptr().cast::<u64>(), count);
                let pointers = elements.iter().map(|&element| ptr::with_exposed_provenance(element as usize));
                self.strings.extend(pointers.map(|pointer| CStr::from_ptr(pointer).to_owned()));
            }
        }
    }

    /// Its `TensorProto.DataType`.
    pub fn dtype(&self) -> i32 {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, laid out as ONNX's `raw_data`. It is empty for strings.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: an output is visible only once this many bytes have been written.
        unsafe { slice::from_raw_parts(self.memory.as_ptr(), self.bytes) }
    }

    /// The elements, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        let bytes = self.bytes();
        let valid =
            self.dtype == T::DTYPE && (T::DTYPE != bool::DTYPE || bytes.iter().all(|&byte| byte <= 1));
        // SAFETY: the memory is aligned, booleans were checked, and any bits are a number.
        valid.then(|| unsafe { slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len() / size_of::<T>()) })
    }

    /// The elements, if they are strings.
    pub fn strings(&self) -> Option<&[CString]> {
        (self.dtype == STRING).then_some(&self.strings)
    }

    /// The same tensor, as an input for another session.
    pub fn as_input(&self) -> Input<'_> {
        let data = self.strings().map_or(Data::Bytes(self.bytes()), Data::Strings);
        Input { dtype: self.dtype, shape: &self.shape, data }
    }
}
