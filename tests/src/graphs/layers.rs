//! Random steps that contract: matrix products, convolutions, pools and attention.

use olc_ir::DType::*;
use olc_ir::Expr;
use olc_ir::graph::{FoldKind, Value};

use super::elements::widen;
use super::generator::{BOUND, Generator, Result, suits};

/// How a window moves along one axis.
#[derive(Clone, Copy)]
struct Slide {
    taps: i64,
    stride: i64,
    dilation: i64,
    pads: [i64; 2],
}

impl Slide {
    /// A window that keeps the size, but for its stride.
    fn centred(taps: i64, stride: i64) -> Self {
        Self { taps, stride, dilation: 1, pads: [taps / 2; 2] }
    }

    fn output(self, input: &Expr) -> Expr {
        let room = input + self.pads[0] + self.pads[1] - (self.taps - 1) * self.dilation - 1;
        (room.div_floor(self.stride) + 1).at_least(0)
    }
}

/// Where each tap of a window falls.
fn place(slides: &[Slide], output: &[Expr], taps: &[Expr]) -> Vec<Expr> {
    let position =
        |((s, output), tap): ((&Slide, &Expr), &Expr)| output * s.stride + tap * s.dilation - s.pads[0];
    slides.iter().zip(output).zip(taps).map(position).collect()
}

impl Generator {
    /// The operands of a sum of products, in a type that holds it. Bytes become a quantised product.
    fn factors(&mut self, x: Value, shape: &[Expr], terms: i64) -> Result<[Value; 2]> {
        let dtype = self.b.dtype(x);
        let scale = (3.0 / terms.max(1) as f64).sqrt();
        if matches!(dtype, U8 | I8) && !self.one_in(8) {
            let own = self.pick(&[I8, I8, U8]);
            let w = self.viewed_operand(own, shape)?;
            let x = self.disguise(x)?;
            return Ok([self.centre(x)?, self.centre(w)?]);
        }
        let w = self.operand(dtype, shape, scale)?;
        Ok(if self.exact { [self.b.map(x, widen)?, self.b.map(w, widen)?] } else { [x, w] })
    }

    /// Bytes as `i32`s, often less a zero point, which is one number or one for each place on an axis.
    fn centre(&mut self, bytes: Value) -> Result {
        if self.one_in(3) {
            return self.b.cast(bytes, I32);
        }
        let own = self.b.shape(bytes);
        let mut shape = vec![Expr::ONE; own.len()];
        if self.one_in(3) {
            let axis = self.axis(bytes)?;
            shape[axis] = own[axis].clone();
        }
        let zero = self.operand(self.b.dtype(bytes), &shape, 1.0)?;
        let centred = self.b.zip([bytes, zero], |[byte, zero]| byte.cast(I32) - zero.cast(I32))?;
        if self.one_in(4) { self.disguise(centred) } else { Ok(centred) }
    }

    /// Makes bytes of sums, in a way that shows an error in any of their low bits.
    fn requantise(&mut self, sums: Value) -> Result {
        let dtype = self.pick(&[U8, U8, I8]);
        self.b.map(sums, |sum| {
            let sum = sum.cast(I32);
            (sum ^ (sum >> 8) ^ (sum >> 16)).cast(dtype)
        })
    }

    pub fn requantised_matmul(&mut self, x: Value) -> Result {
        let sums = self.matmul(x)?;
        self.requantise(sums)
    }

    pub fn requantised_convolution(&mut self, x: Value) -> Result {
        let sums = self.convolve(x)?;
        self.requantise(sums)
    }

    /// What usually follows a sum of products of `x`.
    fn epilogue(&mut self, x: Value, mut y: Value) -> Result {
        if self.exact && self.b.dtype(x).is_float() {
            y = self.after_sum(y, 1, self.b.dtype(x))?;
        }
        for _ in 0..self.rng.u8(..3) {
            y = if self.rng.bool() { self.binary(y)? } else { self.unary(y)? };
        }
        Ok(y)
    }

