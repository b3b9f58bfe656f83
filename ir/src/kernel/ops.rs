//! The operations of the kernel IR. Each works lane by lane unless it says otherwise.

use std::ops::RangeInclusive;

use smallvec::{SmallVec, smallvec};

use super::{DataId, Libm, StackSlot, Value};
use crate::{DType, Dot};

/// Consecutive elements in memory, at `address + offset` bytes, with no alignment promised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// Widened on loading, by its own signedness: to [`Elem::holding`](super::Elem::holding), or if it is no float,
    /// to a narrow lane that has room for it.
    pub format: DType,
    /// A pointer.
    pub address: Value,
    pub offset: i32,
    /// For vectors only. Lanes that are off touch no memory, and load as zero.
    pub mask: Option<Value>,
}

impl Access {
    pub fn new(format: DType, address: Value, offset: i32) -> Self {
        Self { format, address, offset, mask: None }
    }

    pub fn masked(self, mask: Option<Value>) -> Self {
        Self { mask, ..self }
    }
}

/// The start of each [block](ByteOp::BLOCK) of a vector, at a place of its own in memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Blocks {
    /// One for each block, in order.
    pub places: Box<[Place]>,
    /// How many of each block's bytes are in memory.
    pub bytes: u8,
}

/// `offset` bytes past the pointer `address`, with no alignment promised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub address: Value,
    pub offset: i32,
}

impl Blocks {
    /// The formats and masks of the accesses are ignored.
    pub fn new(places: &[Access], bytes: u8) -> Self {
        let place = |access: &Access| Place { address: access.address, offset: access.offset };
        Self { places: places.iter().map(place).collect(), bytes }
    }

    pub fn addresses(&self) -> impl Iterator<Item = Value> {
        self.places.iter().map(|place| place.address)
    }

    /// The bytes at each place.
    pub fn accesses(&self) -> impl Iterator<Item = Access> {
        self.places.iter().map(|place| Access::new(DType::U8, place.address, place.offset))
    }
}

/// One of `count` sequences whose elements take turns in memory, as the colours of pixels do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Channel {
    pub index: u8,
    pub count: u8,
}

impl Channel {
    /// How many there can be.
    pub const COUNTS: RangeInclusive<usize> = 2..=4;
    /// The least that the elements of each channel of a vector take in memory.
    pub const LEAST_BYTES: usize = 8;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CacheLevel {
    L1,
    L2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Integers and floats.
    Neg,
    Abs,
    /// Integers and `Bool`.
    Not,
    /// The rest take floats.
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    /// The `F32` nearest to the operand that f16 can hold.
    RoundF16,
    RoundBF16,
}

/// Both operands have the result's type. Integers wrap, and are signed unless the name starts with `U`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers round towards zero. Their divisor is never 0, nor -1 under the least value.
    Div,
    /// Integers only, with the dividend's sign and the limits of `Div`.
    Rem,
    UDiv,
    URem,
    /// `if a < b { a } else { b }`, so a NaN on either side gives `b`. Of two zeros, it may give either.
    Min,
    /// `if a > b { a } else { b }`.
    Max,
    /// Integers only.
    UMin,
    UMax,
    /// These four saturate. They and `UAverage` take narrow lanes.
    AddSat,
    SubSat,
    UAddSat,
    USubSat,
    /// `(a + b + 1) >> 1`, with no overflow.
    UAverage,
    /// The high half of the full product, for `I16` and `I32`.
    MulHigh,
    UMulHigh,
    /// `(a * b + 2^14) >> 15`, for `I16`. The result is arbitrary if both operands are the least value.
    MulHighRound,
    /// Integers and `Bool`.
    And,
    Or,
    Xor,
    /// The count is less than the lane's width.
    Shl,
    Shr,
    UShr,
    /// `a * 2^b` with one rounding, for `F32`. `b` is a whole number within ±252, or `a` is NaN.
    Scale,
}

