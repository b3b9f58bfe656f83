//! Random work on images of small integers, whose axes are rows, columns and perhaps channels.
//!
//! The formulas lie on both sides of what fits in 8 and in 16 bits.

use olc_ir::DType::{self, *};
use olc_ir::Expr;
use olc_ir::graph::{FoldKind, Scope, Term, Value};

use super::generator::{Generator, Result, suits};
use super::views::{Border, moved};

const PIXEL_TYPES: [DType; 7] = [U8, U8, U8, U8, I8, U16, I16];

/// How a wide integer becomes a pixel.
#[derive(Clone, Copy)]
struct Finish {
    bias: i64,
    divisor: i64,
    shifts: bool,
    clamps: bool,
    dtype: DType,
}

impl Finish {
    fn apply(self, wide: Term) -> Term {
        let biased = wide + self.bias;
        let scaled =
            if self.shifts { biased >> i64::from(self.divisor.ilog2()) } else { biased / self.divisor };
        let (low, high) = self.dtype.range();
        if self.clamps { scaled.clamp(low as i64, high as i64) } else { scaled }.cast(self.dtype)
    }
}

/// An element of `x` whose position along `axis` may lie past a `border`, or else in zeros.
fn bordered<'a>(
    scope: Scope<'a>,
    x: Value,
    index: &[Expr],
    axis: usize,
    at: Expr,
    border: Option<Border>,
) -> Term<'a> {
    let Some(border) = border else {
        let index = moved(index, axis, at);
        return scope.when(scope.inside(x, &index), scope.read(x, &index), 0);
    };
    scope.read(x, &moved(index, axis, border.source(&at, &scope.shape(x)[axis])))
}

impl Generator {
    /// The first tensor of a graph of pixels.
    pub fn image(&mut self, sizes: [Expr; 2]) -> Value {
        let channels = self.pick(&[None, None, Some(2), Some(3), Some(3), Some(4)]);
        let shape: Vec<Expr> = sizes.into_iter().chain(channels.map(Expr::from)).collect();
        let dtype = if self.one_in(8) { F32 } else { self.pick(&PIXEL_TYPES) };
        self.b.input(dtype, &shape)
    }

    fn finishing(&mut self, divisors: &[i64]) -> Finish {
        let divisor = self.pick(divisors);
        Finish {
            bias: self.pick(&[0, divisor / 2, divisor / 2]),
            divisor,
            shifts: divisor.count_ones() == 1 && self.rng.bool(),
            clamps: self.rng.bool(),
            dtype: if self.one_in(4) { I32 } else { self.pick(&PIXEL_TYPES) },
        }
    }

    fn border(&mut self) -> Option<Border> {
        self.pick(&[None, Some(Border::Edge), Some(Border::Edge), Some(Border::Mirror), Some(Border::Wrap)])
    }

    fn spatial_axis(&mut self, x: Value) -> Result<usize> {
        suits(self.b.rank(x) >= 2).map(|()| self.pick(&[0, 1, 1]))
    }

    /// A weighted sum of neighbours along one axis.
    pub fn stencil(&mut self, x: Value) -> Result {
        let axis = self.spatial_axis(x)?;
        let weights =
            self.pick(&[&[1, 2, 1][..], &[1, 4, 6, 4, 1], &[1, 1, 1], &[-1, 0, 1], &[-3, 130, 129, -1]]);
        let border = self.border();
        let finish = self.finishing(&[1, 1, 3, 4, 9, 16, 256]);
        let shape = self.b.shape(x);
        self.b.compute(&shape, |scope, index| {
            let tap = |(number, &weight): (usize, &i64)| {
                let at = &index[axis] + number - weights.len() as i64 / 2;
                bordered(scope, x, index, axis, at, border).cast(I32) * weight
            };
            finish.apply(weights.iter().enumerate().map(tap).reduce(|a, b| a + b).expect("there are taps"))
        })
    }

    /// The sum or an extreme of a window along one axis.
    pub fn window(&mut self, x: Value) -> Result {
        let axis = self.spatial_axis(x)?;
        let kind = self.pick(&[FoldKind::Sum, FoldKind::Min, FoldKind::Max]);
        let taps = self.pick(&[2, 3, 7, 13]);
        let border = self.border();
        let finish = self.finishing(&[1, taps]);
        let shape = self.b.shape(x);
        self.b.compute(&shape, |scope, index| {
            let tap = scope.axes(&[taps.into()]);
            let term = bordered(scope, x, index, axis, &index[axis] + &tap[0] - taps / 2, border);
            finish.apply(scope.fold(kind, &tap, Vec::new(), &[term.cast(I32)]))
        })
    }

