//! Tensors whose contents are known.

use bytes::Bytes;
use half::{bf16, f16};

use crate::{DType, allocation};

/// One element, whatever its type: a float as the bits of an `f64`, and an integer or `Bool`
/// extended to 64 bits by its own signedness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Number(pub u64);

impl Number {
    pub fn from_float(value: f64) -> Self {
        Self(value.to_bits())
    }

    pub fn from_int(value: i64) -> Self {
        Self(value as u64)
    }

    pub fn float(self) -> f64 {
        f64::from_bits(self.0)
    }

    pub fn int(self) -> i64 {
        self.0 as i64
    }

    /// The element that memory holds as the low bytes of `bits`.
    #[inline(always)]
    pub fn decode(dtype: DType, bits: u64) -> Self {
        let spare = 64 - dtype.bits();
        match dtype {
            DType::F32 => Self::from_float(f32::from_bits(bits as u32).into()),
            DType::F16 => Self::from_float(f16::from_bits(bits as u16).to_f64()),
            DType::BF16 => Self::from_float(bf16::from_bits(bits as u16).to_f64()),
            DType::Bool => Self(u64::from(bits as u8 != 0)),
            _ if dtype.is_signed() => Self::from_int((bits << spare) as i64 >> spare),
            _ => Self(bits << spare >> spare),
        }
    }

    /// The inverse of [`Self::decode`]. It rounds a float, and leaves an integer's high bytes as they are.
    #[inline(always)]
    pub fn encode(self, dtype: DType) -> u64 {
        match dtype {
            DType::F32 => (self.float() as f32).to_bits().into(),
            DType::F16 => f16::from_f32(self.float() as f32).to_bits().into(),
            DType::BF16 => bf16::from_f32(self.float() as f32).to_bits().into(),
            _ => self.0,
        }
    }

    #[inline(always)]
    pub(crate) fn read(dtype: DType, bytes: &[u8], position: usize) -> Self {
        fn word<const N: usize>(bytes: &[u8], position: usize) -> u64 {
            let mut word = [0; 8];
            word[..N].copy_from_slice(&bytes[position * N..][..N]);
            u64::from_le_bytes(word)
        }
        Self::decode(
            dtype,
            match dtype.bytes() {
                1 => word::<1>(bytes, position),
                2 => word::<2>(bytes, position),
                4 => word::<4>(bytes, position),
                _ => word::<8>(bytes, position),
            },
        )
    }

    #[inline(always)]
    pub(crate) fn write(self, dtype: DType, bytes: &mut [u8], position: usize) {
        let word = self.encode(dtype).to_le_bytes();
        match dtype.bytes() {
            1 => bytes[position] = word[0],
            2 => bytes[position * 2..][..2].copy_from_slice(&word[..2]),
            4 => bytes[position * 4..][..4].copy_from_slice(&word[..4]),
            _ => bytes[position * 8..][..8].copy_from_slice(&word),
        }
    }
}

/// Dense, row-major and little-endian, with no alignment. Cloning shares the bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Bytes,
}

impl Tensor {
    pub fn from_numbers(dtype: DType, shape: &[usize], numbers: impl IntoIterator<Item = Number>) -> Self {
        let count: usize = shape.iter().product();
        let mut bytes = allocation::zeros(count * dtype.bytes());
        (0..count).zip(numbers).for_each(|(position, number)| number.write(dtype, &mut bytes, position));
        Self { dtype, shape: shape.to_vec(), bytes: bytes.into() }
    }

    /// A tensor of any type, with each value cast to it.
    pub fn from_floats(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Self {
        Self::from_numbers(
            dtype,
            shape,
            values.into_iter().map(|x| Number::from_float(x).cast(DType::F64, dtype)),
        )
    }

    /// A tensor of any type, with each value cast to it.
    pub fn from_ints(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = i64>) -> Self {
        Self::from_numbers(
            dtype,
            shape,
            values.into_iter().map(|x| Number::from_int(x).cast(DType::I64, dtype)),
        )
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.bytes()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The element at a row-major position.
    pub fn get(&self, position: usize) -> Number {
        Number::read(self.dtype, &self.bytes, position)
    }

    /// Every element, cast to `f64`.
    pub fn floats(&self) -> impl Iterator<Item = f64> {
        (0..self.len()).map(|position| self.get(position).cast(self.dtype, DType::F64).float())
    }

    /// Every element, cast to `i64`.
    pub fn ints(&self) -> impl Iterator<Item = i64> {
        (0..self.len()).map(|position| self.get(position).cast(self.dtype, DType::I64).int())
    }
}
