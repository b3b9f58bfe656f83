//! Random steps that move elements.

use olc_ir::DType::*;
use olc_ir::Expr;
use olc_ir::graph::Value;

use super::generator::{Generator, Result, settle, suits};

/// `index` with another position on one axis.
fn moved(index: &[Expr], axis: usize, position: Expr) -> Vec<Expr> {
    [&index[..axis], &[position], &index[axis + 1..]].concat()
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
        let (axis, shape) = (self.axis(x)?, self.b.shape(x));
        let most = self.largest(&shape[axis]).max(0) / 3;
        let (start, cut) = (self.rng.i64(0..=most), self.rng.i64(0..=most));
        let (step, backwards) = (self.pick(&[1, 1, 1, 2, 3]), self.one_in(4));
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
        let shape: Vec<Expr> =
            old.iter().zip(&pads).map(|(size, [before, after])| size + (before + after)).collect();
        let edge = self.one_in(3) && old.iter().all(|size| (size - 1).is_nonnegative());
        let filler = self.pick(&[0, 0, 1]);
        self.b.compute(&shape, |scope, index| {
            let index: Vec<Expr> = index.iter().zip(&pads).map(|(position, pad)| position - pad[0]).collect();
            let nearest =
                index.iter().zip(&old).map(|(position, size)| position.at_least(0).at_most(size - 1));
            match edge {
                true => scope.read(x, &nearest.collect::<Vec<_>>()),
                false => scope.when(scope.inside(x, &index), scope.read(x, &index), filler),
            }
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

    pub fn concat(&mut self, x: Value) -> Result {
        let (shape, dtype) = (self.b.shape(x), self.b.dtype(x));
        let axis = if shape.len() > 2 && self.rng.bool() { 1 } else { self.axis(x)? };
        let fits =
            |other: &[Expr]| other.len() == shape.len() && moved(other, axis, shape[axis].clone()) == shape;
        let mut parts = vec![x];
        for _ in 0..self.rng.u8(1..4) {
            let own = moved(&shape, axis, self.size(20));
            let part = match self.earlier(x, fits).filter(|_| self.rng.bool()) {
                Some(part) => part,
                None => self.operand(dtype, &own, 1.0)?,
            };
            parts.push(if self.rng.bool() { self.unary(part)? } else { part });
        }
        self.rng.shuffle(&mut parts);
        self.b.concat(&parts, axis)
    }

    /// Positions below `limit`, for a tensor with `shape`: one for each element, or for each place on `axis`.
    fn positions(&mut self, shape: &[Expr], axis: usize, limit: &Expr) -> Result {
        let own = if self.one_in(3) {
            shape.to_vec()
        } else {
            moved(&vec![Expr::ONE; shape.len()], axis, shape[axis].clone())
        };
        let dtype = self.pick(&[I32, I64]);
        let numbers = self.operand(dtype, &own, 1.0)?;
        self.b.map(numbers, |n| (n & 0xffff) % n.scope().index(limit).cast(dtype))
    }

    pub fn gather(&mut self, x: Value) -> Result {
        let (axis, old) = (self.axis(x)?, self.b.shape(x));
        suits((&old[axis] - 1).is_nonnegative())?;
        let shape = moved(&old, axis, self.size(40));
        let positions = self.positions(&shape, axis, &old[axis])?;
        self.b.compute(&shape, |scope, index| {
            let position = scope.read_broadcast(positions, index, &shape);
            scope.read(x, &moved(index, axis, position.checked_wrapping(&old[axis], "is out of range")))
        })
    }

    pub fn scatter(&mut self, x: Value) -> Result {
        let (axis, old, exact) = (self.axis(x)?, self.b.shape(x), self.exact);
        suits((&old[axis] - 1).is_nonnegative())?;
        let shape = moved(&old, axis, self.size(12));
        let positions = self.positions(&shape, axis, &old[axis])?;
        let (updates, adds) = (self.operand(self.b.dtype(x), &shape, 1.0)?, self.rng.bool());
        self.b.update(x, &shape, |scope, target, index| {
            let position =
                scope.read_broadcast(positions, index, &shape).checked(&old[axis], "is out of range");
            let (place, new) = (moved(index, axis, position), scope.read(updates, index));
            let value = if adds { settle(exact, scope.read(target, &place) + new) } else { new };
            scope.store(target, &place, Vec::new(), value);
        })
    }

    /// A running sum, which decays in a smooth graph.
    pub fn scan(&mut self, x: Value) -> Result {
        let (axis, shape, exact) = (self.axis(x)?, self.b.shape(x), self.exact);
        self.b.update(x, &moved(&shape, axis, (&shape[axis] - 1).at_least(0)), |scope, target, index| {
            let next = moved(index, axis, &index[axis] + 1);
            let (before, own) = (scope.read(target, index), scope.read(target, &next));
            scope.store(
                target,
                &next,
                Vec::new(),
                if exact { settle(exact, before + own) } else { before * 0.5 + own },
            );
        })
    }

    pub fn sort(&mut self, x: Value) -> Result {
        self.axis(x)?;
        let last = self.b.rank(x) - 1;
        let length = self.b.shape(x).remove(last);
        let count = if self.rng.bool() { length.at_most(self.size(20)) } else { length };
        let order = self.b.sort(x, &count, self.rng.bool())?;
        if self.exact && self.rng.bool() {
            return Ok(order);
        }
        let shape = self.b.shape(order);
        self.b.compute(&shape, |scope, index| {
            scope.read(x, &moved(index, last, scope.read(order, index).as_index()))
        })
    }
}
