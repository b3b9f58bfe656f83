//! Finds the roles in a contraction, given the axis that its vectors run along.

use olc_ir::plan::{Body, Contraction, Format, Op, Operand};
use olc_ir::scalar::{AxisSet, DotForm, Fold, FoldKind, Scalar};
use olc_ir::{Axis, DType};

/// `None` unless `axis` is one of a contraction's result, and just one of its terms varies along it.
pub fn along(body: &Body, axis: Axis) -> Option<Contraction> {
    let dependence = body.dependence();
    let outer = AxisSet::of(body.axes.iter().copied());
    // A contraction inside another fold counts only if it is of bytes, and that one sums its blocks.
    let blocks_of = |scalar: Scalar, fold: &Fold| {
        let inner = dependence.of(scalar).minus(outer);
        if inner.is_empty() {
            return Some(Vec::new());
        }
        fold.bytes()?;
        let (_, around) =
            body.folds().find(|(_, around)| AxisSet::of(around.axes.iter().copied()) == inner)?;
        Some(around.axes.clone())
    };
    let mut dots = body.folds().filter(|(_, fold)| fold.kind.is_dot());
    let (scalar, fold, blocks) =
        dots.find_map(|(scalar, fold)| Some((scalar, fold, blocks_of(scalar, fold)?)))?;
    let [first, second] = operands(body, fold);
    let axes_of =
        |operand: Operand| AxisSet::of(operand.scalars().flat_map(|each| dependence.of(each).iter()));
    let [streamed, broadcast] = match [first, second].map(|operand| axes_of(operand).contains(axis)) {
        [true, false] => [first, second],
        [false, true] => [second, first],
        _ => return None,
    };
    if !outer.contains(axis) || dependence.of_exprs(&fold.guards).contains(axis) {
        return None;
    }
    let rows = body.axes.iter().copied().filter(|&row| !axes_of(streamed).contains(row)).collect();
    Some(Contraction { fold: scalar, blocks, streamed, broadcast, rows, panels: None, widened: None })
}

fn operands(body: &Body, fold: &Fold) -> [Operand; 2] {
    let Some(crossed) = body.crossed(fold) else {
        return [0, 1].map(|side| operand(body, fold, fold.terms[side]));
    };
    crossed.operands.map(|[term, partner]| {
        let is_stored = matches!(body.op(term), Op::Read(..));
        Operand {
            term,
            partner: Some(partner),
            format: if is_stored { Format::Words } else { Format::Integers },
        }
    })
}

fn operand(body: &Body, fold: &Fold, term: Scalar) -> Operand {
    let stored = if let Op::Cast(narrow) = *body.op(term) { narrow } else { term };
    let is_half = matches!(body.scalars[stored], (Op::Read(..), DType::F16 | DType::BF16));
    let format = match fold.kind {
        FoldKind::Dot(DotForm::Bytes(_) | DotForm::BFloatPairs | DotForm::IntegerPairs) => Format::Words,
        _ if fold.widened() == Some(term) => Format::Integers,
        _ if is_half => Format::Half,
        _ => Format::Plain,
    };
    Operand { term, partner: None, format }
}
