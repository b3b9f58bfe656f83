//! The transforms of Winograd's minimal filtering, as scalar arithmetic.

use olc_ir::DType;
use olc_ir::graph::{Binary, Scalar, Writer};

/// The size of the window along each axis.
pub const TAPS: usize = 3;

/// F(m, 3) along one axis: `m` outputs from `m + 2` inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tile(pub usize);

/// The tiles down and across.
pub type Tiles = [Tile; 2];

pub type Transform = fn(Tile, &mut Arithmetic, &[Scalar]) -> Vec<Scalar>;

pub struct Arithmetic<'a>(&'a mut Writer);

impl Arithmetic<'_> {
    fn add(&mut self, a: Scalar, b: Scalar) -> Scalar {
        self.0.binary(Binary::Add, a, b)
    }

    fn sub(&mut self, a: Scalar, b: Scalar) -> Scalar {
        self.0.binary(Binary::Sub, a, b)
    }

    fn scale(&mut self, factor: f64, a: Scalar) -> Scalar {
        let factor = self.0.float(factor, DType::F32);
        self.0.binary(Binary::Mul, a, factor)
    }

    /// `factor * a + b`.
    fn axpy(&mut self, factor: f64, a: Scalar, b: Scalar) -> Scalar {
        let scaled = self.scale(factor, a);
        self.add(scaled, b)
    }
}

/// The interpolation points are 0, ±1 and infinity, with ±2 as well for four outputs.
impl Tile {
    pub fn span(self) -> usize {
        self.0 + TAPS - 1
    }

    pub fn input(self, m: &mut Arithmetic, d: &[Scalar]) -> Vec<Scalar> {
        if self.0 == 2 {
            return vec![m.sub(d[0], d[2]), m.add(d[1], d[2]), m.sub(d[2], d[1]), m.sub(d[1], d[3])];
        }
        let even = m.axpy(-4.0, d[2], d[4]);
        let odd = m.axpy(-4.0, d[1], d[3]);
        let near = m.sub(d[4], d[2]);
        let far = m.sub(d[3], d[1]);
        let first = m.axpy(-5.0, d[2], d[4]);
        let last = m.axpy(-5.0, d[3], d[5]);
        let first = m.axpy(4.0, d[0], first);
        let last = m.axpy(4.0, d[1], last);
        vec![first, m.add(even, odd), m.sub(even, odd), m.axpy(2.0, far, near), m.axpy(-2.0, far, near), last]
    }

    pub fn weights(self, m: &mut Arithmetic, g: &[Scalar]) -> Vec<Scalar> {
        let ends = m.add(g[0], g[2]);
        let plus = m.add(ends, g[1]);
        let minus = m.sub(ends, g[1]);
        if self.0 == 2 {
            return vec![g[0], m.scale(0.5, plus), m.scale(0.5, minus), g[2]];
        }
        let wide = m.axpy(4.0, g[2], g[0]);
        let up = m.axpy(2.0, g[1], wide);
        let down = m.axpy(-2.0, g[1], wide);
        let scaled = [
            (0.25, g[0]),
            (-1.0 / 6.0, plus),
            (-1.0 / 6.0, minus),
            (1.0 / 24.0, up),
            (1.0 / 24.0, down),
            (1.0, g[2]),
        ];
        scaled.map(|(factor, a)| m.scale(factor, a)).to_vec()
    }

    pub fn output(self, m: &mut Arithmetic, p: &[Scalar]) -> Vec<Scalar> {
        let sum = m.add(p[1], p[2]);
        let difference = m.sub(p[1], p[2]);
        if self.0 == 2 {
            return vec![m.add(p[0], sum), m.sub(difference, p[3])];
        }
        let far_sum = m.add(p[3], p[4]);
        let far_difference = m.sub(p[3], p[4]);
        let first = m.add(p[0], sum);
        let last = m.add(difference, p[5]);
        vec![
            m.add(first, far_sum),
            m.axpy(2.0, far_difference, difference),
            m.axpy(4.0, far_sum, sum),
            m.axpy(8.0, far_difference, last),
        ]
    }
}

/// Applies `transform` to the rows and then the columns of a grid of `sizes`, and returns the result in row-major order.
pub fn transform_grid(
    writer: &mut Writer,
    tiles: Tiles,
    sizes: [usize; 2],
    transform: Transform,
    mut element: impl FnMut(&mut Writer, usize, usize) -> Scalar,
) -> Vec<Scalar> {
    let mut rows = Vec::new();
    for row in 0..sizes[0] {
        let elements: Vec<Scalar> = (0..sizes[1]).map(|column| element(writer, row, column)).collect();
        rows.push(transform(tiles[1], &mut Arithmetic(writer), &elements));
    }
    let column = |n: usize| {
        transform(tiles[0], &mut Arithmetic(writer), &rows.iter().map(|row| row[n]).collect::<Vec<_>>())
    };
    let columns: Vec<Vec<Scalar>> = (0..rows[0].len()).map(column).collect();
    (0..columns[0].len()).flat_map(|row| columns.iter().map(move |column| column[row])).collect()
}
