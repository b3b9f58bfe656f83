//! What a product with a quantised matrix means.

use crate::graph::{Failure, Levels, QuantisedMatrix, QuantisedProduct, Value, ZeroPoints};
use crate::{DType, Tensor};

/// The greatest level of a row that is rounded to bytes.
const GREATEST_LEVEL: f64 = 127.0;

/// A number, as a level and the scale that multiplies it.
#[derive(Clone, Copy)]
struct Scaled {
    level: f32,
    scale: f32,
}

/// A [`QuantisedMatrix`] with the contents of its tensors.
struct Matrix<'a> {
    form: &'a QuantisedMatrix,
    codes: Tensor,
    scales: Tensor,
    /// The zero points or the codebook, if there is a tensor of either.
    table: Option<Tensor>,
    /// For each row, the block of a column whose parameters it has.
    blocks: Vec<usize>,
}

fn single(tensor: &Tensor, position: usize) -> f32 {
    tensor.get(position).cast(tensor.dtype, DType::F32).float() as f32
}

impl<'a> Matrix<'a> {
    fn new(form: &'a QuantisedMatrix, contents: impl Fn(Value) -> Tensor) -> Result<Self, Failure> {
        let table = match form.levels {
            Levels::Linear { zero_points: ZeroPoints::Middle, .. } => None,
            Levels::Linear { zero_points: ZeroPoints::Codes(table) | ZeroPoints::Real(table), .. }
            | Levels::Codebook(table) => Some(contents(table)),
        };
        let blocks: Vec<i64> = match form.levels {
            Levels::Linear { groups: Some(groups), .. } => {
                let blocks: Vec<i64> = contents(groups.blocks).ints().take(form.depth as usize).collect();
                if !blocks.iter().all(|block| (0..form.blocks()).contains(block)) {
                    return Err(groups.failure);
                }
                blocks
            }
            _ => (0..form.depth).map(|row| row / form.block_size).collect(),
        };
        let blocks = blocks.into_iter().map(|block| block as usize).collect();
        Ok(Self { form, codes: contents(form.codes), scales: contents(form.scales), table, blocks })
    }

    /// The code at a position of `bytes`, counted from the lowest bits of each.
    fn code(&self, bytes: &Tensor, position: usize) -> usize {
        let bits = self.form.bits as usize;
        usize::from(bytes.bytes[position * bits / 8]) >> (position * bits % 8) & ((1 << bits) - 1)
    }

    fn weight(&self, column: usize, row: usize) -> Scaled {
        let position = column * self.form.column_stride() as usize + row;
        let table = || self.table.as_ref().expect("these levels have a table");
        let Levels::Linear { zero_points, .. } = self.form.levels else {
            let level = single(table(), self.code(&self.codes, position ^ 1));
            return Scaled { level, scale: single(&self.scales, position / self.form.block_size as usize) };
        };
        let block = self.blocks[row];
        let cell = column * self.form.blocks() as usize + block;
        let zero = match zero_points {
            ZeroPoints::Middle => (1 << (self.form.bits - 1)) as f32,
            ZeroPoints::Codes(_) => {
                let first = column * table().shape[1] * self.form.codes_per_byte() as usize;
                self.code(table(), first + block) as f32
            }
            ZeroPoints::Real(_) => single(table(), cell),
        };
        Scaled { level: self.code(&self.codes, position) as f32 - zero, scale: single(&self.scales, cell) }
    }
}

/// A block of a row, rounded to bytes.
fn rounded(block: &[f32]) -> impl Iterator<Item = Scaled> {
    // Magnitudes are ordered as their bits are, with NaN above all.
    let greatest = f32::from_bits(block.iter().map(|x| x.abs().to_bits()).max().unwrap_or(0));
    let scale = greatest * GREATEST_LEVEL.recip() as f32;
    block.iter().map(move |x| Scaled { level: ((x / scale).round_ties_even() as i8).into(), scale })
}

/// The output of `product`, whose shape is given.
pub fn multiply(
    product: &QuantisedProduct,
    first_column: usize,
    shape: &[usize],
    contents: impl Fn(Value) -> Tensor,
) -> Result<Tensor, Failure> {
    if shape.contains(&0) {
        return Ok(Tensor::from_floats(DType::F32, shape, []));
    }
    let matrix = Matrix::new(&product.weights, &contents)?;
    let depth = product.weights.depth as usize;
    let elements: Vec<f32> = contents(product.rows).floats().map(|x| x as f32).collect();
    let rows: Vec<Vec<f64>> = elements
        .chunks(depth)
        .map(|row| match product.rounds_rows {
            true => (row.chunks(product.weights.block_size as usize).flat_map(rounded))
                .map(|x| f64::from(x.level) * f64::from(x.scale))
                .collect(),
            false => row.iter().copied().map(f64::from).collect(),
        })
        .collect();
    let columns = shape[shape.len() - 1];
    let mut sums = vec![0.0; rows.len() * columns];
    for column in 0..columns {
        let weights = (0..depth).map(|row| matrix.weight(first_column + column, row));
        let weights: Vec<f64> = weights.map(|weight| f64::from(weight.level * weight.scale)).collect();
        for (number, row) in rows.iter().enumerate() {
            sums[number * columns + column] = row.iter().zip(&weights).fold(0.0, |sum, (x, w)| sum + x * w);
        }
    }
    Ok(Tensor::from_floats(DType::F32, shape, sums))
}
