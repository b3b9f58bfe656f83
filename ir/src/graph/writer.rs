//! Writes a [`Compute`], from nothing or from parts of others. Every rewrite goes through here.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::{Binary, Compute, Fold, FoldKind, Graph, Scalar, ScalarOp, Store, Unary, Value};
use crate::{Atom, Axis, DType, Expr, Number, Ranges};

/// Simplifies and shares scalars as they are added. No rule changes a result, even for NaN.
#[derive(Default)]
pub struct Writer {
    compute: Compute,
    ranges: Ranges,
    known: FxHashMap<(ScalarOp, DType), Scalar>,
}

/// Offered each read while it is copied, with its new index: may give a scalar to use instead.
pub type OnRead<'a> = dyn FnMut(&mut Writer, Value, &[Expr]) -> Option<Scalar> + 'a;

/// The progress of copying scalars from one [`Compute`], with an expression for each of its axes.
pub struct Copier<'a> {
    from: &'a Compute,
    axes: SecondaryMap<Axis, Option<Expr>>,
    scalars: SecondaryMap<Scalar, Option<Scalar>>,
}

impl<'a> Copier<'a> {
    /// Copies at `index` of the index space. Folds get new axes.
    pub fn at(from: &'a Compute, index: &[Expr]) -> Self {
        let mut copier = Self { from, axes: SecondaryMap::new(), scalars: SecondaryMap::new() };
        from.axes.iter().zip(index).for_each(|(&axis, position)| copier.bind(axis, position.clone()));
        copier
    }

    /// Sets where an axis is. If it is a fold's, the fold is then over the axes that `position` uses.
    pub fn bind(&mut self, axis: Axis, position: Expr) {
        self.axes[axis] = Some(position);
    }

    /// Gives each axis of `fold` a new one in `to`, for a fold that is written in its place.
    pub fn bind_fold(&mut self, to: &mut Writer, fold: &Fold) -> Vec<Axis> {
        let from = self.from;
        self.bind_fold_over(to, fold, |old| from.extents[old].clone())
    }

    /// Like [`Self::bind_fold`], for new axes whose extents may differ.
    pub fn bind_fold_over(
        &mut self,
        to: &mut Writer,
        fold: &Fold,
        extent: impl Fn(Axis) -> Expr,
    ) -> Vec<Axis> {
        let axes: Vec<Axis> = fold.axes.iter().map(|&old| to.axis(extent(old))).collect();
        fold.axes.iter().zip(&axes).for_each(|(&old, &new)| self.bind(old, new.into()));
        axes
    }

    /// Uses `new` wherever `old` would be copied.
    pub fn replace(&mut self, old: Scalar, new: Scalar) {
        self.scalars[old] = Some(new);
    }

    pub fn expr(&mut self, to: &mut Writer, expr: &Expr, on_read: &mut OnRead) -> Expr {
        expr.visit(|atom| {
            if let Atom::Scalar(scalar) = atom {
                self.scalar(to, *scalar, on_read);
            }
        });
        to.ranges.substitute(expr, &mut |atom| match atom {
            Atom::Axis(axis) => self.axes[*axis].clone(),
            Atom::Scalar(scalar) => self.scalars[*scalar].map(|copy| to.as_expr(copy)),
            _ => None,
        })
    }

    pub fn exprs(&mut self, to: &mut Writer, exprs: &[Expr], on_read: &mut OnRead) -> Vec<Expr> {
        exprs.iter().map(|expr| self.expr(to, expr, on_read)).collect()
    }

    pub fn scalar(&mut self, to: &mut Writer, scalar: Scalar, on_read: &mut OnRead) -> Scalar {
        if let Some(copy) = self.scalars[scalar] {
            return copy;
        }
        let (mut op, dtype) = self.from.scalars[scalar].clone();
        match &mut op {
            ScalarOp::Fold(fold) => fold.axes = self.fold_axes(to, fold),
            ScalarOp::State(axis) => {
                *axis = self.axes[*axis].as_ref().and_then(Expr::as_axis).unwrap_or(*axis)
            }
            _ => {}
        }
        op.exprs_mut().iter_mut().for_each(|expr| *expr = self.expr(to, expr, on_read));
        op.arguments_mut().into_iter().for_each(|argument| *argument = self.scalar(to, *argument, on_read));
        let replaced = if let ScalarOp::Read(value, index) = &op { on_read(to, *value, index) } else { None };
        let copy = replaced.unwrap_or_else(|| to.push(op, dtype));
        self.scalars[scalar] = Some(copy);
        copy
    }

