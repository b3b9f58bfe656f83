//! Random steps that map or reduce elements.

use olc_ir::DType::{self, *};
use olc_ir::Expr;
use olc_ir::graph::{Binary, FoldKind, Term, Unary, Value};

use super::generator::{BOUND, Generator, Result, settle, suits};

/// Widens a 16-bit float, in which a long sum would be rounded.
pub(super) fn widen(x: Term) -> Term {
    if matches!(x.dtype(), F16 | BF16) { x.cast(F32) } else { x }
}

impl Generator {
    pub fn unary(&mut self, x: Value) -> Result {
        let choice = self.rng.u8(..9);
        let exact = self.exact;
        self.b.map(x, |x| match (x.dtype(), choice) {
            (Bool, _) => !x,
            (_, 0) => -x,
            (_, 1) => x.abs(),
            (_, 2 | 3) => x.max(0),
            (dtype, 4..7) if dtype.is_integer() => [!x, x * 3 + 1, x / 3][usize::from(choice - 4)],
            (dtype, _) if dtype.is_integer() => (x >> 1) ^ (x % 5),
            (_, _) if exact => {
                (x * 0.5).unary([Unary::Floor, Unary::Ceil, Unary::Trunc][usize::from(choice % 3)])
            }
            (_, 4) => x.tanh(),
            (_, 5) => x * x.sigmoid(),
            (_, 6) => x * ((x / std::f64::consts::SQRT_2).erf() + 1.0) * 0.5,
            (_, 7) => (x.abs() + 1.0).log().min((-x.abs()).exp()),
            _ => (x * x + 1.0).sqrt().recip().unary(Unary::Math(olc_ir::kernel::Libm::Sin)),
        })
    }

    /// A tensor that broadcasts to the shape of `x`.
    pub fn partner(&mut self, x: Value, dtype: DType) -> Result {
        let mut shape = self.b.shape(x);
        if let Some(y) = self.earlier(x, |other| other == shape).filter(|_| dtype == self.b.dtype(x))
            && (y != x || self.one_in(4))
        {
            return Ok(y);
        }
        shape.iter_mut().filter(|_| self.rng.bool()).for_each(|size| *size = Expr::ONE);
        let skipped = if self.one_in(3) { self.rng.usize(..=shape.len()) } else { 0 };
        self.operand(dtype, &shape[skipped..], 1.0)
    }

    pub fn binary(&mut self, x: Value) -> Result {
        use Binary::*;
        let dtype = self.b.dtype(x);
        let exact = self.exact;
        let op = match dtype {
            Bool => self.pick(&[And, Or, Xor, Min, Max, Eq, Lt]),
            _ if dtype.is_integer() => {
                self.pick(&[Add, Sub, Mul, Div, Rem, Min, Max, And, Or, Xor, Shl, Shr, Le])
            }
            _ => self.pick(&[Add, Add, Sub, Mul, Min, Max]),
        };
        let twins: Vec<Expr> = self.b.shape(x).iter().map(|size| self.twin(size)).collect();
        let y = match twins == self.b.shape(x) && !self.one_in(3) {
            true => self.partner(x, dtype)?,
            false => self.viewed_operand(dtype, &twins)?,
        };
        let mut operands = [x, y];
        self.rng.shuffle(&mut operands);
        self.b.zip(operands, |[x, y]| settle(exact, x.binary(op, y)))
    }

    pub fn select(&mut self, x: Value) -> Result {
        let y = self.partner(x, self.b.dtype(x))?;
        if self.exact && self.rng.bool() {
            return self.b.zip([x, y], |[x, y]| x.lt(y).select(y, x.like(1)));
        }
        let mask = self.partner(x, Bool)?;
        self.b.zip([mask, x, y], |[mask, x, y]| mask.select(x, y))
    }

    pub fn cast(&mut self, x: Value) -> Result {
        let dtype = self.dtype();
        self.convert(x, dtype)
    }

    pub fn convert(&mut self, x: Value, dtype: DType) -> Result {
        if self.b.dtype(x).is_integer() && dtype.is_float() {
            return self.b.map(x, |x| (x & 7).cast(dtype));
        }
        self.b.cast(x, dtype)
    }

