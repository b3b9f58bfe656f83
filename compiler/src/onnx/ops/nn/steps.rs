//! Counted loops, for the operators that are recurrences.

use olc_ir::Expr;
use olc_ir::graph::{Builder, Carried, Counter, Loop, Value};

use crate::onnx::Result;

/// Applies `step` to `state` `count` times, with the step's number. It must keep every shape.
pub fn repeat(
    graph: &mut Builder,
    count: &Expr,
    state: Vec<Value>,
    step: impl FnOnce(&mut Builder, &Expr, &[Value]) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    match count.as_const() {
        Some(0) => return Ok(state),
        Some(1) => return step(graph, &Expr::ZERO, &state),
        _ => {}
    }
    let mut alike = || -> Result<Vec<Value>> {
        state.iter().map(|&value| Ok(graph.placeholder(graph.dtype(value), graph.shape(value))?)).collect()
    };
    let (params, outputs) = (alike()?, alike()?);
    let sym = graph.symbol(false);
    graph.begin_region();
    let next = step(graph, &sym.into(), &params);
    let body = graph.end_region(next.clone().unwrap_or_default());
    next?;
    graph.repeat(Loop {
        counters: vec![Counter { sym, init: Expr::ZERO, next: Expr::from(sym) + 1 }],
        condition: count - 1 - sym,
        carried: (0..state.len())
            .map(|n| Carried { init: state[n], param: params[n], output: outputs[n] })
            .collect(),
        body,
    });
    Ok(outputs)
}

/// `history`, with `row` in place of what it has at `time` along `axis`.
pub fn record(graph: &mut Builder, history: Value, axis: usize, time: &Expr, row: Value) -> Result<Value> {
    if graph.shape(history)[axis] == 1 {
        return Ok(graph.reshape(row, &graph.shape(history))?);
    }
    Ok(graph.update(history, &graph.shape(row), |scope, history, index| {
        let at = [&index[..axis], std::slice::from_ref(time), &index[axis..]].concat();
        scope.store(history, &at, Vec::new(), scope.read(row, index));
    })?)
}