    fn fold_axes(&mut self, to: &mut Writer, fold: &Fold) -> Vec<Axis> {
        let mut axes = Vec::new();
        for &old in &fold.axes {
            let extent = &self.from.extents[old];
            let position = self.axes[old].get_or_insert_with(|| match fold.axes.len() > 1 && *extent == 1 {
                true => Expr::ZERO,
                false => to.axis(extent.clone()).into(),
            });
            position.visit(|atom| match atom {
                Atom::Axis(axis) if !axes.contains(axis) => axes.push(*axis),
                _ => {}
            });
        }
        axes
    }

    pub fn store(&mut self, to: &mut Writer, store: &Store, on_read: &mut OnRead) -> Store {
        Store {
            target: store.target,
            index: self.exprs(to, &store.index, on_read),
            guards: self.exprs(to, &store.guards, on_read),
            value: self.scalar(to, store.value, on_read),
        }
    }
}

/// An [`OnRead`] that leaves every read as it is.
pub fn keep_reads(_: &mut Writer, _: Value, _: &[Expr]) -> Option<Scalar> {
    None
}

impl Writer {
    /// Starts a compute over `shape`, and returns the index of its point.
    pub fn over(shape: impl IntoIterator<Item = Expr>) -> (Self, Vec<Expr>) {
        let mut writer = Self::default();
        let index = shape.into_iter().map(|extent| writer.outer_axis(extent)).collect();
        (writer, index)
    }

    /// Adds an axis to the index space, and returns the position along it.
    pub fn outer_axis(&mut self, extent: Expr) -> Expr {
        let unit = extent == 1;
        let axis = self.axis(extent);
        self.compute.axes.push(axis);
        if unit { Expr::ZERO } else { axis.into() }
    }

    /// A new axis, for a fold.
    pub fn axis(&mut self, extent: Expr) -> Axis {
        let axis = self.compute.extents.next_key();
        self.ranges.set_extent(axis, &extent);
        self.compute.extents.push(extent)
    }

    /// What has been written so far, unused scalars included.
    pub fn compute(&self) -> &Compute {
        &self.compute
    }

    pub fn ranges(&self) -> &Ranges {
        &self.ranges
    }

    /// An `i64` scalar, for use in an index.
    pub fn as_expr(&self, scalar: Scalar) -> Expr {
        match self.compute.op(scalar) {
            ScalarOp::Const(number) => number.int().into(),
            ScalarOp::Index(expr) => expr.clone(),
            _ => Atom::Scalar(scalar).into(),
        }
    }

    pub fn constant(&self, scalar: Scalar) -> Option<Number> {
        if let ScalarOp::Const(number) = self.compute.op(scalar) { Some(*number) } else { None }
    }

