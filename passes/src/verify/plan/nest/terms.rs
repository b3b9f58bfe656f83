//! Scalars as functions of the digits. Those of a body and of its unscheduled form go into one DAG.
//!
//! A [`Writer`] shares equal terms and folds constants. It is shown a number in place of each expression, so
//! that every guard and index is decided by the verifier's own reasoning.

use cranelift_entity::SecondaryMap;
use olc_ir::plan::{Body, Buffer, Op, Writer};
use olc_ir::scalar::{Fold, FoldKind, Scalar};
use olc_ir::{Atom, Axis, DType, Expr, Sym};
use rustc_hash::FxHashMap;

use super::digits::Frame;
use crate::verify::plan::claims::{Judge, Remainders};
use crate::verify::prover::exact;

/// Stands for the axis of an ordered fold that has one step, and so no digit.
const SINGLE_STEP: u32 = u32::MAX - 1;

#[derive(Default)]
pub struct Terms {
    writer: Writer,
    exprs: Vec<Expr>,
    numbers: FxHashMap<Expr, u32>,
}

impl Terms {
    pub fn dtype(&self, term: Scalar) -> DType {
        self.writer.compute().dtype(term)
    }

    pub fn op(&self, term: Scalar) -> Op {
        let mut op = self.writer.compute().op(term).clone();
        for expr in op.exprs_mut() {
            if let Some(number) = expr.as_sym() {
                *expr = self.exprs[number.id as usize].clone();
            }
        }
        op
    }

    pub fn push(&mut self, mut op: Op, dtype: DType) -> Scalar {
        for expr in op.exprs_mut().iter_mut().filter(|expr| expr.as_const().is_none()) {
            let id = *self.numbers.entry(expr.clone()).or_insert_with(|| {
                self.exprs.push(expr.clone());
                self.exprs.len() as u32 - 1
            });
            *expr = Sym::new(id, true).into();
        }
        self.writer.push(op, dtype)
    }

    /// For the operations that have no expression.
    pub fn writer(&mut self) -> &mut Writer {
        &mut self.writer
    }

    /// An `i64` term, for use in an index.
    pub fn as_expr(&self, term: Scalar) -> Expr {
        match self.op(term) {
            Op::Const(number) => number.int().into(),
            Op::Index(expr) => expr,
            _ => Atom::Scalar(term).into(),
        }
    }

    /// `then` where `guards` hold, and `otherwise` elsewhere.
    pub fn when(
        &mut self,
        judge: &mut Judge,
        mut guards: Vec<Expr>,
        then: Scalar,
        otherwise: Scalar,
    ) -> Scalar {
        guards.retain(|guard| !judge.holds(guard));
        if guards.iter().any(|guard| judge.holds(&(-guard - 1))) {
            return otherwise;
        }
        self.push(Op::When { guards, then, otherwise }, self.dtype(then))
    }

    /// A fold whose axes are digits.
    pub fn fold(&mut self, judge: &mut Judge, mut fold: Fold, dtype: DType) -> Scalar {
        if fold.axes.iter().any(|&digit| judge.points.extent(digit).is_some_and(|extent| *extent == 0)) {
            let none =
                Fold { axes: Vec::new(), guards: vec![Expr::from(-1)], terms: Default::default(), ..fold };
            return if fold.kind == FoldKind::Iterate {
                fold.terms[0]
            } else {
                self.push(Op::Fold(none), dtype)
            };
        }
        if !matches!(fold.kind, FoldKind::Arg { .. } | FoldKind::Attention { .. } | FoldKind::Iterate) {
            fold.axes.sort();
        } else if fold.axes.is_empty() {
            fold.axes.push(Axis::from_u32(SINGLE_STEP));
        }
        if fold.axes.is_empty() {
            fold.guards.retain(|guard| !judge.holds(guard));
        }
        self.push(Op::Fold(fold), dtype)
    }
}

/// The progress of turning the scalars of a body into terms.
pub struct Translation<'a> {
    body: &'a Body,
    frame: &'a Frame,
    done: SecondaryMap<Scalar, Option<Scalar>>,
}

/// A store, in terms.
pub struct Stored {
    pub target: Buffer,
    pub address: Expr,
    pub guards: Vec<Expr>,
    pub value: Scalar,
}

impl<'a> Translation<'a> {
    pub fn new(body: &'a Body, frame: &'a Frame) -> Self {
        Self { body, frame, done: SecondaryMap::new() }
    }

    /// Uses `term` for `scalar`.
    pub fn replace(&mut self, scalar: Scalar, term: Scalar) {
        self.done[scalar] = Some(term);
    }

    pub fn expr(&mut self, judge: &mut Judge, terms: &mut Terms, expr: &Expr) -> Expr {
        expr.visit(|atom| {
            if let Atom::Scalar(scalar) = atom {
                self.term(judge, terms, *scalar);
            }
        });
        let placed = exact::substitute(expr, &mut |atom| match atom {
            Atom::Scalar(scalar) => self.done[*scalar].map(|term| terms.as_expr(term)),
            _ => judge.leaf(atom, &self.frame.at),
        });
        let decided = placed.map_factors(|atom| match atom {
            Atom::Call(..) if atom.varies() => Some(judge.simplify(&atom.clone().into(), Remainders::Keep)),
            _ => None,
        });
        decided.unwrap_or(placed)
    }

    pub fn exprs(&mut self, judge: &mut Judge, terms: &mut Terms, exprs: &[Expr]) -> Vec<Expr> {
        exprs.iter().map(|expr| self.expr(judge, terms, expr)).collect()
    }

    pub fn term(&mut self, judge: &mut Judge, terms: &mut Terms, scalar: Scalar) -> Scalar {
        if let Some(term) = self.done[scalar] {
            return term;
        }
        let (mut op, dtype) = self.body.scalars[scalar].clone();
        op.exprs_mut().iter_mut().for_each(|expr| *expr = self.expr(judge, terms, expr));
        op.arguments_mut().into_iter().for_each(|argument| *argument = self.term(judge, terms, *argument));
        let term = match op {
            Op::When { guards, then, otherwise } => terms.when(judge, guards, then, otherwise),
            Op::Fold(fold) => {
                terms.fold(judge, Fold { axes: self.frame.digits_of(&fold.axes), ..fold }, dtype)
            }
            Op::State(axis) => {
                let digit = self.frame.digits[axis].first().copied();
                terms.push(Op::State(digit.unwrap_or(Axis::from_u32(SINGLE_STEP))), dtype)
            }
            Op::Checked { index, ref limit, .. } if cannot_fail(judge, &terms.as_expr(index), limit) => index,
            op => terms.push(op, dtype),
        };
        self.done[scalar] = Some(term);
        term
    }

    pub fn stores(&mut self, judge: &mut Judge, terms: &mut Terms) -> Vec<Stored> {
        let stores = self.body.stores.iter().map(|store| Stored {
            target: store.target,
            address: self.expr(judge, terms, &store.index),
            guards: self.exprs(judge, terms, &store.guards),
            value: self.term(judge, terms, store.value),
        });
        stores.collect()
    }
}

fn cannot_fail(judge: &mut Judge, index: &Expr, limit: &Expr) -> bool {
    !matches!(index.as_atom(), Some(Atom::Scalar(_)))
        && judge.holds(index)
        && judge.holds(&(limit - 1 - index))
}
