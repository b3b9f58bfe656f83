//! The product of real rows with weights of a few bits, which stay packed and are read as whole words.

use olc_ir::graph::{Builder, FoldKind, Scope, Term, Value};
use olc_ir::{DType, Expr, Tensor};

use super::nbits::Packing;
use crate::onnx::Result;

pub enum Zeros {
    /// The middle of the range.
    Middle,
    /// Packed like the weights.
    Packed(Value),
    Real(Value),
}

/// A matrix with a scale and a zero point for each block of each column.
pub struct BlockedWeights {
    pub packing: Packing,
    /// The rows of the matrix, and of a block. The last block is stored whole even if it is short.
    pub depth: i64,
    pub size: i64,
    /// `u32[columns, blocks, words]`.
    pub words: Value,
    pub scales: Value,
    pub zeros: Zeros,
    /// For each row, the block whose parameters it has, if that is not its own.
    pub groups: Option<Value>,
}

/// Bytes as `u32`s of `shape`. A constant keeps its memory.
pub fn as_words(b: &mut Builder, bytes: Value, shape: [i64; 3]) -> Result<Value> {
    let [columns, blocks, words] = shape.map(Expr::from);
    let count = &columns * &blocks * &words * 4;
    if let Some(tensor) = b.as_constant(bytes).filter(|_| b.count(bytes) == count) {
        let shape = shape.map(|size| size as usize).to_vec();
        return Ok(b.constant(Tensor { dtype: DType::U32, shape, ..tensor }));
    }
    let bytes = b.reshape(bytes, &[columns.clone(), blocks.clone(), words.clone(), 4.into()])?;
    Ok(b.compute(&[columns, blocks, words], |scope, index| {
        scope.word([0, 1, 2, 3].map(|byte| scope.read(bytes, &[index, &[byte.into()]].concat())), DType::U32)
    })?)
}

/// Rows rounded to `i8`, with a scale for each block.
struct RoundedRows {
    /// `[.., blocks, parts, bytes]`. A part meets the weights that lie at one place in their bytes.
    levels: Value,
    scales: Value,
    /// The sum of each block's levels.
    sums: Value,
}

impl BlockedWeights {
    fn blocks(&self) -> Expr {
        Expr::from(self.depth).div_ceil(self.size)
    }

