//! Moves data between the lanes of vectors.

use olc_ir::kernel::{Builder, Value};

/// Combines all lanes of `vector` into a scalar.
pub fn reduce(
    b: &mut Builder,
    mut vector: Value,
    mut combine: impl FnMut(&mut Builder, Value, Value) -> Value,
) -> Value {
    let lanes = b.ty(vector).lanes;
    for level in (0..lanes.trailing_zeros()).rev() {
        let swapped = b.shuffle(vector, vector, (0..lanes).map(|lane| lane ^ 1 << level));
        vector = combine(b, vector, swapped);
    }
    b.extract(vector, 0)
}

/// Transposes a square of 32-bit lanes, with only shuffles that every machine does in one instruction:
/// two rounds within 128-bit blocks, and then rounds of whole blocks.
pub fn transpose(b: &mut Builder, rows: &mut [Value]) {
    let lanes = rows.len() as u8;
    let mut round = |distance: usize, pick: &dyn Fn(u8, u8) -> u8| {
        for first in (0..rows.len()).filter(|row| row & distance == 0) {
            let (x, y) = (rows[first], rows[first + distance]);
            [rows[first], rows[first + distance]] =
                [0, 1].map(|half| b.shuffle(x, y, (0..lanes).map(|lane| pick(lane, half))));
        }
    };
    let interleave = |lane: u8, half: u8| (lane & !3) + 2 * half + (lane & 3) / 2 + lanes * (lane & 1);
    round(2, &interleave);
    round(1, &interleave);
    let alternate_blocks = |lane: u8, half: u8| (lane / 4 * 2 + half) * 4 + (lane & 3);
    (2..lanes.trailing_zeros()).for_each(|level| round(1 << level, &alternate_blocks));
}
