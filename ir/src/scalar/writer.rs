//! Writes a [`Dag`], from nothing or from parts of others. Every rewrite goes through here.

use std::borrow::Borrow;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::{AxisRoles, Binary, Dag, DotForm, Fold, FoldKind, Op, Place, Scalar, Store, Unary};
use crate::{Atom, Axis, DType, Expr, Number, Ranges};

/// Simplifies and shares scalars as they are added. No rule changes a result, even for NaN.
pub struct Writer<P: Place> {
    compute: Dag<P>,
    ranges: Ranges,
    known: FxHashMap<(Op<P>, DType), Scalar>,
}

impl<P: Place> Default for Writer<P> {
    fn default() -> Self {
        Self { compute: Dag::default(), ranges: Ranges::default(), known: FxHashMap::default() }
    }
}

/// Offered each read while it is copied, with its new index: may give a scalar to use instead.
pub type OnRead<'a, P> = dyn FnMut(&mut Writer<P>, P, &<P as Place>::IndexRef) -> Option<Scalar> + 'a;

/// The progress of copying scalars from one [`Dag`], with an expression for each of its axes.
pub struct Copier<'a, P: Place> {
    from: &'a Dag<P>,
    axes: SecondaryMap<Axis, Option<Expr>>,
    scalars: SecondaryMap<Scalar, Option<Scalar>>,
}

impl<'a, P: Place> Copier<'a, P> {
    /// Copies at `index` of the index space. Folds get new axes.
    pub fn at(from: &'a Dag<P>, index: &[Expr]) -> Self {
        let mut copier = Self { from, axes: SecondaryMap::new(), scalars: SecondaryMap::new() };
        from.axes.iter().zip(index).for_each(|(&axis, position)| copier.bind(axis, position.clone()));
        copier
    }

    /// What it copies from.
    pub fn source(&self) -> &'a Dag<P> {
        self.from
    }

    /// Sets where an axis is. If it is a fold's, the fold is then over the axes that `position` uses.
    pub fn bind(&mut self, axis: Axis, position: Expr) {
        self.axes[axis] = Some(position);
    }

    /// Gives each axis of `fold` a new one in `to`, for a fold that is written in its place.
    pub fn bind_fold(&mut self, to: &mut Writer<P>, fold: &Fold) -> Vec<Axis> {
        let from = self.from;
        self.bind_fold_over(to, fold, |old| from.extents[old].clone())
    }

    /// Like [`Self::bind_fold`], for new axes whose extents may differ.
    pub fn bind_fold_over(
        &mut self,
        to: &mut Writer<P>,
        fold: &Fold,
        extent: impl Fn(Axis) -> Expr,
    ) -> Vec<Axis> {
        let axes: Vec<Axis> = fold.axes.iter().map(|&old| to.axis(extent(old))).collect();
        fold.axes.iter().zip(&axes).for_each(|(&old, &new)| self.bind(old, new.into()));
        axes
    }

    /// Where the axes and the scalars that it has come across are in the copy.
    pub fn into_renaming(self) -> Renaming {
        Renaming { axes: self.axes, scalars: self.scalars }
    }

    /// Uses `new` wherever `old` would be copied.
    pub fn replace(&mut self, old: Scalar, new: Scalar) {
        self.scalars[old] = Some(new);
    }

    pub fn expr(&mut self, to: &mut Writer<P>, expr: &Expr, on_read: &mut OnRead<P>) -> Expr {
        expr.visit(|atom| match *atom {
            Atom::Scalar(scalar) => _ = self.scalar(to, scalar, on_read),
            Atom::Axis(old) if let Some(position) = &self.axes[old] => {
                to.compute.roles.inherit(self.from.roles, old, position);
            }
            _ => {}
        });
        to.ranges.substitute(expr, &mut |atom| match atom {
            Atom::Axis(axis) => self.axes[*axis].clone(),
            Atom::Scalar(scalar) => self.scalars[*scalar].map(|copy| to.as_expr(copy)),
            _ => None,
        })
    }

    pub fn exprs(&mut self, to: &mut Writer<P>, exprs: &[Expr], on_read: &mut OnRead<P>) -> Vec<Expr> {
        exprs.iter().map(|expr| self.expr(to, expr, on_read)).collect()
    }

    pub fn scalar(&mut self, to: &mut Writer<P>, scalar: Scalar, on_read: &mut OnRead<P>) -> Scalar {
        if let Some(copy) = self.scalars[scalar] {
            return copy;
        }
        let (mut op, dtype) = self.from.scalars[scalar].clone();
        match &mut op {
            Op::Fold(fold) => fold.axes = self.fold_axes(to, fold),
            Op::State(axis) => *axis = self.axes[*axis].as_ref().and_then(Expr::as_axis).unwrap_or(*axis),
            _ => {}
        }
        op.exprs_mut().iter_mut().for_each(|expr| *expr = self.expr(to, expr, on_read));
        op.arguments_mut().into_iter().for_each(|argument| *argument = self.scalar(to, *argument, on_read));
        let replaced =
            if let Op::Read(value, index) = &op { on_read(to, *value, index.borrow()) } else { None };
        let copy = replaced.unwrap_or_else(|| to.push(op, dtype));
        self.scalars[scalar] = Some(copy);
        copy
    }

    fn fold_axes(&mut self, to: &mut Writer<P>, fold: &Fold) -> Vec<Axis> {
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

    pub fn store(&mut self, to: &mut Writer<P>, store: &Store<P>, on_read: &mut OnRead<P>) -> Store<P> {
        let mut copy = store.clone();
        copy.exprs_mut().for_each(|expr| *expr = self.expr(to, expr, on_read));
        Store { value: self.scalar(to, store.value, on_read), ..copy }
    }
}

