//! The types of values.

use crate::DType;

/// What one lane of a register holds. Other types exist only in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Elem {
    Bool,
    /// This and `I16` are the narrow lanes, which only vectors have.
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
    /// An address, which is always a scalar. It can be offset, selected and compared for equality, and its only
    /// constant is null.
    Ptr,
}

impl Elem {
    /// The lane that a load of `dtype` fills, unless it asks for a narrow one. A stored `Bool` is a byte like any other.
    pub const fn holding(dtype: DType) -> Self {
        match dtype {
            DType::I64 | DType::U64 => Self::I64,
            DType::F16 | DType::BF16 | DType::F32 => Self::F32,
            DType::F64 => Self::F64,
            _ => Self::I32,
        }
    }

    /// The memory format that keeps a lane whole. No [`Access`] takes a pointer, but this has room for any.
    pub const fn dtype(self) -> DType {
        match self {
            Self::Bool => DType::Bool,
            Self::I8 => DType::I8,
            Self::I16 => DType::I16,
            Self::I32 => DType::I32,
            Self::I64 => DType::I64,
            Self::F32 => DType::F32,
            Self::F64 => DType::F64,
            Self::Ptr => DType::U64,
        }
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub const fn is_int(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    pub const fn is_narrow(self) -> bool {
        matches!(self, Self::I8 | Self::I16)
    }

    /// The integer that has so many bytes.
    pub const fn int_of(bytes: usize) -> Self {
        match bytes {
            1 => Self::I8,
            2 => Self::I16,
            4 => Self::I32,
            8 => Self::I64,
            _ => panic!("no integer has this size"),
        }
    }

    /// What a lane keeps of `bits`, zero-extended.
    pub const fn truncate(self, bits: u64) -> u64 {
        match self {
            Self::Bool => bits & 1,
            Self::I8 => bits as u8 as u64,
            Self::I16 => bits as u16 as u64,
            Self::I32 | Self::F32 => bits as u32 as u64,
            Self::I64 | Self::F64 | Self::Ptr => bits,
        }
    }

    /// The bits of a lane, sign-extended if it is an integer.
    pub const fn signed(self, bits: u64) -> i64 {
        match self {
            Self::I8 => bits as i8 as i64,
            Self::I16 => bits as i16 as i64,
            Self::I32 => bits as i32 as i64,
            _ => bits as i64,
        }
    }
}

/// A scalar (one lane) or a vector.
///
/// Every vector of a function is exactly [`Function::vector_bits`] wide. A vector of `Bool` is a
/// mask, and has the lane count of the vectors that it guards. There is no arithmetic on vectors
/// of `I64`: they are only loaded, stored, selected, shuffled, combined bitwise and bitcast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub elem: Elem,
    pub lanes: u8,
}

impl Type {
    pub const BOOL: Self = Self::scalar(Elem::Bool);
    pub const I32: Self = Self::scalar(Elem::I32);
    pub const I64: Self = Self::scalar(Elem::I64);
    pub const F32: Self = Self::scalar(Elem::F32);
    pub const F64: Self = Self::scalar(Elem::F64);
    pub const PTR: Self = Self::scalar(Elem::Ptr);

    pub const fn scalar(elem: Elem) -> Self {
        Self { elem, lanes: 1 }
    }

    pub const fn is_vector(self) -> bool {
        self.lanes > 1
    }

    /// The same lanes, holding something else.
    pub const fn of(self, elem: Elem) -> Self {
        Self { elem, ..self }
    }

    pub const fn with_lanes(self, lanes: u8) -> Self {
        Self { lanes, ..self }
    }

    /// The scalar that goes into a lane, or comes out of one. A narrow lane is the low bits of an `I32`.
    pub const fn lane_scalar(self) -> Self {
        if self.elem.is_narrow() { Self::I32 } else { self.with_lanes(1) }
    }

    /// The size of a type that is no mask.
    pub const fn bytes(self) -> usize {
        self.elem.dtype().bytes() * self.lanes as usize
    }

    /// The vector of `elem` that is as wide as this one. Neither is a mask.
    pub const fn reinterpreted(self, elem: Elem) -> Self {
        Self { elem, lanes: (self.bytes() / elem.dtype().bytes()) as u8 }
    }

    /// The integer that has a bit for each lane of this mask.
    pub const fn mask_bits(self) -> Self {
        if self.lanes > 32 { Self::I64 } else { Self::I32 }
    }
}
