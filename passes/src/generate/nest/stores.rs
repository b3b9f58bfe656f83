//! Emits stores: whole vectors where they are contiguous, and otherwise lane by lane.

use olc_ir::kernel::{Elem, Op, Value};
use olc_ir::plan::{Buffer, Store};
use olc_ir::scalar::Scalar;
use olc_ir::{Atom, DType, Expr};

use super::tile::{Point, Tile};
use crate::generate::arithmetic;

impl Tile<'_, '_> {
    /// Evaluates a store's value and address, and writes it.
    pub fn store(&mut self, point: &mut Point, store: &Store) {
        let Some(condition) = self.condition(point, &store.guards) else { return };
        if condition.lanes.is_none() && self.cx.code.b.as_int(condition.uniform) == Some(1) {
            return self.store_unguarded(point, store);
        }
        let mut inner = point.clone();
        let taken = self.restrict(&mut inner, condition);
        self.branch(taken, &[], |this| {
            this.store_unguarded(&mut inner, store);
            Vec::new()
        });
    }

    fn store_unguarded(&mut self, point: &mut Point, store: &Store) {
        let (value, placed) = self.value_and_address(point, store);
        self.write(store.target, &placed, point.mask, value);
    }

    /// What a store writes, and where.
    pub fn value_and_address(&mut self, point: &mut Point, store: &Store) -> (Value, Expr) {
        let value = self.value(point, store.value, self.stores_vectors());
        let placed = self.place(point, &store.index);
        let held = self.ty(DType::U8, self.stores_vectors()).elem;
        let b = &mut self.cx.code.b;
        let bytes = if b.ty(value).elem == Elem::Bool {
            arithmetic::cast(b, DType::Bool, DType::U8, held, value)
        } else {
            value
        };
        (bytes, placed)
    }

    pub fn write(&mut self, buffer: Buffer, placed: &Expr, mask: Option<Value>, value: Value) {
        if !self.cx.code.b.ty(value).is_vector() {
            let access = self.access(buffer, placed);
            self.cx.code.b.store(access, value);
        } else if let Some((first, _)) = self.as_linear(placed).filter(|(_, step)| *step == 1) {
            let access = self.access(buffer, &first).masked(mask);
            self.cx.code.b.store(access, value);
        } else if self.has_narrow_lanes() {
            self.scatter_lanes(mask, placed, value, |this, position, element| {
                this.write(buffer, &position, None, element)
            });
        } else {
            for lane in 0..self.lanes {
                let on = self.is_on(mask, lane);
                let position = self.in_lane(placed, lane);
                self.branch(on, &[], |this| {
                    let element = this.cx.code.b.extract(value, lane);
                    this.write(buffer, &position, None, element);
                    Vec::new()
                });
            }
        }
    }

    /// Evaluates all stores of an update before it writes any, as they may read what the others overwrite.
    pub fn store_together(&mut self, point: &mut Point) {
        let mut pending = Vec::new();
        for store in &self.body.stores {
            let Some(condition) = self.condition(point, &store.guards) else { continue };
            let mut inner = point.clone();
            let taken = self.restrict(&mut inner, condition);
            let dtype = self.body.dtype(store.value);
            let ty = self.ty(if dtype == DType::Bool { DType::U8 } else { dtype }, self.stores_vectors());
            let zero = self.cx.code.b.shared(Op::Const(0), ty);
            // The scalars in the address are worked out here too, and handed on with the value.
            let indices: Vec<Scalar> = store
                .operands()
                .into_iter()
                .filter(|&scalar| store.index.any(&mut |atom| *atom == Atom::Scalar(scalar)))
                .collect();
            let blanks = indices.iter().map(|&scalar| self.ty(DType::I64, self.varies(scalar)));
            let blanks: Vec<Value> = blanks
                .collect::<Vec<_>>()
                .into_iter()
                .map(|ty| self.cx.code.b.int(ty, 0))
                .chain([zero])
                .collect();
            let mut results = self.branch(taken, &blanks, |this| {
                let mut scope = inner.clone();
                let mut values = Vec::new();
                values.extend(
                    indices.iter().map(|&scalar| this.value(&mut scope, scalar, this.varies(scalar))),
                );
                values.push(this.value_and_address(&mut scope, store).0);
                values
            });
            let value = results.pop().unwrap_or(zero);
            indices
                .iter()
                .zip(results)
                .for_each(|(&scalar, result)| inner.set(scalar, self.varies(scalar), result));
            pending.push((store, taken, inner, value));
        }
        for (store, taken, mut inner, value) in pending {
            self.branch(taken, &[], |this| {
                let placed = this.place(&mut inner, &store.index);
                this.write(store.target, &placed, inner.mask, value);
                Vec::new()
            });
        }
    }
}
