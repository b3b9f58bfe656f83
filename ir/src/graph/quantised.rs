//! The product of real rows with a matrix that is quantised in blocks.

use super::{Failure, Graph, Value};
use crate::{DType, Expr};

/// Says what is multiplied, and not how. A pass turns it into computes that suit a machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct QuantisedProduct {
    /// `f32[.., depth]`.
    pub rows: Value,
    pub weights: QuantisedMatrix,
    /// The column of `weights` that gives the output's first. The output's last is in range too.
    pub first_column: Expr,
    /// Whether each block of a row is first rounded to `i8`, with its greatest magnitude as 127. The weights
    /// must [allow it](QuantisedMatrix::can_round_rows).
    pub rounds_rows: bool,
    /// `f32[.., columns]`.
    pub output: Value,
}

/// A matrix of `depth` rows, stored column by column. Each weight is the level of its code, times the scale of
/// its block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct QuantisedMatrix {
    pub columns: i64,
    pub depth: i64,
    /// Bytes of any shape, which hold the codes in row-major order.
    pub codes: Value,
    /// The size of a code: 2, 4 or 8.
    pub bits: i64,
    /// The number of codes that share a scale.
    pub block_size: i64,
    pub scales: Value,
    pub levels: Levels,
}

/// What the codes stand for, and how they lie in blocks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Levels {
    /// A code's distance from the zero point of its block. The scales are `[columns, blocks]`.
    ///
    /// Each column has whole blocks, even if its last is not full, and a block is a multiple of four bytes.
    /// The first code of a byte is in its lowest bits.
    Linear { zero_points: ZeroPoints, groups: Option<Groups> },
    /// One of the 16 elements of a vector of `f32`. The scales are a vector too.
    ///
    /// A block may go on from one column into the next. The first code of a byte is in its high half.
    Codebook(Value),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ZeroPoints {
    /// The middle of the codes' range.
    Middle,
    /// `[columns, bytes]` of codes, one for each block.
    Codes(Value),
    /// `[columns, blocks]` of floats.
    Real(Value),
}

/// For each row of a matrix, the block whose scale and zero point it has in place of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Groups {
    /// A vector of at least `depth` integers.
    pub blocks: Value,
    /// That of a run in which one of them is out of range.
    pub failure: Failure,
}

impl QuantisedMatrix {
    /// The sum of the products of a longer block might not fit in 32 bits.
    const MAX_ROUNDED_BLOCK: i64 = 1 << 15;

    pub fn codes_per_byte(&self) -> i64 {
        8 / self.bits
    }

    /// The number of blocks in a column of [linear](Levels::Linear) levels.
    pub fn blocks(&self) -> i64 {
        (self.depth + self.block_size - 1) / self.block_size
    }

    /// The number of codes from the start of one column to that of the next.
    pub fn column_stride(&self) -> i64 {
        match self.levels {
            Levels::Linear { .. } => self.blocks() * self.block_size,
            Levels::Codebook(_) => self.depth,
        }
    }

    /// The number of bytes that the codes take.
    pub fn bytes(&self) -> Expr {
        (Expr::from(self.columns) * self.column_stride()).div_ceil(self.codes_per_byte())
    }

    /// Whether the product of each block with a row of bytes is an `i32`, but for its scales.
    pub fn can_round_rows(&self) -> bool {
        matches!(self.levels, Levels::Linear { groups: None, .. })
            && self.block_size <= Self::MAX_ROUNDED_BLOCK
    }
}

impl QuantisedProduct {
    /// Checks the rules above that concern types, ranks and numbers.
    pub(super) fn check(&self, graph: &Graph) -> Result<(), String> {
        let weights = &self.weights;
        let dtype = |value: Value| graph.values[value].dtype;
        let rank = |value: Value| graph.values[value].shape.len();
        let is_sized = matches!(weights.bits, 2 | 4 | 8)
            && [weights.columns, weights.depth, weights.block_size].iter().all(|&size| size > 0);
        let has_levels = match weights.levels {
            Levels::Linear { zero_points, groups } => {
                let has_zero_points = match zero_points {
                    ZeroPoints::Middle => true,
                    ZeroPoints::Codes(zeros) => dtype(zeros) == DType::U8 && rank(zeros) == 2,
                    ZeroPoints::Real(zeros) => dtype(zeros).is_float() && rank(zeros) == 2,
                };
                has_zero_points
                    && groups.is_none_or(|groups| rank(groups.blocks) == 1)
                    && rank(weights.scales) == 2
                    && weights.block_size.saturating_mul(weights.bits) % 32 == 0
            }
            Levels::Codebook(levels) => {
                weights.bits == 4
                    && dtype(levels) == DType::F32
                    && graph.values[levels].shape == [Expr::from(16)]
                    && rank(weights.scales) == 1
            }
        };
        let has_rows = dtype(self.rows) == DType::F32 && rank(self.rows) > 0;
        let may_round = !self.rounds_rows || weights.can_round_rows();
        match is_sized && has_levels && has_rows && may_round && dtype(weights.codes) == DType::U8 {
            true => Ok(()),
            false => Err(format!(
                "the quantised product that makes {} has operands of the wrong form",
                self.output
            )),
        }
    }

    /// The tensors that it reads.
    pub fn inputs(&self) -> Vec<Value> {
        self.clone().inputs_mut().into_iter().map(|input| *input).collect()
    }

    pub fn inputs_mut(&mut self) -> Vec<&mut Value> {
        let mut inputs = vec![&mut self.rows, &mut self.weights.codes, &mut self.weights.scales];
        match &mut self.weights.levels {
            Levels::Linear { zero_points, groups } => {
                if let ZeroPoints::Codes(zeros) | ZeroPoints::Real(zeros) = zero_points {
                    inputs.push(zeros);
                }
                inputs.extend(groups.as_mut().map(|groups| &mut groups.blocks));
            }
            Levels::Codebook(levels) => inputs.push(levels),
        }
        inputs
    }
}
