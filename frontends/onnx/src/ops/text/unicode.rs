//! UTF-8, and tables that give a number for each character.

use olc_ir::graph::{Builder, FoldKind, Term, Value};
use olc_ir::{DType, Tensor};
use rustc_hash::FxHashMap;

use super::flat::{FlatText, entry, pick, prefix_sums, read_or_zero, total};
use crate::Result;

/// Stands for each byte of a character but the first. It is the first surrogate, which no text holds.
pub const CONTINUATION: u32 = 0xD800;
pub const AFTER_SURROGATES: u32 = 0xE000;
pub const CODE_POINTS: u32 = char::MAX as u32 + 1;

/// The least code point that takes 2, 3 and 4 bytes.
const LEAST_OF_WIDTH: [i64; 3] = [0x80, 0x800, 0x10000];
/// The high bits of the first byte of a character of 2, 3 and 4 bytes.
const LEAD_OF_WIDTH: [i64; 3] = [0xC0, 0xE0, 0xF0];

/// The `i32` code point that starts at each byte, or else [`CONTINUATION`]. The run fails unless they are UTF-8.
pub fn decode(b: &mut Builder, bytes: Value) -> Result<Value> {
    const MALFORMED: i64 = -1;
    let codes = b.compute(&b.shape(bytes), |scope, index| {
        let byte = |offset: i64| read_or_zero(scope, bytes, &index[0] + offset).cast(DType::I32);
        let continues = |offset: i64| (byte(offset) & 0xC0).eq(0x80);
        let lead = byte(0);
        let mut code = lead;
        let mut valid = !continues(1);
        let mut bits = lead;
        let mut complete = scope.int(1, DType::Bool);
        for (extra, (least, prefix)) in (1..).zip(LEAST_OF_WIDTH.into_iter().zip(LEAD_OF_WIDTH)) {
            bits = (bits << 6) | (byte(extra) & 0x3F);
            complete = complete & continues(extra);
            let wide = bits - (prefix << (6 * extra));
            let is_wide = lead.ge(prefix);
            code = is_wide.select(wide, code);
            valid = (!is_wide & valid) | (is_wide & complete & !continues(extra + 1) & wide.ge(least));
        }
        let is_surrogate = code.ge(i64::from(CONTINUATION)) & code.lt(i64::from(AFTER_SURROGATES));
        let code = (valid & !is_surrogate & code.lt(i64::from(CODE_POINTS))).select(code, MALFORMED);
        // The character before it vouches for a byte that continues, if there is one.
        let continuation = scope.when(vec![&index[0] - 1], code.like(i64::from(CONTINUATION)), MALFORMED);
        continues(0).select(continuation, code)
    })?;
    let least = b.reduce(codes, &[0], FoldKind::Min, |code| code)?;
    let least = b.elements(least)?;
    b.require(least, |_| "is given text that is not UTF-8".into())?;
    Ok(codes)
}

/// `text` with the characters `codes`, which lie where [`decode`] puts its own.
pub fn encode(b: &mut Builder, text: &FlatText, codes: Value) -> Result<FlatText> {
    let widths = b.map(codes, |code| {
        let width =
            LEAST_OF_WIDTH.iter().fold(code.like(1), |width, &least| width + code.ge(least).cast(DType::I32));
        code.ne(i64::from(CONTINUATION)).select(width, 0)
    })?;
    let positions = prefix_sums(b, widths)?;
    let size = total(b, positions)?;
    let zeros = b.fill(DType::U8, &[size], 0.0)?;
    let bytes = b.update(zeros, &b.shape(codes), |scope, bytes, index| {
        let code = scope.read(codes, index);
        let position = scope.read(positions, index);
        let width = (scope.read(positions, &[&index[0] + 1]) - position).cast(DType::I32);
        let prefix = (2..)
            .zip(LEAD_OF_WIDTH)
            .fold(code.like(0), |other, (own, prefix)| width.eq(own).select(code.like(prefix), other));
        for offset in 0..char::MAX.len_utf8() as i64 {
            let left = width - (offset + 1);
            let bits = code >> (left * 6);
            let byte = if offset == 0 { bits | prefix } else { bits & 0x3F | 0x80 };
            scope.store(bytes, &[position.as_index() + offset], vec![left.as_index()], byte.cast(DType::U8));
        }
    })?;
    Ok(FlatText { bytes, starts: pick(b, positions, text.starts)?, shape: text.shape.clone() })
}

/// An `i32` for each code point, in blocks of which equal ones are stored once.
#[derive(Clone, Copy)]
pub struct CharTable {
    /// Where each block lies in `entries`.
    blocks: Value,
    entries: Value,
    /// All later code points have this one's entry.
    last: i64,
}

impl CharTable {
    const BLOCK_BITS: i64 = 7;
    const BLOCK: usize = 1 << Self::BLOCK_BITS;

    /// `entries` are those of the first code points. The last of them is that of all others too.
    pub fn define(b: &mut Builder, entries: &[i32]) -> Self {
        let mut stored: Vec<i32> = Vec::new();
        let mut places = FxHashMap::default();
        let place = |block| {
            *places.entry(block).or_insert_with(|| {
                let place = stored.len();
                stored.extend_from_slice(block);
                place as i64
            })
        };
        let blocks: Vec<i64> = entries.chunks(Self::BLOCK).map(place).collect();
        Self {
            blocks: b.constant(Tensor::from_ints(DType::I32, &[blocks.len()], blocks)),
            entries: b.constant(Tensor::from_ints(
                DType::I32,
                &[stored.len()],
                stored.into_iter().map(i64::from),
            )),
            last: entries.len() as i64 - 1,
        }
    }

    pub fn look_up(self, code: Term) -> Term {
        let code = code.min(self.last);
        let block = entry(self.blocks, code >> Self::BLOCK_BITS);
        entry(self.entries, block + (code & (Self::BLOCK as i64 - 1)))
    }
}
