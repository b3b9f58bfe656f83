//! What the printer and the parser of the kernel IR must agree on: the names of operations, and the types of literals.

use std::fmt;

use super::{
    Binary, ByteOp, CacheLevel, Cond, DataId, Elem, Libm, Op, Saturate, StackSlot, Type, Unary, Value,
};
use crate::text::{Keyword, Parser, Printer, Result, Spelling, Syntax, keywords, numbered};

numbered!(StackSlot, "stack", "a stack slot");
numbered!(DataId, "data", "a table");

keywords!(Elem, "a type": Bool "bool", I8 "i8", I16 "i16", I32 "i32", I64 "i64", F32 "f32", F64 "f64", Ptr "ptr");
keywords!(CacheLevel, "`l1` or `l2`": L1 "l1", L2 "l2");
keywords!(Saturate, "`signed` or `unsigned`": Signed "signed", Unsigned "unsigned");
keywords!(Cond, "a comparison": Eq "eq", Ne "ne", Lt "lt", Le "le", ULt "ult", ULe "ule");
keywords!(Unary, "an operation":
    Neg "neg", Abs "abs", Not "not", Sqrt "sqrt", Floor "floor", Ceil "ceil", Trunc "trunc",
    RoundEven "round_even", RoundF16 "round_f16", RoundBF16 "round_bf16",
);
keywords!(Binary, "an operation":
    Add "add", Sub "sub", Mul "mul", Div "div", Rem "rem", UDiv "udiv", URem "urem", Min "min", Max "max",
    UMin "umin", UMax "umax", AddSat "add_sat", SubSat "sub_sat", UAddSat "uadd_sat", USubSat "usub_sat",
    UAverage "uaverage", MulHigh "mul_high", UMulHigh "umul_high", MulHighRound "mul_high_round",
    And "and", Or "or", Xor "xor", Shl "shl", Shr "shr", UShr "ushr", Scale "scale",
);
keywords!(ByteOp, "an operation on bytes":
    Greater "gt", LookUp "look_up", ZipLow "zip_low", ZipHigh "zip_high", Narrow "narrow",
);
keywords!(Libm, "a function of the maths library":
    Exp "exp", Log "log", Tanh "tanh", Erf "erf", Sin "sin", Cos "cos", Tan "tan", Asin "asin", Acos "acos",
    Atan "atan", Sinh "sinh", Cosh "cosh", Asinh "asinh", Acosh "acosh", Atanh "atanh", Pow "pow", Fmod "fmod",
);

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.elem.keyword())?;
        if self.lanes == 1 { Ok(()) } else { write!(f, "x{}", self.lanes) }
    }
}

impl Type {
    /// As in `f32` or `f32x8`.
    pub(super) fn named(word: &str) -> Option<Self> {
        let (elem, lanes) = word.split_once('x').unwrap_or((word, "1"));
        Some(Self { elem: Elem::from_keyword(elem)?, lanes: lanes.parse().ok()? })
    }

    /// That of a literal with no suffix: what its place expects, if it looks like that, and else a scalar.
    pub(super) fn of_literal(spelling: Spelling, expected: Option<Self>) -> Self {
        let looks_right = |ty: &Self| match spelling {
            Spelling::Bool => ty.elem == Elem::Bool,
            Spelling::Integer => ty.elem.is_int(),
            Spelling::Float => ty.elem.is_float(),
        };
        expected.filter(looks_right).unwrap_or(match spelling {
            Spelling::Bool => Self::BOOL,
            Spelling::Integer => Self::I64,
            Spelling::Float => Self::F32,
        })
    }
}

impl Syntax for Type {
    fn print(&self, _: &Printer) -> String {
        self.to_string()
    }

    fn parse(parser: &mut Parser) -> Result<Self> {
        parser.word("a type, such as `i64` or `f32x8`", Self::named)
    }
}

impl Op {
    /// The operation that is written as this name and a list of these operands.
    pub(super) fn named(name: &str, operands: &[Value]) -> Option<Self> {
        Some(match (name, operands) {
            ("fma", &[a, b, c]) => Self::Fma(a, b, c),
            ("select", &[cond, a, b]) => Self::Select(cond, a, b),
            ("convert", &[a]) => Self::Convert(a),
            ("pack_bytes", &[a, b, c, d]) => Self::PackBytes(Saturate::Unsigned, [a, b, c, d]),
            ("pack_signed_bytes", &[a, b, c, d]) => Self::PackBytes(Saturate::Signed, [a, b, c, d]),
            ("widen_low" | "widen_high" | "uwiden_low" | "uwiden_high", &[vector]) => {
                Self::Widen { vector, high: name.ends_with("high"), signed: !name.starts_with('u') }
            }
            ("bitcast", &[a]) => Self::Bitcast(a),
            ("splat", &[a]) => Self::Splat(a),
            ("permute", &[a, index]) => Self::Permute(a, index),
            ("mask_bits", &[mask]) => Self::MaskBits(mask),
            ("first_lanes", &[count]) => Self::FirstLanes(count),
            ("offset", &[pointer, bytes]) => Self::Offset(pointer, bytes),
            ("ptr_to_int", &[pointer]) => Self::PointerToInt(pointer),
            ("int_to_ptr", &[address]) => Self::IntToPointer(address),
            (_, &[a]) => Self::Unary(Unary::from_keyword(name)?, a),
            (_, &[a, b]) if let Some(cond) = Cond::from_keyword(name) => Self::Compare(cond, a, b),
            (_, &[a, b]) => Self::Binary(Binary::from_keyword(name)?, a, b),
            _ => return None,
        })
    }
}

/// The type that the next operand of the operation `name` is expected to have, after `earlier` ones.
pub(super) fn expected_operand(name: &str, result: Type, earlier: &[Type]) -> Option<Type> {
    if Cond::from_keyword(name).is_some() { earlier.first().copied() } else { Some(result) }
}
