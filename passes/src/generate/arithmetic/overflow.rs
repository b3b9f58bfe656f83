//! Finds the integers whose overflow nothing can see, and that therefore need not be wrapped.

use cranelift_entity::SecondaryMap;
use olc_ir::plan::{Body, Op};
use olc_ir::scalar::{Binary, FoldKind, Scalar};

/// Marks the scalars whose lanes must hold their values. Of the others only the low bits are used, as by a store.
pub fn must_be_exact(body: &Body) -> SecondaryMap<Scalar, bool> {
    let mut exact = SecondaryMap::new();
    for store in &body.stores {
        store.operands().into_iter().rev().skip(1).for_each(|index| exact[index] = true);
    }
    for (scalar, (op, dtype)) in body.scalars.iter().rev() {
        let passes_on = !exact[scalar];
        let mut operands = op.operands();
        let mut spare = |own: Scalar| {
            _ = operands.iter().position(|&operand| operand == own).map(|at| operands.remove(at))
        };
        match *op {
            _ if !dtype.is_integer() => {}
            Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, a, b) => [a, b].into_iter().for_each(spare),
            Op::Binary(Binary::Shl, a, _) => spare(a),
            Op::Cast(a) if dtype.bytes() <= body.dtype(a).bytes() => spare(a),
            Op::Fold(ref fold) if fold.kind == FoldKind::Sum => spare(fold.terms[0]),
            Op::Select(_, a, b) | Op::When { then: a, otherwise: b, .. } if passes_on => {
                [a, b].into_iter().for_each(spare)
            }
            _ => {}
        }
        operands.into_iter().for_each(|operand| exact[operand] = true);
    }
    exact
}