/// On floats, only `Ne` holds when an operand is NaN. `Bool`s are not compared, and pointers
/// only by `Eq` and `Ne`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cond {
    Eq,
    Ne,
    Lt,
    Le,
    ULt,
    ULe,
}

/// The integers to which [`Op::Narrow`] and [`Op::PackBytes`] limit their lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Saturate {
    Signed,
    Unsigned,
}

impl Saturate {
    pub fn to(dtype: DType) -> Self {
        if dtype.is_signed() { Self::Signed } else { Self::Unsigned }
    }
}

/// Works on the bytes that vectors of `I8` or `I32` hold, the lowest of a lane first. No byte leaves its block of 16.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ByteOp {
    /// All ones where the first is the greater as a signed byte, and else zero.
    Greater,
    /// The bytes of the first that the low four bits of those of the second pick, or zero for a negative one.
    LookUp,
    /// The bytes of the first halves of both, or of the second halves, in turn.
    ZipLow,
    ZipHigh,
    /// The 16-bit integers of the first and then of the second, saturated to signed bytes.
    Narrow,
}

impl ByteOp {
    pub const BLOCK: usize = 16;
}

/// Defines one value, whose type the function records.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// These bits, zero-extended from the lane's width, in every lane. A true `Bool` is 1.
    /// Constants cost no register: a back end makes each again where it is used.
    Const(u64),
    /// A vector constant with bits of its own in each lane.
    Lanes(Box<[u64]>),
    Unary(Unary, Value),
    Binary(Binary, Value, Value),
    /// `a * b + c` on floats, with one rounding if the machine has FMA.
    Fma(Value, Value, Value),
    /// The accumulator, then the two packed operands, which are `I32`. Vectors only.
    Dot(Dot, Value, Value, Value),
    /// Like `Dot`, but each block of four lanes is a 2x2 matrix, row by row. Lane `2 * i + j` of the accumulator takes
    /// the products of row `i` of the first operand with row `j` of the second.
    Matrix(Dot, Value, Value, Value),
    Bytes(ByteOp, Value, Value),
    Compare(Cond, Value, Value),
    /// `if cond { a } else { b }`. The condition has the lanes of `a`, which may be `Bool` too.
    Select(Value, Value, Value),
    /// Between any two of the number types, with integers as signed. A float that does not fit an
    /// integer once truncated gives an arbitrary one. Vectors convert between `I32` and `F32` only.
    Convert(Value),
    /// The lanes of four vectors of `F32`, in order, as the bytes of one vector of `I32`. Each is truncated
    /// and saturated, and NaN gives 0.
    PackBytes(Saturate, [Value; 4]),
    /// The signed lanes of two vectors of `I32` or `I16`, in order, saturated to lanes of half the width.
    Narrow(Saturate, Value, Value),
    /// The low or the high half of a vector's narrow lanes, extended to twice the width.
    Widen {
        vector: Value,
        high: bool,
        signed: bool,
    },
    /// The same bits: between any two vectors that are not masks, or an integer and a float of one size.
    Bitcast(Value),
    /// A [scalar](super::Type::lane_scalar) in every lane.
    Splat(Value),
    /// A narrow lane is zero-extended.
    Extract(Value, u8),
    /// The vector, with the scalar in one lane. Not for masks.
    Insert(Value, Value, u8),
    /// Lanes picked from two vectors, those of the second numbered after those of the first.
    Shuffle(Value, Value, Box<[u8]>),
    /// Lanes of the first, 32-bit, vector picked by the `I32` lanes of the second, modulo their count.
    Permute(Value, Value),
    /// A mask as [an integer](super::Type::mask_bits), with lane 0 in bit 0.
    MaskBits(Value),
    /// A mask of the lanes whose number is below an `I64` scalar, which lies in `0..=lanes`.
    FirstLanes(Value),
    /// A pointer, moved by an `I64` number of bytes.
    Offset(Value, Value),
    /// A pointer's address as an `I64`, zero-extended.
    PointerToInt(Value),
    /// The pointer that has this `I64` as its address.
    IntToPointer(Value),
    /// The pointer that lies `offset` bytes past `address`.
    LoadPointer {
        address: Value,
        offset: i32,
    },
    Load(Access),
    /// One element in every lane. The access has no mask.
    LoadSplat(Access),
    /// A channel of the pixels at the access, which has no mask. All their channels may be read.
    LoadChannel(Access, Channel),
    /// Any vector but a mask, with 4, 8 or 16 bytes in each block. The rest of a block is zero.
    LoadBlocks(Blocks),
    /// For each lane, the element that lies its signed `I32` index of elements past the access.
    /// The format has at most 4 bytes, and the lanes are not narrow.
    Gather(Access, Value),
    Libm(Libm, SmallVec<[Value; 2]>),
    StackAddress(StackSlot),
    DataAddress(DataId),
    /// The start of the weights that the module holds, aligned to 64 bytes.
    WeightsAddress,
    /// An `I32`: 0 if the processor can run this [variant](super::Function::variant), or else one more
    /// than the position of a missing feature in its target's list.
    MissingFeature(u8),
}

