//! Random views: steps that only change the index at which a tensor is read.

use olc_ir::graph::Value;
use olc_ir::{DType, Expr};

use super::generator::{Generator, Result};

/// `index` with another position on one axis.
pub(super) fn moved(index: &[Expr], axis: usize, position: Expr) -> Vec<Expr> {
    [&index[..axis], &[position], &index[axis + 1..]].concat()
}

/// What lies beyond the ends of an axis.
#[derive(Clone, Copy)]
pub(super) enum Border {
    Edge,
    Mirror,
    Wrap,
}

impl Border {
    /// The position below `size` that `position` repeats.
    pub(super) fn source(self, position: &Expr, size: &Expr) -> Expr {
        match self {
            Self::Edge => position.at_least(0).at_most(size - 1),
            Self::Mirror => {
                let phase = position.modulo(size * 2);
                phase.at_most(size * 2 - 1 - &phase)
            }
            Self::Wrap => position.modulo(size),
        }
    }
}

impl Generator {
    pub fn reshape(&mut self, x: Value) -> Result {
        let mut shape = self.b.shape(x);
        for _ in 0..self.rng.u8(1..4) {
            let axis = self.rng.usize(..=shape.len());
            let by = Expr::from(self.pick(&[2, 2, 3, 4, 5, 8, 16]));
            match shape.get(axis).and_then(|size| size.div_exact(&by)) {
                Some(rest) if self.rng.bool() => _ = shape.splice(axis..=axis, [rest, by]),
                Some(rest) => _ = shape.splice(axis..=axis, [by, rest]),
                None if axis + 1 < shape.len() => shape[axis] = shape.remove(axis + 1) * &shape[axis],
                None if self.one_in(3) => self.rng.shuffle(&mut shape),
                None => shape.insert(axis, Expr::ONE),
            }
        }
        self.b.reshape(x, &shape)
    }

    pub fn transpose(&mut self, x: Value) -> Result {
        let mut order: Vec<usize> = (0..self.b.rank(x)).collect();
        self.rng.shuffle(&mut order);
        self.b.transpose(x, &order)
    }

    pub fn slice(&mut self, x: Value) -> Result {
        let axis = self.axis(x)?;
        let shape = self.b.shape(x);
        let most = self.largest(&shape[axis]).max(0) / 3;
        let start = self.rng.i64(0..=most);
        let cut = self.rng.i64(0..=most);
        let step = self.pick(&[1, 1, 1, 2, 3]);
        let backwards = self.one_in(4);
        let length = (&shape[axis] - start - cut).at_least(0).div_ceil(step);
        self.b.compute(&moved(&shape, axis, length), |scope, index| {
            let position = &index[axis] * step + start;
            scope.read(x, &moved(index, axis, if backwards { &shape[axis] - 1 - position } else { position }))
        })
    }

    pub fn pad(&mut self, x: Value) -> Result {
        let old = self.b.shape(x);
        let pads: Vec<[i64; 2]> =
            old.iter().map(|_| [(); 2].map(|()| self.pick(&[0, 0, 0, 1, 1, 2, 5]))).collect();
        let border =
            self.pick(&[None, None, None, Some(Border::Edge), Some(Border::Mirror), Some(Border::Wrap)]);
        // An empty axis has no border to repeat, so it stays empty.
        let padded = |(size, [before, after]): (&Expr, &[i64; 2])| match border {
            Some(_) => size + size.at_most(1) * (before + after),
            None => size + (before + after),
        };
        let shape: Vec<Expr> = old.iter().zip(&pads).map(padded).collect();
        let filler = self.pick(&[0, 0, 1]);
        self.b.compute(&shape, |scope, index| {
            let index: Vec<Expr> = index.iter().zip(&pads).map(|(position, pad)| position - pad[0]).collect();
            let Some(border) = border else {
                return scope.when(scope.inside(x, &index), scope.read(x, &index), filler);
            };
            let inside = index.iter().zip(&old).map(|(position, size)| border.source(position, size));
            scope.read(x, &inside.collect::<Vec<_>>())
        })
    }

    pub fn expand(&mut self, x: Value) -> Result {
        let mut shape = self.b.shape(x);
        let size = self.size_beside(&shape, 20);
        match shape.iter().position(|size| *size == 1) {
            Some(axis) => shape[axis] = size,
            None => shape.insert(0, size),
        }
        self.b.expand(x, &shape)
    }

    /// A view of `length` places along one axis, each from where `source` says.
    fn along(&mut self, x: Value, axis: usize, length: Expr, source: impl Fn(&Expr) -> Expr) -> Result {
        let shape = moved(&self.b.shape(x), axis, length);
        self.b.compute(&shape, |scope, index| scope.read(x, &moved(index, axis, source(&index[axis]))))
    }

    /// A slice in either direction, with a step that an input's size or its contents decide.
    pub fn skip(&mut self, x: Value) -> Result {
        let axis = self.axis(x)?;
        let size = self.b.shape(x).remove(axis);
        let step = if self.rng.bool() { self.decided(3)? } else { self.size(3) } + 1;
        let backwards = self.rng.bool();
        self.along(x, axis, size.div_ceil(&step), |position| match backwards {
            true => &size - 1 - position * &step,
            false => position * &step,
        })
    }

    /// `x` with one axis in another order: backwards, rolled, or split in two with the halves swapped, as
    /// by a channel shuffle or the joining of attention's heads.
    fn reorder(&mut self, x: Value, axis: usize) -> Result {
        let size = self.b.shape(x).remove(axis);
        let divides = |parts: &i64| size.as_const().is_some_and(|size| size > *parts && size % parts == 0);
        let parts = self.rng.choice((2..=32).filter(divides).collect::<Vec<i64>>());
        let shift = self.rng.i64(1..6);
        let choice = self.rng.u8(..6);
        self.along(x, axis, size.clone(), |position| match (choice, parts) {
            (0..3, Some(parts)) => position.modulo(parts) * size.div_floor(parts) + position.div_floor(parts),
            (2 | 3, _) => (position + shift).modulo(&size),
            _ => &size - 1 - position,
        })
    }

    /// `x` with about half of its axes in another order.
    pub fn disguise(&mut self, x: Value) -> Result {
        (0..self.b.rank(x)).try_fold(x, |x, axis| if self.rng.bool() { self.reorder(x, axis) } else { Ok(x) })
    }

    /// A new constant or input of `shape`, which may be stored in another order.
    pub fn viewed_operand(&mut self, dtype: DType, shape: &[Expr]) -> Result {
        let reversed: Vec<usize> = (0..shape.len()).rev().collect();
        let stored = if self.one_in(3) {
            let turned: Vec<Expr> = shape.iter().rev().cloned().collect();
            let turned = self.operand(dtype, &turned, 1.0)?;
            self.b.transpose(turned, &reversed)?
        } else {
            self.operand(dtype, shape, 1.0)?
        };
        self.disguise(stored)
    }
}