    fn zero<'a>(&self, scope: Scope<'a>, cell: &[Expr]) -> Term<'a> {
        match self.zeros {
            Zeros::Middle => self.packing.zero(scope, None, cell),
            Zeros::Packed(zeros) => self.packing.zero(scope, Some(zeros), cell),
            Zeros::Real(zeros) => scope.read(zeros, cell),
        }
        .cast(DType::F32)
    }

    /// The word at `index`, moved down by so many weights.
    fn word<'a>(&self, scope: Scope<'a>, index: &[Expr], skipped: &Expr) -> Term<'a> {
        scope.read(self.words, index) >> scope.index(skipped * self.packing.bits).cast(DType::U32)
    }

    fn result_shape(&self, b: &Builder, x: Value) -> Vec<Expr> {
        [&b.shape(x)[..b.rank(x) - 1], &b.shape(self.words)[..1]].concat()
    }

    /// The product with `f32` rows, with each weight widened in registers.
    pub fn multiply(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let (bits, per_word) = (self.packing.bits, 4 * self.packing.per_byte());
        Ok(b.compute(&self.result_shape(b, x), |scope, index| {
            let (row, column) = (&index[..index.len() - 1], &index[index.len() - 1]);
            let over = scope.axes(&[self.blocks(), (self.size / per_word).into(), per_word.into()]);
            let k = [&over[0] * self.size + &over[1] * per_word + &over[2]];
            let block = self.groups.map_or(over[0].clone(), |groups| {
                scope.read(groups, &k).checked(&self.blocks(), "has a group index out of range")
            });
            let word = self.word(scope, &[column.clone(), over[0].clone(), over[1].clone()], &over[2]);
            let (level, cell) = (word.cast(DType::I32) & ((1 << bits) - 1), [column.clone(), block]);
            let steps = level.cast(DType::F32) - self.zero(scope, &cell);
            let weight = steps * scope.read(self.scales, &cell).cast(DType::F32);
            let guards = vec![Expr::from(self.depth - 1) - &k[0]];
            scope.fold(FoldKind::Dot, &over, guards, &[scope.read(x, &[row, &k].concat()), weight])
        })?)
    }

    /// The product with `f32` rows that are first rounded to bytes. Each block is summed in integers.
    pub fn multiply_rounded(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let (bits, parts) = (self.packing.bits, self.packing.per_byte());
        let RoundedRows { levels, scales, sums } = self.round(b, x)?;
        Ok(b.compute(&self.result_shape(b, x), |scope, index| {
            let (row, column) = (&index[..index.len() - 1], &index[index.len() - 1..]);
            let block = scope.axes(&[self.blocks()]);
            let (own, cell) = ([row, &block].concat(), [column, &block].concat());
            let over = scope.axes(&[parts.into(), (self.size / parts / 4).into()]);
            let level =
                |byte| scope.read(levels, &[&own[..], &[over[0].clone(), &over[1] * 4 + byte]].concat());
            let mask = scope.int(((1 << bits) - 1) * 0x0101_0101, DType::U32);
            let weights = self.word(scope, &[&cell, &over[1..]].concat(), &over[0]) & mask;
            let products = scope.dot_bytes(&over, scope.word([0, 1, 2, 3].map(level), DType::I32), weights);
            let steps = match self.zeros {
                Zeros::Middle => (products + scope.read(sums, &own)).cast(DType::F32),
                _ => products.cast(DType::F32) + self.zero(scope, &cell) * scope.read(sums, &own),
            };
            let terms = [steps * scope.read(scales, &own), scope.read(self.scales, &cell).cast(DType::F32)];
            scope.fold(FoldKind::Dot, &block, Vec::new(), &terms)
        })?)
    }

    /// The sums are negated, and also multiplied by the zero point if all blocks have the same.
    fn round(&self, b: &mut Builder, x: Value) -> Result<RoundedRows> {
        let (rank, parts) = (b.rank(x), self.packing.per_byte());
        let cells = [&b.shape(x)[..rank - 1], &[self.blocks()]].concat();
        let block = [parts.into(), (self.size / parts).into()];
        let scales = b.compute(&cells, |scope, cell| {
            let over = scope.axes(&[self.size.into()]);
            // Magnitudes are ordered as their bits are, with NaN above all.
            let bits = self.element(scope, x, cell, &over[0]).abs().bitcast(DType::I32);
            scope.fold(FoldKind::Max, &over, Vec::new(), &[bits]).bitcast(DType::F32) * (1.0 / 127.0)
        })?;
        let levels = b.compute(&[&cells[..], &block].concat(), |scope, index| {
            let (cell, within) = (&index[..rank], &index[rank + 1] * parts + &index[rank]);
            (self.element(scope, x, cell, &within) / scope.read(scales, cell)).round_even().cast(DType::I8)
        })?;
        let sums = b.compute(&cells, |scope, cell| {
            let over = scope.axes(&block);
            let level = scope.read(levels, &[cell, &over].concat()).cast(DType::I32);
            let sum = scope.fold(FoldKind::Sum, &over, Vec::new(), &[level]);
            match self.zeros {
                Zeros::Middle => sum * -self.packing.zero(scope, None, cell),
                _ => (-sum).cast(DType::F32),
            }
        })?;
        Ok(RoundedRows { levels, scales, sums })
    }

    /// The element `within` a block of a row of `x`, or zero past the row's end.
    fn element<'a>(&self, scope: Scope<'a>, x: Value, cell: &[Expr], within: &Expr) -> Term<'a> {
        let (row, k) = (&cell[..cell.len() - 1], &cell[cell.len() - 1] * self.size + within);
        scope.when(vec![Expr::from(self.depth - 1) - &k], scope.read(x, &[row, &[k]].concat()), 0.0)
    }
}
