//! Copies a compute with its integers in types of one width.
//!
//! The low bits of a sum, a difference or a product follow from the low bits of its operands, so those may overflow on
//! the way. Every other operation needs operands that fit. Whatever cannot be narrowed is copied as it is, and cast.

use cranelift_entity::SecondaryMap;
use olc_ir::graph::{
    Binary, Compute, Copier, Fold, FoldKind, Scalar, ScalarOp, Store, Unary, Value, Writer, keep_reads,
};
use olc_ir::{Axis, DType, Number};

use crate::intervals::Intervals;

pub struct Narrower<'a> {
    pub from: &'a Compute,
    pub intervals: &'a Intervals,
    pub unsigned: DType,
    pub signed: DType,
    pub writer: Writer,
    copier: Copier<'a>,
    /// The new axes of each fold.
    fold_axes: SecondaryMap<Scalar, Vec<Axis>>,
    /// For each integer so far, a narrow scalar that has its low bits.
    lows: SecondaryMap<Scalar, Option<Scalar>>,
}

impl<'a> Narrower<'a> {
    /// For types of so many `bytes`, which is 1 or 2.
    pub fn new(from: &'a Compute, intervals: &'a Intervals, bytes: usize) -> Self {
        let (mut writer, index) = Writer::over(from.shape());
        let mut copier = Copier::at(from, &index);
        let mut fold_axes = SecondaryMap::new();
        from.folds().for_each(|(scalar, fold)| fold_axes[scalar] = copier.bind_fold(&mut writer, fold));
        let [unsigned, signed] = if bytes == 1 { [DType::U8, DType::I8] } else { [DType::U16, DType::I16] };
        Self { from, intervals, unsigned, signed, writer, copier, fold_axes, lows: SecondaryMap::new() }
    }

    /// `stored_type` gives that of each target, which is no wider than the new types. There is no copy if a fold is
    /// needed in both widths, since two cannot share their axes.
    pub fn finish(mut self, stored_type: impl Fn(Value) -> DType) -> Option<Compute> {
        let from = self.from;
        for (scalar, op) in from.ops() {
            if from.dtype(scalar).is_integer() {
                self.lows[scalar] = Some(self.narrowed(scalar));
            } else if let Some(comparison) = self.comparison(op) {
                self.copier.replace(scalar, comparison);
            }
        }
        for store in &from.stores {
            let copy = self.copier.store(&mut self.writer, store, &mut keep_reads);
            let dtype = stored_type(store.target);
            let value = if dtype == DType::Bool { copy.value } else { self.low(store.value, dtype) };
            self.writer.store(Store { value, ..copy });
        }
        Some(self.writer.finish(None)).filter(|narrow| narrow.folds().count() <= from.folds().count())
    }

    /// The low bits of an integer, as `dtype`. That is its value if it fits.
    pub fn low(&mut self, scalar: Scalar, dtype: DType) -> Scalar {
        let low = self.lows[scalar].expect("an operand comes before its user");
        self.cast(low, dtype)
    }

    /// A cast of a new scalar. It passes over a cast before it that makes no difference.
    pub fn cast(&mut self, new: Scalar, dtype: DType) -> Scalar {
        let compute = self.writer.compute();
        let source = match *compute.op(new) {
            ScalarOp::Cast(a)
                if !compute.dtype(a).is_float() && dtype.bytes() <= compute.dtype(new).bytes() =>
            {
                a
            }
            _ => new,
        };
        self.writer.push(ScalarOp::Cast(source), dtype)
    }

    pub fn number(&mut self, value: i128, dtype: DType) -> Scalar {
        self.writer.push(ScalarOp::Const(Number::decode(dtype, value as u64)), dtype)
    }

    /// `op` of the low bits of two integers.
    pub fn apply(&mut self, op: Binary, operands: [Scalar; 2], dtype: DType) -> Scalar {
        let [a, b] = operands.map(|operand| self.low(operand, dtype));
        self.writer.binary(op, a, b)
    }

    /// The narrow type that holds all of `scalars`.
    pub fn holding(&self, scalars: &[Scalar]) -> Option<DType> {
        let holds = |&dtype: &DType| scalars.iter().all(|&scalar| self.intervals.of(scalar).fits(dtype));
        [self.unsigned, self.signed].into_iter().find(holds)
    }

    pub fn constant(&self, scalar: Scalar) -> Option<i128> {
        self.intervals.of(scalar).as_point().filter(|_| matches!(self.from.op(scalar), ScalarOp::Const(_)))
    }

