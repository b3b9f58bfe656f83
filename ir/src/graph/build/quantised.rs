//! Products with quantised matrices, and formulas for their weights.

use super::{Builder, Result, Scope, Term};
use crate::expr::unflatten;
use crate::graph::{Groups, Levels, Op, QuantisedMatrix, QuantisedProduct, Value, ZeroPoints};
use crate::{DType, Expr};

/// Some neighbouring columns of a matrix.
pub struct Columns {
    pub first: Expr,
    pub count: Expr,
}

impl Builder {
    /// [`Groups`] whose `blocks` fail the run with `message` if they are out of range.
    pub fn groups(&mut self, blocks: Value, message: &str) -> Groups {
        Groups { blocks, failure: self.failure(message) }
    }

    /// See [`QuantisedProduct`]. The caller checks the shapes, and keeps `columns` in range.
    pub fn quantised_product(
        &mut self,
        rows: Value,
        weights: QuantisedMatrix,
        columns: Columns,
        rounds_rows: bool,
    ) -> Result<Value> {
        let mut shape = self.shape(rows);
        shape.pop();
        shape.push(columns.count);
        let output = self.placeholder(DType::F32, shape)?;
        let product = QuantisedProduct { rows, weights, first_column: columns.first, rounds_rows, output };
        self.push(Op::QuantisedProduct(Box::new(product)));
        Ok(output)
    }
}

impl<'a> Scope<'a> {
    /// The `i32` code of so many `bits` at `index` of `bytes`. The last position counts codes, from the lowest bits up.
    pub fn read_code(self, bytes: Value, bits: i64, index: &[Expr]) -> Term<'a> {
        let (last, outer) = index.split_last().expect("codes lie along an axis");
        let per_byte = 8 / bits;
        let byte = self.read(bytes, &[outer, &[last.div_floor(per_byte)]].concat()).cast(DType::I32);
        if per_byte == 1 {
            return byte;
        }
        (byte >> self.field(last, per_byte, bits).cast(DType::I32)) & ((1 << bits) - 1)
    }

    /// The zero point of a block of codes of so many `bits`: an `i32`, unless it is [real](ZeroPoints::Real).
    pub fn zero_point(self, zero_points: ZeroPoints, bits: i64, cell: &[Expr]) -> Term<'a> {
        match zero_points {
            ZeroPoints::Middle => self.int(1 << (bits - 1), DType::I32),
            ZeroPoints::Codes(zeros) => self.read_code(zeros, bits, cell),
            ZeroPoints::Real(zeros) => self.read(zeros, cell),
        }
    }
}

impl QuantisedMatrix {
    /// The byte at a row-major position of the codes.
    pub fn byte<'a>(&self, scope: Scope<'a>, position: &Expr) -> Term<'a> {
        scope.read(self.codes, &unflatten(position, scope.shape(self.codes)))
    }

    /// The `f32` weight in a `row` of a `column`.
    pub fn weight<'a>(&self, scope: Scope<'a>, column: &Expr, row: &Expr) -> Term<'a> {
        let position = column * self.column_stride() + row;
        let place = position.modulo(self.codes_per_byte());
        let place = match self.levels {
            Levels::Linear { .. } => place,
            Levels::Codebook(_) => Expr::ONE - place,
        };
        let byte = self.byte(scope, &position.div_floor(self.codes_per_byte())).cast(DType::I32);
        self.decode(byte >> scope.index(place * self.bits).cast(DType::I32), column, row)
    }

    /// The same, from an integer that has its code in the lowest bits. Where there are no groups, `row` may be
    /// any other of the same block.
    pub fn decode<'a>(&self, integer: Term<'a>, column: &Expr, row: &Expr) -> Term<'a> {
        let scope = integer.scope();
        let code = integer.cast(DType::I32) & ((1 << self.bits) - 1);
        match self.levels {
            Levels::Linear { zero_points, groups } => {
                let block = match groups {
                    Some(Groups { blocks, failure }) => scope
                        .read(blocks, std::slice::from_ref(row))
                        .checked_as(&self.blocks().into(), failure),
                    None => row.div_floor(self.block_size),
                };
                let cell = [column.clone(), block];
                let zero = scope.zero_point(zero_points, self.bits, &cell).cast(DType::F32);
                (code.cast(DType::F32) - zero) * scope.read(self.scales, &cell).cast(DType::F32)
            }
            Levels::Codebook(levels) => {
                let block = (column * self.depth + row).div_floor(self.block_size);
                scope.read(levels, &[code.as_index()]) * scope.read(self.scales, &[block]).cast(DType::F32)
            }
        }
    }
}
