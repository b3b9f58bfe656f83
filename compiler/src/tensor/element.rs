//! The public face of ONNX's element types.

use std::fmt;

use olc_onnx::ElemType;

/// The type of a tensor's elements. It prints as in `float32`.
///
/// Those without a constant here, such as 8-bit floats and 4-bit integers, come from [`Self::from_code`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ElementType(pub(crate) ElemType);

macro_rules! constants {
    ($($name:ident = $variant:ident),*) => {$(
        #[doc = concat!("`", stringify!($variant), "`.")]
        pub const $name: Self = Self(ElemType::$variant);
    )*};
}

impl ElementType {
    constants!(F16 = F16, BF16 = BF16, F32 = F32, F64 = F64, BOOL = Bool, STRING = String);
    constants!(I8 = I8, I16 = I16, I32 = I32, I64 = I64, U8 = U8, U16 = U16, U32 = U32, U64 = U64);

    /// The type with this `TensorProto.DataType`, if olc has it.
    pub fn from_code(code: i32) -> Option<Self> {
        ElemType::supported(code.into()).ok().map(Self)
    }

    /// Its `TensorProto.DataType`, which the C interface uses too.
    pub fn code(self) -> i32 {
        self.0.code()
    }

    /// The size of one element. Those under 8 bits are packed, and a string is a pointer.
    pub fn bits(self) -> usize {
        self.0.bits()
    }

    pub(crate) fn is_float(self) -> bool {
        self.0.name().contains("float")
    }

    /// The nearest type that NumPy has, which holds all its values.
    pub(crate) fn in_numpy(self) -> Self {
        match self {
            Self::BF16 => Self::F32,
            _ if self.0.is_native() || self == Self::STRING => self,
            _ if self.is_float() => Self::F32,
            _ => Self(self.0.storage().into()),
        }
    }

    pub(crate) fn is_signed_integer(self) -> bool {
        self.0.storage().is_signed()
    }

    /// The size of a tensor's data, unless no memory could hold it.
    pub(crate) fn bytes_for(self, shape: &[usize]) -> Option<usize> {
        shape.iter().try_fold(self.bits(), |bits, &size| bits.checked_mul(size)).map(|bits| bits.div_ceil(8))
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
