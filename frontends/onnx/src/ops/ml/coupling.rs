//! Class probabilities from the probabilities of each pair, by Wu, Lin and Weng's second method.
//!
//! The answer is the distribution `p` that minimises `p' Q p`. LIBSVM stops its coordinate descent
//! well before that, so the same steps and the same stopping rule are needed to give its results.

use olc_ir::graph::{Builder, FoldKind, Value};
use olc_ir::{DType, Expr};

use crate::Result;
use crate::ops::common::loops::{Next, recur_while};

const MAX_SWEEPS: usize = 100;

/// `wins[row, i, j]` is the probability that class `i` beats class `j`, and 0 where they are one.
pub fn couple(graph: &mut Builder, wins: Value, classes: usize) -> Result<Value> {
    let shape = graph.shape(wins);
    let q = graph.compute(&shape, |scope, index| {
        let win = |i: &Expr, j: &Expr| scope.read(wins, &[index[0].clone(), i.clone(), j.clone()]);
        let i = &index[1];
        let j = &index[2];
        let rival = scope.axes(&shape[2..]);
        let diagonal =
            scope.fold(FoldKind::Sum, &rival, Vec::new(), &[win(&rival[0], i) * win(&rival[0], i)]);
        scope.when(vec![i - j, j - i], diagonal, -win(i, j) * win(j, i))
    })?;
    let matrix = &shape[..2];
    let even = 1.0 / classes as f64;
    let product = graph.reduce(q, &[2], FoldKind::Sum, |q| q * even)?;
    let first = vec![
        graph.fill(DType::F32, matrix, even)?,
        graph.reshape(product, matrix)?,
        graph.fill(DType::Bool, &[shape[0].clone(), Expr::ONE], 1.0)?,
    ];
    let last = recur_while(graph, &(MAX_SWEEPS * classes).into(), first, |graph, step, state| {
        let state = Estimate { p: state[0], product: state[1], active: state[2] };
        state.improve(graph, q, &step.modulo(classes), 0.005 * even)
    })?;
    graph.promise_rows_settle();
    Ok(last[0])
}

struct Estimate {
    /// `[row, class]`.
    p: Value,
    /// `Q p`, whose elements are all equal at the minimum.
    product: Value,
    /// `[row, 1]`: whether the row was still outside the tolerance when this sweep began.
    active: Value,
}

impl Estimate {
    /// Adjusts the probability of one class, and goes on if any row is active.
    fn improve(&self, graph: &mut Builder, q: Value, class: &Expr, tolerance: f64) -> Result<Next> {
        let terms = graph.zip([self.p, self.product], |[p, product]| p * product)?;
        let objective = graph.reduce(terms, &[1], FoldKind::Sum, |term| term)?;
        let gaps = graph.zip([objective, self.product], |[objective, product]| objective - product)?;
        let error = graph.reduce(gaps, &[1], FoldKind::Max, |gap| gap.abs())?;
        let active = graph.zip([self.active, error], |[active, error]| {
            active & (error.scope().index(class).gt(0) | error.ge(tolerance) | error.is_nan())
        })?;
        let change = graph.compute(&graph.shape(active), |scope, index| {
            let gap = scope.read(gaps, &[index[0].clone(), class.clone()]);
            let curvature = scope.read(q, &[index[0].clone(), class.clone(), class.clone()]);
            scope.read(active, index).select(gap / curvature, 0.0)
        })?;
        let shape = graph.shape(self.p);
        let p = graph.compute(&shape, |scope, index| {
            let change = scope.read_broadcast(change, index, &shape);
            let own = scope.index(&index[1]).eq(scope.index(class));
            (scope.read(self.p, index) + own.select(change, 0.0)) / (change + 1.0)
        })?;
        let product = graph.compute(&shape, |scope, index| {
            let change = scope.read_broadcast(change, index, &shape);
            let coupling = scope.read(q, &[index[0].clone(), class.clone(), index[1].clone()]);
            (scope.read(self.product, index) + change * coupling) / (change + 1.0)
        })?;
        let any = graph.reduce(active, &[0], FoldKind::Max, |active| active)?;
        Ok(Next { state: vec![p, product, active], go: graph.sizes(any)?.swap_remove(0) })
    }
}
