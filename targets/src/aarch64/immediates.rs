//! Which numbers an instruction can hold, and the bits that stand for them.

use super::forms::Size;
use super::forms::syntax::Immediate;

/// The field of an addition or a comparison: twelve bits, which may be shifted by twelve.
pub fn arithmetic(value: i64) -> Option<u32> {
    match value {
        0..0x1000 => Some((value as u32) << 10),
        0..0x100_0000 if value % 0x1000 == 0 => Some(1 << 22 | (value as u32) >> 2),
        _ => None,
    }
}

/// The fields of a logical operation: a run of ones, rotated, and repeated across a register of `size`.
pub fn bitmask(value: i64, size: Size) -> Option<u32> {
    let value = if size == Size::D { value as u64 } else { u64::from(value as u32) * 0x1_0000_0001 };
    if value == 0 || value == u64::MAX {
        return None;
    }
    let period = [2, 4, 8, 16, 32, 64].into_iter().find(|&period| value.rotate_left(period) == value)?;
    let ones = value.count_ones() * period / 64;
    let run = (1 << ones) - 1;
    let rotation =
        (0..period).find(|&rotation| value.rotate_left(rotation) & u64::MAX >> (64 - period) == run)?;
    let length = (!(2 * period - 1) | (ones - 1)) & 0x3f;
    Some(u32::from(period == 64) << 22 | rotation << 16 | length << 10)
}

/// Whether a load or a store of so many `bytes` can add `offset` to its base.
pub fn is_offset(offset: i64, bytes: i64) -> bool {
    is_unscaled_offset(offset) || is_scaled_offset(offset, bytes)
}

pub fn is_unscaled_offset(offset: i64) -> bool {
    (-256..256).contains(&offset)
}

pub fn is_scaled_offset(offset: i64, bytes: i64) -> bool {
    offset % bytes == 0 && (0..4096).contains(&(offset / bytes))
}

pub fn is_pair_offset(offset: i64, bytes: i64) -> bool {
    offset % bytes == 0 && (-64..64).contains(&(offset / bytes))
}

/// The low `width` bits of `value`, from bit `start` on.
pub fn field(value: i64, width: u32, start: u32) -> u32 {
    (value as u32 & ((1 << width) - 1)) << start
}

/// A lane's number, above a one that marks its size.
pub fn lane(number: i64, size: Size) -> i64 {
    (2 * number + 1) << size as u32
}

impl Immediate {
    /// Lowering has made sure that `value` fits.
    pub fn bits(self, value: i64, size: Size) -> u32 {
        let width = i64::from(size.bits());
        let bitfield = |rotation: i64, last: i64| {
            u32::from(size == Size::D) << 22 | field(rotation, 6, 16) | field(last, 6, 10)
        };
        let sve_shift = |shift: i64| field(shift >> 5, 2, 22) | field(shift, 5, 16);
        match self {
            Self::Amount => field(value, 6, 10),
            Self::Arithmetic => arithmetic(value).expect("the number fits"),
            Self::Bitmask => bitmask(value, size).expect("the mask fits"),
            Self::LeftShift => bitfield((width - value) % width, width - 1 - value),
            Self::RightShift => bitfield(value, width - 1),
            Self::Condition => field(value, 4, 12),
            Self::InvertedCondition => field(value ^ 1, 4, 12),
            Self::HalfWord => field(value, 16, 5),
            Self::HalfWordShift => field(value / 16, 2, 21),
            Self::FactorLane if size == Size::D => field(value, 1, 11),
            Self::FactorLane => field(value >> 1, 1, 11) | field(value, 1, 21),
            Self::Lane => field(lane(value, size), 5, 16),
            Self::SourceLane => field(value << size as u32, 4, 11),
            Self::ExtractedBytes => field(value, 4, 11),
            Self::Byte => field(value >> 5, 3, 16) | field(value, 5, 5),
            Self::LanesLeft => field(width + value, 7, 16),
            Self::LanesRight => field(2 * width - value, 7, 16),
            Self::SveByte => field(value, 8, 5),
            Self::SveExtractedBytes => field(value >> 3, 5, 16) | field(value, 3, 10),
            Self::SveLeft => sve_shift(width + value),
            Self::SveRight => sve_shift(2 * width - value),
            Self::SveLane => sve_shift(lane(value, size)),
            Self::NearVectors => field(value, 4, 16),
            Self::FarVectors => field(value >> 3, 6, 16) | field(value, 3, 10),
            Self::Elements => field(value >> size as u32, 6, 16),
            Self::Blocks => field(value / 16, 4, 16),
        }
    }
}
