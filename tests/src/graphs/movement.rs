//! Random steps that join, gather, scatter and order elements.

use olc_ir::DType::*;
use olc_ir::Expr;
use olc_ir::graph::Value;

use super::generator::{Generator, Result, settle, suits};
use super::views::moved;

impl Generator {
    pub fn concat(&mut self, x: Value) -> Result {
        let shape = self.b.shape(x);
        let dtype = self.b.dtype(x);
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
        let axis = self.axis(x)?;
        let old = self.b.shape(x);
        suits((&old[axis] - 1).is_nonnegative())?;
        let shape = moved(&old, axis, self.size(40));
        let positions = self.positions(&shape, axis, &old[axis])?;
        self.b.compute(&shape, |scope, index| {
            let position = scope.read_broadcast(positions, index, &shape);
            let position = position.cast(I64);
            let position = position.lt(0).select(position + scope.index(&old[axis]), position);
            scope.read(x, &moved(index, axis, position.checked(&old[axis], "is out of range")))
        })
    }

    pub fn scatter(&mut self, x: Value) -> Result {
        let axis = self.axis(x)?;
        let old = self.b.shape(x);
        let exact = self.exact;
        suits((&old[axis] - 1).is_nonnegative())?;
        let shape = moved(&old, axis, self.size(12));
        let positions = self.positions(&shape, axis, &old[axis])?;
        let updates = self.operand(self.b.dtype(x), &shape, 1.0)?;
        let adds = self.rng.bool();
        self.b.update(x, &shape, |scope, target, index| {
            let position =
                scope.read_broadcast(positions, index, &shape).checked(&old[axis], "is out of range");
            let place = moved(index, axis, position);
            let new = scope.read(updates, index);
            let value = if adds { settle(exact, scope.read(target, &place) + new) } else { new };
            scope.store(target, &place, Vec::new(), value);
        })
    }

    /// A running sum, which decays in a smooth graph.
    pub fn scan(&mut self, x: Value) -> Result {
        let axis = self.axis(x)?;
        let shape = self.b.shape(x);
        let exact = self.exact;
        self.b.update(x, &moved(&shape, axis, (&shape[axis] - 1).at_least(0)), |scope, target, index| {
            let next = moved(index, axis, &index[axis] + 1);
            let before = scope.read(target, index);
            let own = scope.read(target, &next);
            scope.store(
                target,
                &next,
                Vec::new(),
                if exact { settle(exact, before + own) } else { before * 0.5 + own },
            );
        })
    }

    pub fn sort(&mut self, x: Value) -> Result {
        let axis = self.axis(x)?;
        let length = self.b.shape(x).remove(axis);
        let count = if self.rng.bool() { length.at_most(self.size(20)) } else { length };
        let order = self.b.sort(x, axis, &count, self.rng.bool())?;
        if self.exact && self.rng.bool() {
            return Ok(order);
        }
        let shape = self.b.shape(order);
        self.b.compute(&shape, |scope, index| {
            scope.read(x, &moved(index, axis, scope.read(order, index).as_index()))
        })
    }
}
