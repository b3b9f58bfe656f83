//! Matrix products and determinants.

use olc_ir::Expr;
use olc_ir::graph::{Builder, FoldKind, Value};

use super::Operator;
use super::axes::OUT_OF_RANGE;
use super::loops::recur;
use super::reduce::real_type;
use super::shape::move_axis;
use super::unary::on_reals;
use crate::onnx::{Error, Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Det" => det,
    "Gemm" => gemm,
    "GroupedMatMul" => grouped_matmul,
    "MatMul" => |node, b| Ok(b.matmul(node.numeric(0)?, node.numeric(1)?)?),
};

/// An input, with its last two axes swapped if the attribute `flag` says so.
fn operand(node: &Node, b: &mut Builder, position: usize, flag: &str) -> Result<Value> {
    let x = node.numeric(position)?;
    let rank = b.rank(x);
    if node.flag_or(flag, false)? && rank >= 2 { move_axis(b, x, rank - 1, rank - 2) } else { Ok(x) }
}

fn scale(b: &mut Builder, x: Value, factor: f64) -> Result<Value> {
    Ok(if factor == 1.0 { x } else { b.map(x, |x| on_reals(x, |x| x * factor))? })
}

pub(super) fn gemm(node: &Node, b: &mut Builder) -> Result<Value> {
    let (left, right) = (operand(node, b, 0, "transA")?, operand(node, b, 1, "transB")?);
    ensure!(b.rank(right) == 2, "needs a matrix on the right, not {}", b.describe(right));
    let product = b.matmul(left, right)?;
    let (product, beta) = (scale(b, product, node.float_or("alpha", 1.0)?)?, node.float_or("beta", 1.0)?);
    let Some(bias) = node.optional(2).filter(|_| beta != 0.0) else { return Ok(product) };
    let (bias, shape) = (scale(b, bias, beta)?, b.shape(product));
    b.require_broadcast(bias, &shape)?;
    Ok(b.compute(&shape, |scope, index| {
        scope.read(product, index) + scope.read_broadcast(bias, index, &shape)
    })?)
}

fn grouped_matmul(node: &Node, b: &mut Builder) -> Result<Value> {
    let (x, weights, groups) = (node.numeric(0)?, operand(node, b, 1, "transB")?, node.numeric(2)?);
    let shapes = [x, weights, groups].map(|value| b.shape(value));
    let misfit = format!(
        "cannot multiply {} by the matrices of {} that {} picks",
        b.describe(x),
        b.describe(weights),
        b.describe(groups)
    );
    let ([rows, inner], [count, depth, columns], [picks, choices]) =
        (&shapes[0][..], &shapes[1][..], &shapes[2][..])
    else {
        return Err(Error::invalid(misfit));
    };
    b.require([rows - picks, picks - rows, inner - depth, depth - inner], |_| misfit)?;
    let bias = node.optional(3).map(|bias| b.expand(bias, &[count.clone(), columns.clone()])).transpose()?;
    Ok(b.compute(&[rows.clone(), choices.clone(), columns.clone()], |scope, index| {
        let group = scope.read(groups, &index[..2]).checked(count, OUT_OF_RANGE);
        let k = scope.axes(std::slice::from_ref(depth));
        let left = scope.read(x, &[index[0].clone(), k[0].clone()]);
        let right = scope.read(weights, &[group.clone(), k[0].clone(), index[2].clone()]);
        let product = scope.fold(FoldKind::Dot, &k, Vec::new(), &[left, right]);
        bias.map_or(product, |bias| product + scope.read(bias, &[group, index[2].clone()]))
    })?)
}

/// Gaussian elimination with partial pivoting, a column in each iteration.
fn det(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let (shape, wide) = (b.shape(x), real_type(b.dtype(x)));
    let misfit = format!("needs square matrices, not {}", b.describe(x));
    let [batch @ .., rows, columns] = &shape[..] else { return Err(Error::invalid(misfit)) };
    let size = b.require_equal(rows, columns, |_| misfit)?;
    let start = vec![b.cast(x, wide)?, b.fill(wide, batch, 1.0)?];
    let results = recur(b, &size, start, |b, k, state| {
        let (matrix, product) = (state[0], state[1]);
        let at = |outer: &[Expr], row: &Expr, column: &Expr| [outer, &[row.clone(), column.clone()]].concat();
        let pivots = b.compute(batch, |scope, outer| {
            let row = scope.axes(&[&size - k]);
            let height = scope.read(matrix, &at(outer, &(&row[0] + k), k)).abs();
            scope.fold(FoldKind::Arg { max: true, last: false }, &row, Vec::new(), &[height]) + scope.index(k)
        })?;
        let product = b.compute(batch, |scope, outer| {
            let row = scope.read(pivots, outer);
            let pivot = scope.read(matrix, &at(outer, &row.as_index(), k));
            scope.read(product, outer) * row.eq(scope.index(k)).select(pivot, -pivot)
        })?;
        // Rows up to `k` are not read again, so what they get does not matter.
        let matrix = b.compute(&shape, |scope, index| {
            let (outer, row, column) =
                (&index[..batch.len()], scope.index(&index[batch.len()]), &index[batch.len() + 1]);
            let best = scope.read(pivots, outer);
            let (row, best) = (row.eq(best).select(scope.index(k), row).as_index(), best.as_index());
            let element = |row: &Expr, column: &Expr| scope.read(matrix, &at(outer, row, column));
            let factor = element(&best, k).ne(0.0).select(element(&row, k) / element(&best, k), 0.0);
            element(&row, column) - factor * element(&best, column)
        })?;
        Ok(vec![matrix, product])
    })?;
    Ok(b.cast(results[1], b.dtype(x))?)
}
