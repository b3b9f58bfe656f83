//! Evaluates a compute of small integer tensors to expressions, where its inputs' elements are such.

use super::Builder;
use crate::expr::{flatten, unflatten};
use crate::graph::{Binary, Compute, FoldKind, Scalar, ScalarOp, Unary};
use crate::{Atom, DType, Expr, Number};

/// The most atoms of an element as it is worked out, before its long parts are named.
const UNNAMED_ATOMS: usize = 2000;
/// The most scalars that are evaluated for one element.
const FUEL: u32 = 2000;

/// Whether tensors of this type are followed symbolically.
pub(super) fn followed(dtype: DType) -> bool {
    matches!(dtype, DType::I64 | DType::I32 | DType::Bool)
}

/// The element that `compute` stores at `point`, which has a position for each of its axes.
pub(super) fn element(builder: &Builder, compute: &Compute, point: Vec<Expr>) -> Option<Expr> {
    Evaluation { builder, compute, point, fuel: FUEL }.scalar(compute.stores[0].value)
}

/// Symbolic evaluation of an integer or `Bool` scalar at one point.
struct Evaluation<'a> {
    builder: &'a Builder,
    compute: &'a Compute,
    /// The position along each axis.
    point: Vec<Expr>,
    fuel: u32,
}

impl Evaluation<'_> {
    fn expr(&mut self, expr: &Expr) -> Option<Expr> {
        let mut complete = true;
        let value = expr.substitute(&mut |atom| match atom {
            Atom::Axis(axis) => Some(self.point[axis.as_u32() as usize].clone()),
            Atom::Scalar(scalar) => self.scalar(*scalar).or_else(|| {
                complete = false;
                None
            }),
            _ => None,
        });
        complete.then_some(value)
    }

    fn scalar(&mut self, scalar: Scalar) -> Option<Expr> {
        let (op, dtype) = &self.compute.scalars[scalar];
        self.fuel = self.fuel.checked_sub(1).filter(|_| followed(*dtype))?;
        let value = match op {
            ScalarOp::Const(number) => number.int().into(),
            ScalarOp::Index(expr) => self.expr(expr)?,
            ScalarOp::Read(value, index) => {
                let index: Option<Vec<Expr>> = index.iter().map(|position| self.expr(position)).collect();
                let flat = flatten(&index?, &self.builder.graph.values[*value].shape).as_const()?;
                self.builder.known(*value, flat.try_into().ok()?)?
            }
            ScalarOp::Unary(op, a) => match (op, self.scalar(*a)?) {
                (Unary::Not, a) if *dtype == DType::Bool => Expr::ONE - a,
                (Unary::Not, a) => -a - 1,
                (Unary::Abs, a) => a.at_least(-&a),
                (_, a) => -a,
            },
            ScalarOp::Binary(op, a, b) => {
                binary(self.builder, *op, self.compute.dtype(*a), self.scalar(*a)?, self.scalar(*b)?)?
            }
            ScalarOp::Select(cond, a, b) => match self.scalar(*cond)? {
                cond if cond == 0 => self.scalar(*b)?,
                cond if cond == 1 => self.scalar(*a)?,
                cond => cond.choose(self.scalar(*a)?, self.scalar(*b)?),
            },
            ScalarOp::Cast(a) if *dtype == DType::Bool => Expr::ONE - self.scalar(*a)?.equals(0),
            // Narrowing keeps a size as it is, but must wrap a number that data decides.
            ScalarOp::Cast(a) => self.scalar(*a).filter(|a| *dtype == DType::I64 || !a.is_signed())?,
            ScalarOp::When { guards, then, otherwise } => {
                let holds: Option<Expr> = guards.iter().map(|guard| Some(self.expr(guard)?.step())).product();
                self.scalar(if holds?.as_const()? == 1 { *then } else { *otherwise })?
            }
            ScalarOp::Checked { index, limit, .. } => self
                .scalar(*index)
                .filter(|index| index.is_nonnegative() && (limit - 1 - index).is_nonnegative())?,
            ScalarOp::Fold(fold) if fold.guards.is_empty() => {
                let op = match fold.kind {
                    FoldKind::Sum => Binary::Add,
                    FoldKind::Product => Binary::Mul,
                    FoldKind::Max => Binary::Max,
                    FoldKind::Min => Binary::Min,
                    _ => return None,
                };
                let extents: Vec<Expr> =
                    fold.axes.iter().map(|&axis| self.compute.extents[axis].clone()).collect();
                let mut total = None;
                for position in 0..extents.iter().product::<Expr>().as_const()? {
                    for (axis, at) in fold.axes.iter().zip(unflatten(&position.into(), &extents)) {
                        self.point[axis.as_u32() as usize] = at;
                    }
                    let term = self.scalar(fold.terms[0])?;
                    total = Some(match total {
                        Some(total) => binary(self.builder, op, *dtype, total, term)?,
                        None => term,
                    });
                }
                total?
            }
            _ => return None,
        };
        let wrapped =
            value.as_const().map(|number| Number::from_int(number).cast(DType::I64, *dtype).int().into());
        Some(wrapped.unwrap_or(value)).filter(|value| value.size() <= UNNAMED_ATOMS)
    }
}

fn binary(builder: &Builder, op: Binary, dtype: DType, a: Expr, b: Expr) -> Option<Expr> {
    if let (Some(a), Some(b)) = (a.as_const(), b.as_const()) {
        return Some(op.apply(dtype, Number::from_int(a), Number::from_int(b)).int().into());
    }
    // Differences are compared, and must not wrap.
    let modest = |e: &Expr| e.offset().unsigned_abs() < 1 << 61 && !e.is_signed();
    let step = |e: Expr| match (builder.is_nonnegative(&e), builder.is_nonnegative(&(-&e - 1))) {
        (true, _) => Expr::ONE,
        (_, true) => Expr::ZERO,
        _ => e.step(),
    };
    let natural = builder.is_nonnegative(&a) && builder.is_nonnegative(&b);
    let exact = dtype != DType::I32 || (modest(&a) && modest(&b));
    Some(match op {
        Binary::Add if exact => a + b,
        Binary::Sub if exact => a - b,
        Binary::Mul if exact => a * b,
        Binary::Div if natural => a.div_floor(b),
        Binary::Rem if natural => a.modulo(b),
        Binary::Min => a.at_most(b),
        Binary::Max => a.at_least(b),
        Binary::And if dtype == DType::Bool => a * b,
        Binary::Or if dtype == DType::Bool => a.at_least(b),
        Binary::Xor if dtype == DType::Bool => (a + b).modulo(2),
        Binary::Eq if modest(&a) && modest(&b) => step(&a - &b) * step(b - a),
        Binary::Lt if modest(&a) && modest(&b) => step(b - a - 1),
        Binary::Le if modest(&a) && modest(&b) => step(b - a),
        _ => return None,
    })
}
