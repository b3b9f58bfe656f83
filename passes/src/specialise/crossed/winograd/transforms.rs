//! The transforms of Winograd's minimal filtering, scaled so that they take only sums and shifts of integers.

use olc_ir::graph::{Binary, Scalar, Writer};

use crate::specialise::crossed::pairs;

/// The size of the window along each axis.
pub const TAPS: usize = 3;

/// Added to the transformed image, this puts its sum with any transformed weight within 0 and 32,767.
pub const BIAS: i32 = 13_902;

/// The inverse of 3, modulo 2^32.
const THIRD: i32 = 0xaaaa_aaab_u32.cast_signed();

/// The algorithm along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tile {
    /// F(2, 3), at the points 0, ±1 and infinity.
    Two,
    /// F(4, 3), at ±2 as well.
    Four,
    /// Two outputs at a stride of 2. The outer taps are F(2, 2) over the even inputs, and the middle one is direct.
    Strided,
}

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

    fn double(&mut self, a: Scalar) -> Scalar {
        pairs::with_literal(self.0, Binary::Shl, a, 1)
    }

    fn quadruple(&mut self, a: Scalar) -> Scalar {
        pairs::with_literal(self.0, Binary::Shl, a, 2)
    }

    /// `2 * a + b`.
    fn twice_plus(&mut self, a: Scalar, b: Scalar) -> Scalar {
        let twice = self.double(a);
        self.add(twice, b)
    }

    /// `a - 4 * b`.
    fn less_four_times(&mut self, a: Scalar, b: Scalar) -> Scalar {
        let product = self.quadruple(b);
        self.sub(a, product)
    }
}

impl Tile {
    pub fn outputs(self) -> usize {
        match self {
            Self::Two | Self::Strided => 2,
            Self::Four => 4,
        }
    }

    pub fn stride(self) -> usize {
        if self == Self::Strided { 2 } else { 1 }
    }

    /// The number of its inputs, and of its products.
    pub fn span(self) -> usize {
        (self.outputs() - 1) * self.stride() + TAPS
    }

    pub fn input(self, m: &mut Arithmetic, d: &[Scalar]) -> Vec<Scalar> {
        if self == Self::Strided {
            return vec![m.sub(d[0], d[2]), d[1], d[2], d[3], m.sub(d[4], d[2])];
        }
        if self == Self::Two {
            return vec![m.sub(d[0], d[2]), m.add(d[1], d[2]), m.sub(d[2], d[1]), m.sub(d[1], d[3])];
        }
        let even = m.less_four_times(d[4], d[2]);
        let odd = m.less_four_times(d[3], d[1]);
        let near = m.sub(d[4], d[2]);
        let far = m.sub(d[3], d[1]);
        let twice_far = m.double(far);
        let start = m.sub(d[2], d[0]);
        let end = m.sub(d[5], d[3]);
        vec![
            m.less_four_times(near, start),
            m.add(even, odd),
            m.sub(even, odd),
            m.add(near, twice_far),
            m.sub(near, twice_far),
            m.less_four_times(end, far),
        ]
    }

    pub fn weights(self, m: &mut Arithmetic, g: &[Scalar]) -> Vec<Scalar> {
        let ends = m.add(g[0], g[2]);
        if self == Self::Strided {
            return vec![g[0], g[1], ends, g[1], g[2]];
        }
        let plus = m.add(ends, g[1]);
        let minus = m.sub(ends, g[1]);
        if self == Self::Two {
            return vec![m.double(g[0]), plus, minus, m.double(g[2])];
        }
        let last = m.quadruple(g[2]);
        let wide = m.add(g[0], last);
        let middle = m.double(g[1]);
        let zero = pairs::literal(m.0, 0);
        vec![
            m.twice_plus(g[0], g[0]),
            m.sub(zero, plus),
            m.sub(zero, minus),
            m.add(wide, middle),
            m.sub(wide, middle),
            m.twice_plus(g[2], g[2]),
        ]
    }