/// What has become of the axes and the scalars of a [`Dag`] in a copy. Those that it does not need have `None`.
#[derive(Clone, Default)]
pub struct Renaming {
    pub axes: SecondaryMap<Axis, Option<Expr>>,
    pub scalars: SecondaryMap<Scalar, Option<Scalar>>,
}

impl Renaming {
    /// An expression in the copy's axes and scalars. An axis that it does not need is at zero.
    pub fn expr(&self, expr: &Expr) -> Expr {
        expr.substitute(&mut |atom| match *atom {
            Atom::Axis(axis) => Some(self.axes[axis].clone().unwrap_or_default()),
            Atom::Scalar(scalar) => self.scalars[scalar].map(|copy| Atom::Scalar(copy).into()),
            _ => None,
        })
    }

    /// This one, followed by that of a copy of the copy.
    pub fn then(mut self, next: &Self) -> Self {
        for position in self.axes.values_mut() {
            let needed = |old: &Expr| {
                !old.any(&mut |atom| matches!(atom, Atom::Axis(axis) if next.axes[*axis].is_none()))
            };
            *position = position.take().filter(needed).map(|old| next.expr(&old));
        }
        self.scalars.values_mut().for_each(|scalar| *scalar = scalar.and_then(|old| next.scalars[old]));
        self
    }
}

/// An [`OnRead`] that leaves every read as it is.
pub fn keep_reads<P: Place>(_: &mut Writer<P>, _: P, _: &P::IndexRef) -> Option<Scalar> {
    None
}

impl<P: Place> Writer<P> {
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
    pub fn compute(&self) -> &Dag<P> {
        &self.compute
    }

    pub fn roles_mut(&mut self) -> &mut AxisRoles {
        &mut self.compute.roles
    }

    pub fn ranges(&self) -> &Ranges {
        &self.ranges
    }

    /// An `i64` scalar, for use in an index.
    pub fn as_expr(&self, scalar: Scalar) -> Expr {
        match self.compute.op(scalar) {
            Op::Const(number) => number.int().into(),
            Op::Index(expr) => expr.clone(),
            _ => Atom::Scalar(scalar).into(),
        }
    }

    pub fn constant(&self, scalar: Scalar) -> Option<Number> {
        if let Op::Const(number) = self.compute.op(scalar) { Some(*number) } else { None }
    }

