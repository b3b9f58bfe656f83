//! Moves data between the lanes of vectors.

use olc_ir::kernel::{Builder, Value};

/// For a lane and for the first or second result of a round, the lane of two vectors that it comes from.
type Pick<'a> = &'a dyn Fn(u8, u8) -> u8;

/// A vector of partial results.
struct Packed {
    vector: Value,
    /// The result that each of its lanes is a part of.
    results: Vec<usize>,
}

/// The rounds that combine runs of one length.
struct Phase<'a> {
    /// The lanes in a run.
    unit: u8,
    /// How many runs each result has at the start.
    parts: u8,
    pick: Pick<'a>,
}

/// Combines all lanes of each of `vectors` into a scalar. Each round packs the partial results of two
/// vectors into one, so that several cost little more than one: first whole 128-bit blocks, then lanes.
pub fn reduce(
    b: &mut Builder,
    vectors: &[Value],
    mut combine: impl FnMut(&mut Builder, Value, Value) -> Value,
) -> Vec<Value> {
    let ty = b.ty(vectors[0]);
    let lanes = ty.lanes;
    let block = 16 / ty.elem.dtype().bytes() as u8;
    let of_blocks = |lane: u8, odd: u8| (lane / block * 2 + odd) * block + lane % block;
    let of_lanes = |lane: u8, odd: u8| {
        let within = lane % block * 2 + odd;
        lane / block * block + within % block + within / block * lanes
    };
    let alone = |(result, &vector)| Packed { vector, results: vec![result; lanes.into()] };
    let mut packed: Vec<Packed> = vectors.iter().enumerate().map(alone).collect();
    let phases = [
        Phase { unit: block, parts: lanes / block, pick: &of_blocks },
        Phase { unit: 1, parts: block, pick: &of_lanes },
    ];
    for Phase { unit, mut parts, pick } in phases {
        while parts > 1 && packed.len() > 1 {
            let merge = |pair: &[Packed]| {
                let first = &pair[0];
                let second = &pair[pair.len() - 1];
                let [even, odd] = [0, 1].map(|odd| {
                    b.shuffle(first.vector, second.vector, (0..lanes).map(|lane| pick(lane, odd)))
                });
                let both = [&first.results[..], &second.results].concat();
                let results = (0..lanes).map(|lane| both[usize::from(pick(lane, 0))]).collect();
                Packed { vector: combine(b, even, odd), results }
            };
            packed = packed.chunks(2).map(merge).collect();
            parts /= 2;
        }
        let last = &mut packed[0].vector;
        for round in 0..parts.ilog2() {
            let swapped = b.shuffle(*last, *last, (0..lanes).map(|lane| lane ^ unit << round));
            *last = combine(b, *last, swapped);
        }
    }
    let extract = |result: usize| {
        let from = |part: &Packed| {
            let lane = part.results.iter().position(|&own| own == result)?;
            Some(b.extract(part.vector, lane as u8))
        };
        packed.iter().find_map(from).expect("no round drops a result")
    };
    (0..vectors.len()).map(extract).collect()
}

/// Transposes a square of 32-bit lanes, with only shuffles that every machine does in one instruction:
/// two rounds within 128-bit blocks, and then rounds of whole blocks.
pub fn transpose(b: &mut Builder, rows: &mut [Value]) {
    let lanes = rows.len() as u8;
    let mut round = |distance: usize, pick: Pick| {
        for first in (0..rows.len()).filter(|row| row & distance == 0) {
            let x = rows[first];
            let y = rows[first + distance];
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