impl Op {
    pub fn operands(&self) -> SmallVec<[Value; 4]> {
        let mut operands = smallvec![];
        self.clone().rename(|value| {
            operands.push(value);
            value
        });
        operands
    }

    /// The same operation on other values.
    pub fn rename(mut self, mut new: impl FnMut(Value) -> Value) -> Self {
        let mut set = |value: &mut Value| *value = new(*value);
        match &mut self {
            Self::Const(_)
            | Self::Lanes(_)
            | Self::StackAddress(_)
            | Self::DataAddress(_)
            | Self::WeightsAddress
            | Self::MissingFeature(_) => {}
            Self::Unary(_, a)
            | Self::Convert(a)
            | Self::Widen { vector: a, .. }
            | Self::Bitcast(a)
            | Self::Splat(a)
            | Self::Extract(a, _)
            | Self::MaskBits(a)
            | Self::PointerToInt(a)
            | Self::IntToPointer(a)
            | Self::LoadPointer { address: a, .. }
            | Self::FirstLanes(a) => set(a),
            Self::Binary(_, a, b)
            | Self::Bytes(_, a, b)
            | Self::Compare(_, a, b)
            | Self::Narrow(_, a, b)
            | Self::Insert(a, b, _)
            | Self::Shuffle(a, b, _)
            | Self::Offset(a, b)
            | Self::Permute(a, b) => [a, b].into_iter().for_each(set),
            Self::Fma(a, b, c) | Self::Dot(_, a, b, c) | Self::Matrix(_, a, b, c) | Self::Select(a, b, c) => {
                [a, b, c].into_iter().for_each(set);
            }
            Self::PackBytes(_, vectors) => vectors.iter_mut().for_each(set),
            Self::Load(access) | Self::LoadSplat(access) | Self::LoadChannel(access, _) => {
                set(&mut access.address);
                access.mask.iter_mut().for_each(set);
            }
            Self::LoadBlocks(blocks) => blocks.places.iter_mut().for_each(|place| set(&mut place.address)),
            Self::Gather(access, index) => {
                [&mut access.address, index].into_iter().chain(&mut access.mask).for_each(set);
            }
            Self::Libm(_, args) => args.iter_mut().for_each(set),
        }
        self
    }

    pub fn reads_memory(&self) -> bool {
        matches!(
            self,
            Self::Load(_)
                | Self::LoadSplat(_)
                | Self::LoadChannel(..)
                | Self::LoadBlocks(_)
                | Self::Gather(..)
                | Self::LoadPointer { .. }
        )
    }

    /// The two terms, if it adds numbers or offsets a pointer.
    pub fn as_sum(&self) -> Option<[Value; 2]> {
        match *self {
            Self::Binary(Binary::Add, a, b) | Self::Offset(a, b) => Some([a, b]),
            _ => None,
        }
    }
}
