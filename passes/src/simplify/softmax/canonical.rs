//! Writes a softmax as the operator does.

use olc_ir::Expr;
use olc_ir::graph::{Binary, Compute, Fold, FoldKind, Graph, ScalarOp, Store, Unary, Value, Writer};

/// The computes of [`Builder::softmax`](olc_ir::graph::Builder::softmax) along `key`, after that of the scores.
pub fn softmax(graph: &mut Graph, mut scores: Compute, key: usize, target: Value) -> [Compute; 6] {
    let dtype = graph.values[target].dtype;
    let full = graph.values[target].shape.clone();
    let mut rows = full.clone();
    rows[key] = Expr::ONE;
    let [score, maximum, weight, total, scale] =
        [&full, &rows, &full, &rows, &rows].map(|shape| graph.add_value(dtype, shape.clone()));
    scores.stores[0].target = score;
    let read = |writer: &mut Writer, value: Value, index: &[Expr], position: &Expr| {
        let mut index = index.to_vec();
        index[key] = position.clone();
        writer.read(graph, value, index)
    };
    let compute = |target: Value, element: &dyn Fn(&mut Writer, &[Expr]) -> ScalarOp| {
        let (mut writer, index) = Writer::over(graph.values[target].shape.clone());
        let op = element(&mut writer, &index);
        let value = writer.push(op, dtype);
        writer.store(Store { target, index, guards: Vec::new(), value });
        writer.finish(None)
    };
    let reduce = |target: Value, kind: FoldKind, source: Value| {
        compute(target, &|writer, index| {
            let axis = writer.axis(full[key].clone());
            let terms = [read(writer, source, index, &axis.into())].into_iter().collect();
            ScalarOp::Fold(Fold { kind, axes: vec![axis], guards: Vec::new(), terms })
        })
    };
    let with_row = |writer: &mut Writer, index: &[Expr], op: Binary, each: Value, row: Value| {
        ScalarOp::Binary(op, read(writer, each, index, &index[key]), read(writer, row, index, &Expr::ZERO))
    };
    [
        scores,
        reduce(maximum, FoldKind::FastMax, score),
        compute(weight, &|writer, index| {
            let difference = with_row(writer, index, Binary::Sub, score, maximum);
            ScalarOp::Unary(Unary::ExpOfNonpositive, writer.push(difference, dtype))
        }),
        reduce(total, FoldKind::Sum, weight),
        compute(scale, &|writer, index| {
            ScalarOp::Binary(Binary::Div, writer.float(1.0, dtype), read(writer, total, index, &Expr::ZERO))
        }),
        compute(target, &|writer, index| with_row(writer, index, Binary::Mul, weight, scale)),
    ]
}