    pub fn float(&mut self, value: f64, dtype: DType) -> Scalar {
        let carried = if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype };
        self.push(Op::Const(Number::from_float(value).cast(DType::F64, carried)), dtype)
    }

    pub fn binary(&mut self, op: Binary, a: Scalar, b: Scalar) -> Scalar {
        self.push(Op::Binary(op, a, b), if op.compares() { DType::Bool } else { self.compute.dtype(a) })
    }

    pub fn push(&mut self, mut op: Op<P>, dtype: DType) -> Scalar {
        if let Op::When { guards, .. } | Op::Fold(Fold { guards, .. }) = &mut op {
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

    pub fn store(&mut self, mut store: Store<P>) {
        self.prune(&mut store.guards);
        self.compute.stores.push(store);
    }

    fn simplify(&mut self, op: &Op<P>, dtype: DType) -> Option<Scalar> {
        let of = |scalar: Scalar| self.compute.dtype(scalar);
        let folded = match *op {
            Op::Index(ref expr) => Number::from_int(expr.as_const()?),
            Op::Unary(op, a) => match (op, self.compute.op(a)) {
                (_, Op::Const(a)) => op.apply(dtype, *a),
                (Unary::Neg | Unary::Not, &Op::Unary(inner, x)) if inner == op => return Some(x),
                _ => return None,
            },
            Op::Binary(op, a, b) => match (self.constant(a), self.constant(b)) {
                (Some(x), Some(y)) => op.apply(of(a), x, y),
                (None, Some(y)) => return self.with_constant(op, a, y),
                (Some(x), None) if matches!(op, Binary::Add | Binary::Mul | Binary::And | Binary::Or) => {
                    return self.with_constant(op, b, x);
                }
                _ => return None,
            },
            Op::Select(_, a, b) if a == b => return Some(a),
            Op::Select(cond, a, b) => {
                return self.constant(cond).map(|cond| if cond.0 != 0 { a } else { b });
            }
            Op::Cast(a) | Op::Bitcast(a) if of(a) == dtype => return Some(a),
            // The sign of a zero is lost in an integer.
            Op::Cast(a)
                if dtype.is_integer()
                    && let Op::Binary(Binary::Add, x, zero) = *self.compute.op(a)
                    && self.constant(zero) == Some(Number(0)) =>
            {
                return Some(self.push(Op::Cast(x), dtype));
            }
            Op::Cast(a) => self.constant(a)?.cast(of(a), dtype),
            Op::Bitcast(a) => self.constant(a)?.bitcast(of(a), dtype),
            Op::When { ref guards, then, .. } if guards.is_empty() => return Some(then),
            Op::When { ref guards, otherwise, .. } => {
                return guards.iter().any(|guard| self.ranges.negative(guard)).then_some(otherwise);
            }
            Op::Checked { index, ref limit, .. } => {
                return self.ranges.within(&self.as_expr(index), limit).then_some(index);
            }
            Op::Fold(ref fold) if fold.axes.is_empty() && fold.guards.is_empty() => {
                return match fold.kind {
                    FoldKind::Dot(DotForm::Scalars | DotForm::Widened { .. }) => {
                        Some(self.binary(Binary::Mul, fold.terms[0], fold.terms[1]))
                    }
                    FoldKind::Dot(_) => None,
                    _ => Some(fold.terms[0]),
                };
            }
            _ => return None,
        };
        Some(self.push(Op::Const(folded), dtype))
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

    /// Adds every store of the compute that `copier` reads.
    pub fn copy_stores(&mut self, copier: &mut Copier<P>, on_read: &mut OnRead<P>) {
        for store in &copier.from.stores {
            let store = copier.store(self, store, on_read);
            self.store(store);
        }
    }

    /// The compute, with only the scalars that its stores use, numbered in the order of their use.
    pub fn finish(self, initial: Option<P>) -> Dag<P> {
        Dag { initial, ..self.compute }.rewrite(&mut keep_reads)
    }

    /// Like [`Self::finish`], and tells what has become of the axes and scalars that were written.
    pub fn finish_renaming(self, initial: Option<P>) -> (Dag<P>, Renaming) {
        Dag { initial, ..self.compute }.rewrite_renaming(&mut keep_reads)
    }
}

impl<P: Place> Dag<P> {
    /// A copy with the same index space, simplified, in which `on_read` may replace reads.
    pub fn rewrite(&self, on_read: &mut OnRead<P>) -> Self {
        self.rewrite_renaming(on_read).0
    }

    /// Like [`Self::rewrite`], and tells what has become of the axes and scalars.
    pub fn rewrite_renaming(&self, on_read: &mut OnRead<P>) -> (Self, Renaming) {
        let (mut writer, index) = Writer::over(self.shape());
        let mut copier = Copier::at(self, &index);
        writer.copy_stores(&mut copier, on_read);
        let copy = Dag { initial: self.initial, ..writer.compute };
        let used = copy.cone(copy.stores.iter().flat_map(Store::operands));
        if copy.scalars.keys().all(|scalar| used[scalar]) {
            return (copy, copier.into_renaming());
        }
        let (tidy, renaming) = copy.rewrite_renaming(&mut keep_reads);
        (tidy, copier.into_renaming().then(&renaming))
    }

    /// The extents of the index space.
    pub fn shape(&self) -> Vec<Expr> {
        self.axes.iter().map(|&axis| self.extents[axis].clone()).collect()
    }
}