    pub fn matmul(&mut self, x: Value) -> Result {
        self.axis(x)?;
        let shape = self.b.shape(x);
        let rank = shape.len();
        let on_left = !self.one_in(4);
        let inner = if on_left { rank - 1 } else { rank.saturating_sub(2) };
        let depth = shape[inner].clone();
        let mut others = shape.clone();
        others.remove(inner);
        let width = self.size_beside(&others, (200_000 / self.largest(&depth).max(1)).min(200));
        let batch = shape[..rank.saturating_sub(2)].iter();
        let mut own: Vec<Expr> = batch.map(|size| self.pick(&[size.clone(), Expr::ONE])).collect();
        own.truncate(if self.one_in(3) { rank } else { 0 });
        let transposed = self.one_in(3);
        own.extend(if on_left != transposed { [depth.clone(), width] } else { [width, depth.clone()] });
        suits(self.largest(&own.iter().product()) <= 200_000)?;
        let [a, mut w] = self.factors(x, &own, self.largest(&depth))?;
        if transposed {
            w = self.swap_last(w)?;
        }
        let y = if on_left { self.b.matmul(a, w)? } else { self.b.matmul(w, a)? };
        self.epilogue(x, y)
    }

    fn swap_last(&mut self, x: Value) -> Result {
        let rank = self.b.rank(x);
        self.b.transpose(x, &(0..rank - 2).chain([rank - 1, rank - 2]).collect::<Vec<_>>())
    }

    fn slides(&mut self, x: Value) -> Result<Vec<Slide>> {
        suits((3..=5).contains(&self.b.rank(x)))?;
        let rank = self.b.rank(x);
        let longest = if rank == 5 { 2 } else { 5 };
        let slide = |_| Slide {
            taps: self.pick(&[1, 2, 3, 3, longest]),
            stride: self.pick(&[1, 1, 1, 2, 3]),
            dilation: self.pick(&[1, 1, 1, 2]),
            pads: [(); 2].map(|()| self.pick(&[0, 0, 1, 1, 3])),
        };
        let slides: Vec<Slide> = (2..rank).map(slide).collect();
        Ok(if self.one_in(3) { vec![Slide::centred(self.pick(&[1, 3]), 1); slides.len()] } else { slides })
    }

    fn convolution(&mut self, x: Value, slides: &[Slide], groups: i64, filters: i64) -> Result {
        let input = self.b.shape(x);
        let depth = input[1].div_floor(groups);
        let window: Vec<Expr> =
            [depth.clone()].into_iter().chain(slides.iter().map(|s| s.taps.into())).collect();
        let space = slides.iter().zip(&input[2..]).map(|(slide, size)| slide.output(size));
        let shape: Vec<Expr> =
            [input[0].clone(), (groups * filters).into()].into_iter().chain(space).collect();
        let terms = self.largest(&window.iter().product());
        suits(terms * self.largest(&shape.iter().product()) <= 200 * self.budget)?;
        let [pixels, w] = self.factors(x, &[&shape[1..2], &window].concat(), terms)?;
        let y = self.b.compute(&shape, |scope, index| {
            let over = scope.axes(&window);
            let channel = index[1].div_floor(filters) * &depth + &over[0];
            let at = [vec![index[0].clone(), channel], place(slides, &index[2..], &over[1..])].concat();
            let terms = [scope.read(pixels, &at), scope.read(w, &[&index[1..2], &over].concat())];
            scope.fold(FoldKind::DOT, &over, scope.inside(x, &at).split_off(4), &terms)
        })?;
        self.epilogue(x, y)
    }

    pub fn convolve(&mut self, x: Value) -> Result {
        let slides = self.slides(x)?;
        let channels = self.b.shape(x)[1].as_const().unwrap_or(1).max(1);
        let groups =
            Some(self.pick(&[1, 1, 2, 3, channels])).filter(|groups| channels % groups == 0).unwrap_or(1);
        let filters = if groups == channels && channels > 1 {
            self.pick(&[1, 1, 2])
        } else {
            self.size(70 / groups).as_const().unwrap_or(16).max(1)
        };
        self.convolution(x, &slides, groups, filters)
    }

