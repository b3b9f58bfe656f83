//! Products whose rows are rounded to bytes. Each block is summed in integers, then scaled and added in `f32`.
//!
//! Shifting and masking a word leaves one code in each of its bytes. A row's levels lie in as many *parts* as a
//! byte has codes, so that the four which meet those codes are a word too.

use olc_ir::graph::{Compute, FoldKind, Levels, QuantisedProduct, Scope, Term, Value, ZeroPoints};
use olc_ir::{DType, Expr, Machine};

use super::words::{WORD_BYTES, Words};
use crate::rewrite::Tables;

/// The level of the greatest magnitude in a block of a row.
const GREATEST_LEVEL: f64 = 127.0;

/// A 1 in each byte of a word.
const EACH_BYTE: i64 = 0x0101_0101;

/// An integer of less than [`BIAS_REACH`] that is added to the bits of this float is added to its value.
const BIAS: f32 = 12_582_912.0;
const BIAS_REACH: i64 = 1 << 22;

/// Rows rounded to `i8`, with a scale for each block.
struct RoundedRows {
    /// `[.., blocks, parts, levels]`.
    levels: Value,
    /// `[.., blocks]`.
    scales: Value,
    /// The negated sum of each block's levels: as `f32`, or as `i32` and times the zero point if that is the middle.
    /// Those may have the bits of the [`BIAS`] added.
    sums: Value,
}

pub fn multiply(tables: &mut Tables, product: &QuantisedProduct, words: Words, machine: &Machine) -> Compute {
    let weights = &product.weights;
    let Levels::Linear { zero_points, .. } = weights.levels else {
        unreachable!("only linear levels let rows be rounded")
    };
    // The sums are added anyway, so with a bias in them a subtraction does the work of the conversion.
    let greatest_sum = (weights.block_size * GREATEST_LEVEL as i64) << (weights.bits - 1);
    let is_biased = machine.costs.conversion > 1 && greatest_sum < BIAS_REACH;
    let RoundedRows { levels, scales, sums } = round(tables, product, zero_points, is_biased);
    tables.graph.formula(product.output, |scope, index| {
        let (column, row) = index.split_last().expect("a product has columns");
        let block = scope.axes(&[words.runs.into()]);
        let row_cell = [row, &block].concat();
        let cell = [&product.first_column + column, block[0].clone()];
        let part = scope.axes(&[weights.codes_per_byte().into()]).remove(0);
        let word = scope.axes(&[words.words_per_run.into()]).remove(0);

        let level =
            |byte| scope.read(levels, &[&row_cell[..], &[part.clone(), &word * WORD_BYTES + byte]].concat());
        let signed = scope.word([0, 1, 2, 3].map(level), DType::I32);
        let greatest = u8::MAX >> (8 - weights.bits);
        let codes = scope.read(words.value, &[&cell[..], std::slice::from_ref(&word)].concat());
        let shift = scope.field(&part, weights.codes_per_byte(), weights.bits).cast(DType::U32);
        let unsigned = (codes >> shift) & (i64::from(greatest) * EACH_BYTE);
        let products = scope.dot_bytes(&[part, word], signed, unsigned, greatest);

        let sum = scope.read(sums, &row_cell);
        let steps = match zero_points {
            ZeroPoints::Middle if is_biased => (products + sum).bitcast(DType::F32) - f64::from(BIAS),
            ZeroPoints::Middle => (products + sum).cast(DType::F32),
            _ => {
                let zero = scope.zero_point(zero_points, weights.bits, &cell).cast(DType::F32);
                products.cast(DType::F32) + zero * sum
            }
        };
        let terms =
            [steps * scope.read(scales, &row_cell), scope.read(weights.scales, &cell).cast(DType::F32)];
        scope.fold(FoldKind::DOT, &block, Vec::new(), &terms)
    })
}

fn round(
    tables: &mut Tables,
    product: &QuantisedProduct,
    zero_points: ZeroPoints,
    is_biased: bool,
) -> RoundedRows {
    let weights = &product.weights;
    let parts = weights.codes_per_byte();
    let mut cells = tables.graph.values[product.rows].shape.clone();
    let rank = cells.len();
    cells[rank - 1] = weights.blocks().into();
    let block = [parts.into(), (weights.block_size / parts).into()];

    let scales = tables.formula(DType::F32, cells.clone(), |scope, cell| {
        let within = scope.axes(&[weights.block_size.into()]);
        // Magnitudes are ordered as their bits are, with NaN above all.
        let bits = element(scope, product, cell, &within[0]).abs().bitcast(DType::I32);
        scope.fold(FoldKind::Max, &within, Vec::new(), &[bits]).bitcast(DType::F32) * GREATEST_LEVEL.recip()
    });
    let levels = tables.formula(DType::I8, [&cells[..], &block].concat(), |scope, index| {
        let cell = &index[..rank];
        let within = &index[rank + 1] * parts + &index[rank];
        (element(scope, product, cell, &within) / scope.read(scales, cell)).round_even().cast(DType::I8)
    });
    let is_middle = zero_points == ZeroPoints::Middle;
    let sums = tables.formula(if is_middle { DType::I32 } else { DType::F32 }, cells, |scope, cell| {
        let within = scope.axes(&block);
        let level = scope.read(levels, &[cell, &within].concat()).cast(DType::I32);
        let sum = scope.fold(FoldKind::Sum, &within, Vec::new(), &[level]);
        if is_middle {
            let offset = sum * -scope.zero_point(zero_points, weights.bits, cell);
            if is_biased { offset + i64::from(BIAS.to_bits()) } else { offset }
        } else {
            (-sum).cast(DType::F32)
        }
    });
    RoundedRows { levels, scales, sums }
}

/// The element `within` a block of a row, or zero past the row's end.
fn element<'a>(scope: Scope<'a>, product: &QuantisedProduct, cell: &[Expr], within: &Expr) -> Term<'a> {
    let (block, row) = cell.split_last().expect("a row has blocks");
    let k = block * product.weights.block_size + within;
    let guards = vec![Expr::from(product.weights.depth - 1) - &k];
    scope.when(guards, scope.read(product.rows, &[row, &[k]].concat()), 0.0)
}