    /// A formula of two images, which may saturate, round or compare.
    pub fn blend(&mut self, x: Value) -> Result {
        let y = self.operand(self.b.dtype(x), &self.b.shape(x), 1.0)?;
        let choice = self.rng.u8(..10);
        let number = self.pick(&[3, 100, 129, 255, 7282, -20_000, 32_767, 40_000]);
        let finish = self.finishing(if choice < 7 {
            &[1, 1, 2]
        } else {
            &[1 << 8, 1 << 15, 1 << 15, 1 << 16, 1 << 18]
        });
        let finish = if self.rng.bool() { Finish { dtype: self.b.dtype(x), ..finish } } else { finish };
        suits(finish.dtype.is_integer())?;
        self.b.zip([x, y], |pixels| {
            let [a, b] = pixels.map(|pixel| pixel.cast(I32));
            finish.apply(match choice {
                0 | 1 => a + b,
                2 => a - b,
                3 => (a - b).abs(),
                4 => a.lt(b).select(a.max(number), b.min(number) ^ a),
                5 => a * 2 - b,
                6 => a % number + b / number,
                7 => a * b,
                8 => (a << 7) * number,
                _ => a * number,
            })
        })
    }

    /// A plane that is a weighted sum of the channels.
    pub fn mix_channels(&mut self, x: Value) -> Result {
        let shape = self.b.shape(x);
        suits(shape.len() == 3 && shape[2].as_const().is_some_and(|channels| (1..=4).contains(&channels)))?;
        let finish = self.finishing(&[1, 256]);
        self.b.compute(&shape[..2], |scope, index| {
            let channel = |(channel, weight)| {
                scope.read(x, &[index, &[Expr::from(channel)]].concat()).cast(I32) * weight
            };
            let terms = (0..shape[2].offset()).zip([77, 150, 29, -1]).map(channel);
            finish.apply(terms.reduce(|a, b| a + b).expect("there are channels"))
        })
    }

    /// A weighted sum of columns that follow each other from one that a table gives, as in a resize.
    pub fn resample(&mut self, x: Value) -> Result {
        let shape = self.b.shape(x);
        let taps = self.pick(&[1, 2, 2, 3, 5, 8]);
        suits(shape.len() >= 2 && shape[1].as_const().is_none_or(|width| width >= taps))?;
        let last = &shape[1] - taps;
        let width = self.size(40) * (&last + 1).at_most(1).at_least(0);
        let table = self.operand(U8, std::slice::from_ref(&width), 1.0)?;
        let firsts = self.b.map(table, |own| own.cast(I64).min(own.scope().index(last)).max(0).cast(I32))?;
        let finish = self.finishing(&[1, 4]);
        self.b.compute(&moved(&shape, 1, width), |scope, index| {
            let first = scope.read(firsts, &index[1..2]).as_index();
            let tap = |tap: i64| scope.read(x, &moved(index, 1, &first + tap)).cast(I32) * (tap + 1);
            finish.apply((0..taps).map(tap).reduce(|a, b| a + b).expect("there are taps"))
        })
    }

    /// The entry of a table for each byte.
    pub fn look_up_bytes(&mut self, x: Value) -> Result {
        let bytes = self.b.cast(x, U8)?;
        let entries = self.pick(&[256, 256, 300]);
        let table = self.operand(U8, &[entries.into()], 1.0)?;
        self.b.map(bytes, |byte| byte.scope().read(table, &[byte.as_index()]))
    }

    /// The mean of each two columns.
    pub fn halve_columns(&mut self, x: Value) -> Result {
        suits(self.b.rank(x) >= 2)?;
        let shape = self.b.shape(x);
        let finish = self.finishing(&[2]);
        self.b.compute(&moved(&shape, 1, shape[1].div_floor(2)), |scope, index| {
            let column = |right: i64| scope.read(x, &moved(index, 1, &index[1] * 2 + right)).cast(I32);
            finish.apply(column(0) + column(1))
        })
    }

    /// Each column several times.
    pub fn repeat_columns(&mut self, x: Value) -> Result {
        suits(self.b.rank(x) >= 2)?;
        let times = self.pick(&[2, 2, 3, 4]);
        let shape = self.b.shape(x);
        let width = (&shape[1] * times - self.pick(&[0, 1])).at_least(0);
        self.b.compute(&moved(&shape, 1, width), |scope, index| {
            scope.read(x, &moved(index, 1, index[1].div_floor(times)))
        })
    }
}
