//! ONNX's element types, and how a graph carries each.

use std::fmt;

use olc_ir::DType;

use crate::{Error, Result};

macro_rules! elem_types {
    ($($variant:ident = $code:literal, $name:literal, $bits:literal, $storage:ident;)*) => {
        /// A `TensorProto.DataType`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum ElemType {
            $($variant = $code,)*
        }

        impl ElemType {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// ONNX's name for it, in lower case.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The size of an element in a file or a caller's buffer. A string is a pointer there.
            pub const fn bits(self) -> usize {
                match self { $(Self::$variant => $bits,)* }
            }

            /// The type that holds one element inside a graph. Small floats are held as their bits,
            /// and small integers as their values. No graph holds a complex number.
            pub const fn storage(self) -> DType {
                match self { $(Self::$variant => DType::$storage,)* }
            }
        }
    };
}

// Each type that the IR has comes before those that it carries.
elem_types! {
    F32 = 1, "float32", 32, F32;
    U8 = 2, "uint8", 8, U8;
    I8 = 3, "int8", 8, I8;
    U16 = 4, "uint16", 16, U16;
    I16 = 5, "int16", 16, I16;
    I32 = 6, "int32", 32, I32;
    I64 = 7, "int64", 64, I64;
    Bool = 9, "bool", 8, Bool;
    F16 = 10, "float16", 16, F16;
    F64 = 11, "float64", 64, F64;
    U32 = 12, "uint32", 32, U32;
    U64 = 13, "uint64", 64, U64;
    BF16 = 16, "bfloat16", 16, BF16;
    String = 8, "string", 64, U64;
    Complex64 = 14, "complex64", 64, F32;
    Complex128 = 15, "complex128", 128, F64;
    F8E4M3FN = 17, "float8e4m3fn", 8, U8;
    F8E4M3FNUZ = 18, "float8e4m3fnuz", 8, U8;
    F8E5M2 = 19, "float8e5m2", 8, U8;
    F8E5M2FNUZ = 20, "float8e5m2fnuz", 8, U8;
    U4 = 21, "uint4", 4, U8;
    I4 = 22, "int4", 4, I8;
    F4E2M1 = 23, "float4e2m1", 4, U8;
    F8E8M0 = 24, "float8e8m0", 8, U8;
    U2 = 25, "uint2", 2, U8;
    I2 = 26, "int2", 2, I8;
    F6E2M3 = 27, "float6e2m3", 6, U8;
    F6E3M2 = 28, "float6e3m2", 6, U8;
}

impl ElemType {
    pub const fn code(self) -> i32 {
        self as i32
    }

    pub fn from_code(code: i32) -> Option<Self> {
        Self::ALL.iter().copied().find(|elem| elem.code() == code)
    }

    /// The type with this code, if a graph can hold it.
    pub fn supported(code: i64) -> Result<Self> {
        match i32::try_from(code).ok().and_then(Self::from_code) {
            Some(elem @ (Self::Complex64 | Self::Complex128)) => {
                Err(Error::unsupported(format!("has elements of type {elem}, which olc lacks")))
            }
            Some(elem) => Ok(elem),
            None => Err(Error::invalid(format!("has the unknown element type {code}"))),
        }
    }

    /// Whether the IR has this very type, so that its arithmetic applies.
    pub fn is_native(self) -> bool {
        Self::from(self.storage()) == self
    }

    /// Whether several elements share a byte in a file or a caller's buffer.
    pub const fn is_packed(self) -> bool {
        self.bits() < 8
    }

    /// The type of the IR tensor that holds a file's or a caller's bytes.
    pub const fn outer_storage(self) -> DType {
        if self.is_packed() { DType::U8 } else { self.storage() }
    }

    /// The size of `count` elements in a file or a caller's buffer.
    pub const fn bytes_for(self, count: usize) -> usize {
        (count * self.bits()).div_ceil(8)
    }
}

impl From<DType> for ElemType {
    fn from(dtype: DType) -> Self {
        *Self::ALL.iter().find(|elem| elem.storage() == dtype).expect("ONNX has every type of the IR")
    }
}

impl fmt::Display for ElemType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
