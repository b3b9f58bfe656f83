//! The types of values.

use crate::DType;

/// What one lane of a register holds. Narrower types exist only in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Elem {
    Bool,
    I32,
    I64,
    F32,
    F64,
    /// An address, which is always a scalar. It can be offset, selected and compared for equality, and its only
    /// constant is null.
    Ptr,
}

impl Elem {
    /// The lane that a load of `dtype` fills. A stored `Bool` is a byte like any other.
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
        matches!(self, Self::I32 | Self::I64)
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
}