    /// A layer as image networks have them: pointwise, depthwise or 3x3.
    pub fn block(&mut self, x: Value) -> Result {
        suits(self.b.rank(x) == 4)?;
        let channels = self.b.shape(x)[1].as_const().unwrap_or(1).max(1);
        let filters = self.pick(&[8, 16, 20, 32, 48, 64]);
        let stride = self.pick(&[1, 1, 1, 2]);
        let (taps, groups, filters) = self.pick(&[
            (1, 1, filters),
            (3, 1, filters),
            (3, channels, 1),
            (5, channels, 1),
            (3, 1, channels),
        ]);
        self.convolution(x, &[Slide::centred(taps, stride); 2], groups, filters)
    }

    pub fn pool(&mut self, x: Value) -> Result {
        let slides = self.slides(x)?;
        let mut shape = self.b.shape(x);
        let dtype = self.b.dtype(x);
        shape[2..].iter_mut().zip(&slides).for_each(|(size, slide)| *size = slide.output(size));
        let window: Vec<Expr> = slides.iter().map(|slide| slide.taps.into()).collect();
        let kind = self.pick(&[FoldKind::Max, FoldKind::Sum]);
        let y = self.b.compute(&shape, |scope, index| {
            let over = scope.axes(&window);
            let at = [&index[..2], &place(&slides, &index[2..], &over)].concat();
            let term = if kind == FoldKind::Sum { widen(scope.read(x, &at)) } else { scope.read(x, &at) };
            scope.fold(kind, &over, scope.inside(x, &at).split_off(4), &[term])
        })?;
        match kind {
            FoldKind::Sum => self.after_sum(y, slides.iter().map(|slide| slide.taps).product(), dtype),
            // A window that holds only padding gives minus infinity.
            _ if dtype.is_float() => self.b.map(y, |y| y.max(if self.exact { -BOUND } else { -1.0 })),
            _ => Ok(y),
        }
    }

    pub fn attend(&mut self, queries: Value) -> Result {
        let shape = self.b.shape(queries);
        let dtype = self.b.dtype(queries);
        suits(!self.exact && shape.len() >= 2)?;
        let (batch, [rows, depth]) = shape.split_last_chunk().unwrap();
        let most =
            8 * self.budget / self.largest(&(batch.iter().product::<Expr>() * rows.at_least(depth))).max(1);
        let length = if self.one_in(4) { rows.clone() } else { self.size(most.min(300)) };
        let width = if self.rng.bool() { depth.clone() } else { self.size(70) };
        let heads: Vec<Expr> =
            batch.iter().map(|size| self.pick(&[size, size, &Expr::ONE]).clone()).collect();
        let keys = self.fresh(dtype, &[&heads[..], &[length.clone(), depth.clone()]].concat())?;
        let values = self.operand(dtype, &[&heads[..], &[length.clone(), width]].concat(), 1.0)?;
        let keys = self.swap_last(keys)?;
        let mut scores = self.b.matmul(queries, keys)?;
        if self.rng.bool() {
            scores = self.b.map(scores, |score| score * 0.5)?;
        }
        let full = self.b.shape(scores);
        let last = shape.len() - 1;
        let masking = self.rng.u8(..5);
        let bias = self.partner(scores, dtype)?;
        let mask = self.partner(scores, Bool)?;
        let past = self.pick(&[Expr::ZERO, &length - rows]);
        scores = self.b.compute(&full, |scope, index| {
            let score = scope.read(scores, index);
            let visible = scope.index(&index[last]).le(scope.index(&index[last - 1] + &past));
            match masking {
                0 => score + scope.read_broadcast(bias, index, &full),
                1 => scope.read_broadcast(mask, index, &full).select(score, f64::NEG_INFINITY),
                2 => visible.select(score, f64::NEG_INFINITY),
                3 => scope.when(vec![&index[last - 1] + &past - &index[last]], score, f64::NEG_INFINITY),
                _ => score,
            }
        })?;
        let mut weights = self.b.softmax(scores, &[last])?;
        // A row that is all masked gives NaN, which later steps must not see.
        if masking == 1 || (past != 0 && masking > 1) || self.one_in(4) {
            weights = self.b.map(weights, |weight| weight.is_nan().select(weight.like(0), weight))?;
        }
        self.b.matmul(weights, values)
    }
}