    fn copied(&mut self, scalar: Scalar) -> Scalar {
        self.copier.scalar(&mut self.writer, scalar, &mut keep_reads)
    }

    fn comparison(&mut self, op: &ScalarOp) -> Option<Scalar> {
        let ScalarOp::Binary(op, a, b) = *op else { return None };
        let dtype = self.holding(&[a, b]).filter(|_| op.compares() && self.from.dtype(a).is_integer())?;
        Some(self.apply(op, [a, b], dtype))
    }

    fn narrowed(&mut self, scalar: Scalar) -> Scalar {
        let own = self.from.dtype(scalar);
        let dtype = if self.intervals.of(scalar).low < 0 { self.signed } else { self.unsigned };
        let mut low = self
            .idiom(scalar)
            .or_else(|| self.operation(scalar, dtype))
            .unwrap_or_else(|| self.copied(scalar));
        if own.bytes() < dtype.bytes() && !self.intervals.is_exact(scalar) {
            low = self.cast(low, own);
        }
        if self.writer.compute().dtype(low).bytes() == dtype.bytes() { low } else { self.cast(low, dtype) }
    }

    /// The same operation on narrow operands. It is of `dtype`, unless its operands decide.
    fn operation(&mut self, scalar: Scalar, dtype: DType) -> Option<Scalar> {
        use Binary::*;
        let bits = dtype.bits().min(self.from.dtype(scalar).bits());
        let is_count =
            |count: Scalar| self.constant(count).is_some_and(|count| (0..bits.into()).contains(&count));
        let op = match *self.from.op(scalar) {
            ScalarOp::Cast(a) if self.from.dtype(a).is_integer() => return self.lows[a],
            ScalarOp::Binary(op @ (Add | Sub | Mul | And | Or | Xor), a, b) => {
                return Some(self.apply(op, [a, b], dtype));
            }
            ScalarOp::Binary(Shl, a, count) if is_count(count) => {
                return Some(self.apply(Shl, [a, count], dtype));
            }
            ScalarOp::Binary(Shr, a, count) if is_count(count) => {
                return self.holding(&[a]).map(|dtype| self.apply(Shr, [a, count], dtype));
            }
            ScalarOp::Binary(op @ (Min | Max | Div | Rem), a, b) => {
                let dtype = self.holding(&[a, b, scalar]).filter(|_| self.intervals.is_exact(scalar))?;
                return Some(self.apply(op, [a, b], dtype));
            }
            ScalarOp::Unary(op @ (Unary::Neg | Unary::Not), a) => ScalarOp::Unary(op, self.low(a, dtype)),
            ScalarOp::Unary(Unary::Abs, a) => {
                let dtype = self.holding(&[a])?;
                let a = self.low(a, dtype);
                return Some(self.writer.push(ScalarOp::Unary(Unary::Abs, a), dtype));
            }
            ScalarOp::Select(cond, a, b) => {
                ScalarOp::Select(self.copied(cond), self.low(a, dtype), self.low(b, dtype))
            }
            ScalarOp::When { ref guards, then, otherwise } => ScalarOp::When {
                guards: self.copier.exprs(&mut self.writer, guards, &mut keep_reads),
                then: self.low(then, dtype),
                otherwise: self.low(otherwise, dtype),
            },
            ScalarOp::Fold(ref fold) => return self.fold(scalar, fold, dtype),
            _ => return None,
        };
        Some(self.writer.push(op, dtype))
    }

    fn fold(&mut self, scalar: Scalar, fold: &Fold, dtype: DType) -> Option<Scalar> {
        let dtype = match fold.kind {
            FoldKind::Sum => dtype,
            // With no points, an extreme is an end of its type, so the types must agree there.
            FoldKind::Min | FoldKind::Max => self.holding(&[scalar, fold.terms[0]]).filter(|&narrow| {
                let own = self.from.dtype(scalar);
                let has_points = (self.from.volume(fold.axes.iter().copied()) - 1).is_nonnegative();
                (has_points && fold.guards.is_empty())
                    || fold.kind.identity(own) == fold.kind.identity(narrow)
            })?,
            _ => return None,
        };
        let narrow = Fold {
            kind: fold.kind,
            axes: self.fold_axes[scalar].clone(),
            guards: self.copier.exprs(&mut self.writer, &fold.guards, &mut keep_reads),
            terms: [self.low(fold.terms[0], dtype)].into_iter().collect(),
        };
        Some(self.writer.push(ScalarOp::Fold(narrow), dtype))
    }
}