    pub fn float(&mut self, value: f64, dtype: DType) -> Scalar {
        let carried = if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype };
        self.push(ScalarOp::Const(Number::from_float(value).cast(DType::F64, carried)), dtype)
    }

    pub fn read(&mut self, graph: &Graph, value: Value, index: Vec<Expr>) -> Scalar {
        self.push(ScalarOp::Read(value, index), graph.values[value].dtype)
    }

    pub fn binary(&mut self, op: Binary, a: Scalar, b: Scalar) -> Scalar {
        self.push(ScalarOp::Binary(op, a, b), if op.compares() { DType::Bool } else { self.compute.dtype(a) })
    }

    pub fn push(&mut self, mut op: ScalarOp, dtype: DType) -> Scalar {
        if let ScalarOp::When { guards, .. } | ScalarOp::Fold(Fold { guards, .. }) = &mut op {
            self.prune(guards);
        }
        if let Some(simpler) = self.simplify(&op, dtype) {
            return simpler;
        }
        *self.known.entry((op, dtype)).or_insert_with_key(|key| self.compute.scalars.push(key.clone()))
    }

    fn prune(&self, guards: &mut Vec<Expr>) {
        guards.retain(|guard| !self.ranges.nonnegative(guard));
        guards.sort();
        guards.dedup();
    }

    pub fn store(&mut self, mut store: Store) {
        self.prune(&mut store.guards);
        self.compute.stores.push(store);
    }

    fn simplify(&mut self, op: &ScalarOp, dtype: DType) -> Option<Scalar> {
        let of = |scalar: Scalar| self.compute.dtype(scalar);
        let folded = match *op {
            ScalarOp::Index(ref expr) => Number::from_int(expr.as_const()?),
            ScalarOp::Unary(op, a) => match (op, self.compute.op(a)) {
                (_, ScalarOp::Const(a)) => op.apply(dtype, *a),
                (Unary::Neg | Unary::Not, &ScalarOp::Unary(inner, x)) if inner == op => return Some(x),
                _ => return None,
            },
            ScalarOp::Binary(op, a, b) => match (self.constant(a), self.constant(b)) {
                (Some(x), Some(y)) => op.apply(of(a), x, y),
                (None, Some(y)) => return self.with_constant(op, a, y),
                (Some(x), None) if matches!(op, Binary::Add | Binary::Mul | Binary::And | Binary::Or) => {
                    return self.with_constant(op, b, x);
                }
                _ => return None,
            },
            ScalarOp::Select(_, a, b) if a == b => return Some(a),
            ScalarOp::Select(cond, a, b) => {
                return self.constant(cond).map(|cond| if cond.0 != 0 { a } else { b });
            }
            ScalarOp::Cast(a) | ScalarOp::Bitcast(a) if of(a) == dtype => return Some(a),
            // The sign of a zero is lost in an integer.
            ScalarOp::Cast(a)
                if dtype.is_integer()
                    && let ScalarOp::Binary(Binary::Add, x, zero) = *self.compute.op(a)
                    && self.constant(zero) == Some(Number(0)) =>
            {
                return Some(self.push(ScalarOp::Cast(x), dtype));
            }
            ScalarOp::Cast(a) => self.constant(a)?.cast(of(a), dtype),
            ScalarOp::Bitcast(a) => self.constant(a)?.bitcast(of(a), dtype),
            ScalarOp::When { ref guards, then, .. } if guards.is_empty() => return Some(then),
            ScalarOp::When { ref guards, otherwise, .. } => {
                return guards.iter().any(|guard| self.ranges.negative(guard)).then_some(otherwise);
            }
            ScalarOp::Checked { index, ref limit, .. } => {
                return self.ranges.within(&self.as_expr(index), limit).then_some(index);
            }
            ScalarOp::Fold(ref fold) if fold.axes.is_empty() && fold.guards.is_empty() => {
                return match fold.kind {
                    FoldKind::Dot if self.compute.byte_terms(fold).is_some() => None,
                    FoldKind::Dot => Some(self.binary(Binary::Mul, fold.terms[0], fold.terms[1])),
                    _ => Some(fold.terms[0]),
                };
            }
            _ => return None,
        };
        Some(self.push(ScalarOp::Const(folded), dtype))
    }

    fn with_constant(&mut self, op: Binary, a: Scalar, constant: Number) -> Option<Scalar> {
        let dtype = self.compute.dtype(a);
        let y = constant.cast(dtype, DType::F64).float();
        match op {
            Binary::Mul | Binary::Div | Binary::Pow if y == 1.0 => Some(a),
            // Adding a positive zero would change a negative one.
            Binary::Add if y == 0.0 && (!dtype.is_float() || y.is_sign_negative()) => Some(a),
            Binary::Sub | Binary::Or | Binary::Xor | Binary::Shl | Binary::Shr if constant.0 == 0 => Some(a),
            Binary::And if dtype == DType::Bool && y == 1.0 => Some(a),
            Binary::Pow if y == 2.0 => Some(self.binary(Binary::Mul, a, a)),
            _ => None,
        }
    }

    /// The compute, with only the scalars that its stores use, numbered in the order of their use.
    pub fn finish(self, seed: Option<Value>) -> Compute {
        Compute { seed, ..self.compute }.rewrite(&mut keep_reads)
    }
}

impl Compute {
    /// A copy with the same index space, simplified, in which `on_read` may replace reads.
    pub fn rewrite(&self, on_read: &mut OnRead) -> Compute {
        let (mut writer, index) = Writer::over(self.shape());
        writer.copy_stores(&mut Copier::at(self, &index), on_read);
        let compute = Compute { seed: self.seed, ..writer.compute };
        let used = compute.cone(compute.stores.iter().flat_map(Store::operands));
        let tidy = compute.scalars.keys().all(|scalar| used[scalar]);
        if tidy { compute } else { compute.rewrite(&mut keep_reads) }
    }

    /// The extents of the index space.
    pub fn shape(&self) -> Vec<Expr> {
        self.axes.iter().map(|&axis| self.extents[axis].clone()).collect()
    }
}

impl Writer {
    /// Adds every store of the compute that `copier` reads.
    pub fn copy_stores(&mut self, copier: &mut Copier, on_read: &mut OnRead) {
        for store in &copier.from.stores {
            let store = copier.store(self, store, on_read);
            self.store(store);
        }
    }
}
