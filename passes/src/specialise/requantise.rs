//! Shortens the arithmetic between integers and the bytes that they are rounded to.
//!
//! Needs epilogues to be fused. Leaves no division by a literal scale after an integer sum, as it moves into
//! the constants before it. A greatest element is found among the integers, and scaled once.

use olc_ir::DType;
use olc_ir::graph::{
    Binary, Compute, Copier, Fold, FoldKind, Graph, Scalar, ScalarOp, Unary, Writer, keep_reads,
};

use crate::rewrite::quantised::Dequantised;
use crate::rewrite::{Tables, replace_computes};

/// How many operations deep a factor is moved into a formula.
const MAX_DEPTH: u32 = 4;

pub fn run(graph: &mut Graph) {
    replace_computes(graph, shortened);
}

fn positive_literal(compute: &Compute, scalar: Scalar) -> Option<f64> {
    let (ScalarOp::Const(number), DType::F32) = compute.scalars[scalar] else { return None };
    Some(number.float()).filter(|value| (1e-18..1e18).contains(value))
}

fn shortened(tables: &mut Tables, compute: &Compute) -> Option<Compute> {
    let (scalar, fold) = compute.only_fold()?;
    let to_bytes =
        compute.stores.iter().all(|store| matches!(compute.dtype(store.value), DType::U8 | DType::I8));
    let (writer, point) = Writer::over(compute.shape());
    let mut epilogue = Epilogue { compute, tables, writer, copier: Copier::at(compute, &point) };
    match fold.kind {
        FoldKind::Max if to_bytes => epilogue.greatest_integer(scalar, fold)?,
        FoldKind::Dot(_) if compute.dtype(scalar) == DType::I32 => epilogue.remove_divisions(),
        _ => return None,
    }
    epilogue.writer.copy_stores(&mut epilogue.copier, &mut keep_reads);
    Some(epilogue.writer.finish(compute.initial))
}

/// The rewriting of one compute.
struct Epilogue<'a, 'g> {
    compute: &'a Compute,
    tables: &'a mut Tables<'g>,
    writer: Writer,
    copier: Copier<'a>,
}

impl Epilogue<'_, '_> {
    fn copy(&mut self, scalar: Scalar) -> Scalar {
        self.copier.scalar(&mut self.writer, scalar, &mut keep_reads)
    }

    fn greatest_integer(&mut self, greatest: Scalar, fold: &Fold) -> Option<()> {
        let operand = Dequantised::of(self.compute, fold.terms[0])?;
        let scale = operand.scale.filter(|&scale| positive_literal(self.compute, scale).is_some())?;
        let axes = self.copier.bind_fold(&mut self.writer, fold);
        let guards = self.copier.exprs(&mut self.writer, &fold.guards, &mut keep_reads);
        let terms = [self.copy(operand.steps)].into_iter().collect();
        let scale = self.copy(scale);
        let steps =
            self.writer.push(ScalarOp::Fold(Fold { kind: FoldKind::Max, axes, guards, terms }), DType::I32);
        let steps = self.writer.push(ScalarOp::Cast(steps), DType::F32);
        self.copier.replace(greatest, self.writer.binary(Binary::Mul, steps, scale));
        Some(())
    }

    fn remove_divisions(&mut self) {
        let compute = self.compute;
        let enclosing = crate::estimate::enclosing_axes(self.compute);
        for (scalar, op) in compute.ops().filter(|(scalar, _)| enclosing[*scalar].is_empty()) {
            if let ScalarOp::Unary(Unary::RoundEven, quotient) = *op
                && let ScalarOp::Binary(Binary::Div, real, scale) = *compute.op(quotient)
                && let Some(scale) = positive_literal(compute, scale)
            {
                let steps = self.scaled(real, 1.0 / scale, MAX_DEPTH);
                self.copier.replace(quotient, steps);
            }
            if let Some(steps) = self.round_trip(scalar) {
                self.copier.replace(scalar, steps);
            }
        }
    }