    fn axes(&mut self, x: Value) -> Result<Vec<usize>> {
        let first = self.axis(x)?;
        let rank = self.b.rank(x);
        Ok(match self.rng.u8(..5) {
            0 | 1 => vec![rank - 1],
            2 => vec![first],
            3 => (first..rank).collect(),
            _ => (0..rank).filter(|&axis| axis == first || self.rng.bool()).collect(),
        })
    }

    /// Follows a sum of `terms` [widened](widen) terms, to bring it back to `dtype` and to the usual range.
    pub fn after_sum(&mut self, sum: Value, terms: i64, dtype: DType) -> Result {
        let exact = self.exact;
        let scale = if exact { 1.0 } else { 1.0 / terms.max(1) as f64 };
        self.b.map(sum, |sum| if scale == 1.0 { settle(exact, sum) } else { sum * scale }.cast(dtype))
    }

    pub fn reduce(&mut self, x: Value) -> Result {
        let axes = self.axes(x)?;
        let dtype = self.b.dtype(x);
        let shape = self.b.shape(x);
        let count: Expr = axes.iter().map(|&axis| &shape[axis]).product();
        let has_terms = (&count - 1).is_nonnegative();
        let y = match self.rng.u8(..6) {
            0 if self.exact && axes.len() == 1 && has_terms => {
                let kind = FoldKind::Arg { max: self.rng.bool(), last: self.rng.bool() };
                self.b.reduce(x, &axes, kind, |x| x)?
            }
            1 if dtype.is_integer() => self.b.reduce(x, &axes, FoldKind::Product, |x| x | 1)?,
            1 if self.exact => {
                self.b.reduce(x, &axes, FoldKind::Product, |x| x.lt(0).select(x.like(-1), 1))?
            }
            2 | 3 => {
                let kind = self.pick(&[FoldKind::Max, FoldKind::Min]);
                let y = self.b.reduce(x, &axes, kind, |x| x)?;
                if has_terms || !dtype.is_float() { y } else { self.b.map(y, |y| y.clamp(-BOUND, BOUND))? }
            }
            _ => {
                let sum = self.b.reduce(x, &axes, FoldKind::Sum, widen)?;
                self.after_sum(sum, self.largest(&count), dtype)?
            }
        };
        let kept: Vec<Expr> =
            (0..shape.len()).filter(|n| !axes.contains(n)).map(|n| shape[n].clone()).collect();
        match self.rng.u8(..3) {
            0 => self.b.reshape(y, &kept),
            1 if self.b.dtype(y) == dtype => self.b.zip([x, y], |[x, y]| x.min(y)),
            _ => Ok(y),
        }
    }

    /// A recurrence along one axis.
    pub fn recur(&mut self, x: Value) -> Result {
        let axis = self.axis(x)?;
        let mut shape = self.b.shape(x);
        let exact = self.exact;
        let steps = shape.remove(axis);
        self.b.compute(&shape, |scope, index| {
            let dtype = scope.read(x, &vec![Expr::ZERO; index.len() + 1]).dtype();
            let last = scope.iterate(&steps, widen(scope.int(1, dtype)), |state, step| {
                let x = widen(
                    scope.read(x, &[&index[..axis], std::slice::from_ref(step), &index[axis..]].concat()),
                );
                if exact { settle(exact, state * 3 + x) } else { state * 0.5 + x }
            });
            last.cast(dtype)
        })
    }

    pub fn softmax(&mut self, x: Value) -> Result {
        suits(!self.exact)?;
        let axes = self.axes(x)?;
        self.b.softmax(x, &axes)
    }

    pub fn layer_norm(&mut self, x: Value) -> Result {
        suits(!self.exact)?;
        let axes = self.axes(x)?;
        let dtype = self.b.dtype(x);
        let mean = self.b.mean(x, &axes, |x| x)?;
        let centred = self.b.zip([x, mean], |[x, mean]| x - mean)?;
        let variance = self.b.mean(centred, &axes, |x| x * x)?;
        let scale = self.b.map(variance, |variance| (variance + 0.1).sqrt().recip())?;
        let gain = self.partner(x, dtype)?;
        self.b.zip([centred, scale, gain], |[x, scale, gain]| x * scale * gain)
    }
}