    /// Gives the outputs times 2 for `Two`, and times 24, 12, 6 and 6 for `Four`.
    pub fn output(self, m: &mut Arithmetic, p: &[Scalar]) -> Vec<Scalar> {
        if self == Self::Strided {
            let own = [m.add(p[0], p[1]), m.add(p[3], p[4])];
            return own.map(|own| m.add(own, p[2])).to_vec();
        }
        let sum = m.add(p[1], p[2]);
        let difference = m.sub(p[1], p[2]);
        if self == Self::Two {
            return vec![m.add(p[0], sum), m.sub(difference, p[3])];
        }
        let far_sum = m.add(p[3], p[4]);
        let far_difference = m.sub(p[3], p[4]);
        let first = m.twice_plus(sum, p[0]);
        let last = m.add(far_difference, p[5]);
        vec![
            m.twice_plus(first, far_sum),
            m.twice_plus(difference, far_difference),
            m.add(sum, far_sum),
            m.twice_plus(last, difference),
        ]
    }

    /// The factors of 2 in the multiple that [`Self::output`] gives of each output.
    fn twos(self) -> &'static [i32] {
        match self {
            Self::Strided => &[0, 0],
            Self::Two => &[1, 1],
            Self::Four => &[3, 2, 1, 1],
        }
    }

    /// The inverse of the rest of that multiple, modulo 2^32.
    fn odd_inverse(self) -> i32 {
        match self {
            Self::Two | Self::Strided => 1,
            Self::Four => THIRD,
        }
    }
}

/// The sum of the pixel at `offset` in a tile, from the `multiple` of it that the output's transform gives.
pub fn unscaled(writer: &mut Writer, tiles: Tiles, offset: [usize; 2], multiple: Scalar) -> Scalar {
    let [down, across] = tiles;
    let inverse = down.odd_inverse().wrapping_mul(across.odd_inverse());
    let even = pairs::with_literal(writer, Binary::Mul, multiple, inverse);
    pairs::with_literal(writer, Binary::Shr, even, down.twos()[offset[0]] + across.twos()[offset[1]])
}

/// The greatest magnitude of a sum that [`unscaled`] recovers. Each factor of 2 pushes one of its bits out.
pub fn greatest_exact_sum(tiles: Tiles) -> i64 {
    let lost: i32 = tiles.iter().filter_map(|tile| tile.twos().iter().max()).sum();
    (i32::MAX >> lost).into()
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

#[cfg(test)]
mod tests {
    use std::ops::RangeInclusive;

    use super::*;

    /// The range of each number that a linear `transform` makes of a grid whose elements are within `elements`.
    fn ranges(
        tiles: Tiles,
        sizes: [usize; 2],
        transform: Transform,
        elements: RangeInclusive<i64>,
    ) -> Vec<RangeInclusive<i64>> {
        let mut writer = Writer::default();
        let mut ranges = vec![0..=0; tiles[0].span() * tiles[1].span()];
        for one in 0..sizes[0] * sizes[1] {
            let grid = transform_grid(&mut writer, tiles, sizes, transform, |writer, row, column| {
                pairs::literal(writer, (row * sizes[1] + column == one).into())
            });
            for (range, scalar) in ranges.iter_mut().zip(grid) {
                let coefficient = writer.constant(scalar).unwrap().int();
                let [a, b] = [elements.start(), elements.end()].map(|end| end * coefficient);
                *range = range.start() + a.min(b)..=range.end() + a.max(b);
            }
        }
        ranges
    }

    #[test]
    fn no_bytes_take_a_biased_sum_out_of_its_half_of_a_word() {
        let all = [Tile::Two, Tile::Four, Tile::Strided];
        for tiles in all.into_iter().flat_map(|down| all.map(|across| [down, across])) {
            let image = ranges(tiles, tiles.map(Tile::span), Tile::input, 0..=255);
            let weights = ranges(tiles, [TAPS; 2], Tile::weights, -128..=127);
            for (image, weights) in image.iter().zip(weights) {
                assert!(image.start() + weights.start() + i64::from(BIAS) >= 0, "{tiles:?}");
                assert!(image.end() + weights.end() + i64::from(BIAS) <= i16::MAX.into(), "{tiles:?}");
            }
        }
    }
}