    /// A whole number that is made a byte and a float again, with one zero point, as a clamp.
    fn round_trip(&mut self, real: Scalar) -> Option<Scalar> {
        let compute = self.compute;
        let uncast = |scalar| if let ScalarOp::Cast(from) = *compute.op(scalar) { Some(from) } else { None };
        let ScalarOp::Binary(Binary::Sub, wide, zero) = *compute.op(uncast(real)?) else { return None };
        let byte = uncast(wide).filter(|&byte| matches!(compute.dtype(byte), DType::U8 | DType::I8))?;
        let ScalarOp::Binary(Binary::Add, whole, added) = *compute.op(uncast(byte)?) else { return None };
        let (ScalarOp::Const(zero), DType::I32) = compute.scalars[zero] else { return None };
        // A NaN would pass the clamp, so floats that come from the run keep the casts.
        let cone = compute.cone([whole]);
        let numbers = compute
            .reads()
            .filter(|(read, ..)| cone[*read])
            .all(|(read, value, _)| !compute.dtype(read).is_float() || self.tables.graph.is_constant(value));
        let rounded = matches!(compute.scalars[whole], (ScalarOp::Unary(Unary::RoundEven, _), DType::F32));
        let same = *compute.op(added) == ScalarOp::Const(zero.cast(DType::I32, DType::F32));
        if !numbers || !rounded || !same || compute.dtype(real) != DType::F32 {
            return None;
        }
        let (least, greatest) = compute.dtype(byte).range();
        let limits = [(Binary::Max, least), (Binary::Min, greatest)];
        Some(limits.into_iter().fold(self.copy(whole), |steps, (op, limit)| {
            let limit = self.writer.float(limit as f64 - zero.int() as f64, DType::F32);
            self.writer.binary(op, steps, limit)
        }))
    }

    /// Whether constants and the point decide a scalar.
    fn is_known(&self, scalar: Scalar) -> bool {
        let cone = self.compute.cone([scalar]);
        let fixed = |axis| self.compute.extents[axis].as_const().is_some();
        let plain = |position: &olc_ir::Expr| *position == 0 || position.as_axis().is_some_and(fixed);
        let unguarded = !self.compute.ops().any(|(_, op)| matches!(op, ScalarOp::When { .. }))
            && self.compute.stores.iter().all(|store| store.guards.is_empty());
        self.compute.ops().filter(|(scalar, _)| cone[*scalar]).all(|(_, op)| match op {
            ScalarOp::Read(value, index) => {
                unguarded && self.tables.graph.is_constant(*value) && index.iter().all(plain)
            }
            _ => matches!(op, ScalarOp::Const(_) | ScalarOp::Binary(..) | ScalarOp::Cast(_)),
        })
    }

    /// `real` times a positive `factor`, which goes at most `depth` operations into it.
    fn scaled(&mut self, real: Scalar, factor: f64, depth: u32) -> Scalar {
        let times = |writer: &mut Writer, copier: &mut Copier| {
            let real = copier.scalar(writer, real, &mut keep_reads);
            let factor = writer.float(factor, DType::F32);
            writer.binary(Binary::Mul, real, factor)
        };
        let axes: Vec<_> = self.compute.dependence().of(real).iter().collect();
        match *self.compute.op(real) {
            _ if depth == 0 => times(&mut self.writer, &mut self.copier),
            _ if self.is_known(real) && !axes.is_empty() => {
                self.tables.look_up(&axes, &mut self.writer, &mut self.copier, times)
            }
            ScalarOp::Binary(op @ (Binary::Add | Binary::Max | Binary::Min), a, b) => {
                let [a, b] = [a, b].map(|side| self.scaled(side, factor, depth - 1));
                self.writer.binary(op, a, b)
            }
            ScalarOp::Binary(Binary::Mul, a, b) if self.is_known(b) => {
                let a = self.copy(a);
                let b = self.scaled(b, factor, 1);
                self.writer.binary(Binary::Mul, a, b)
            }
            _ => times(&mut self.writer, &mut self.copier),
        }
    }
}
