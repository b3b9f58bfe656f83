//! Matrix products, determinants and inverses.

use olc_ir::Expr;
use olc_ir::graph::{Builder, FoldKind, Value};

use super::reduce::real_type;
use crate::ops::Operator;
use crate::ops::common::axes::{OUT_OF_RANGE, removed};
use crate::ops::common::loops::recur;
use crate::ops::elementwise::unary::on_reals;
use crate::ops::movement::shape::move_axis;
use crate::{Error, Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Det" => det,
    "Gemm" => gemm,
    "GroupedMatMul" => grouped_matmul,
    "MatMul" => |node, b| Ok(b.matmul(node.numeric(0)?, node.numeric(1)?)?),
};

pub(super) const MICROSOFT: &[Operator] = operators! { "com.microsoft"; "Inverse" => inverse };

/// An input, with its last two axes swapped if the attribute `flag` says so.
fn operand(node: &Node, b: &mut Builder, position: usize, flag: &str) -> Result<Value> {
    let x = node.numeric(position)?;
    let rank = b.rank(x);
    if node.flag_or(flag, false)? && rank >= 2 { move_axis(b, x, rank - 1, rank - 2) } else { Ok(x) }
}

fn scale(b: &mut Builder, x: Value, factor: f64) -> Result<Value> {
    Ok(if factor == 1.0 { x } else { b.map(x, |x| on_reals(x, |x| x * factor))? })
}

pub fn gemm(node: &Node, b: &mut Builder) -> Result<Value> {
    let left = operand(node, b, 0, "transA")?;
    let right = operand(node, b, 1, "transB")?;
    ensure!(b.rank(right) == 2, "needs a matrix on the right, not {}", b.describe(right));
    let product = b.matmul(left, right)?;
    let product = scale(b, product, node.float_or("alpha", 1.0)?)?;
    let beta = node.float_or("beta", 1.0)?;
    let Some(bias) = node.optional(2).filter(|_| beta != 0.0) else { return Ok(product) };
    let bias = scale(b, bias, beta)?;
    let shape = b.shape(product);
    b.require_broadcast(bias, &shape)?;
    Ok(b.compute(&shape, |scope, index| {
        scope.read(product, index) + scope.read_broadcast(bias, index, &shape)
    })?)
}

fn grouped_matmul(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let weights = operand(node, b, 1, "transB")?;
    let groups = node.numeric(2)?;
    let shapes = [x, weights, groups].map(|value| b.shape(value));
    let misfit = format!(
        "cannot multiply {} by the matrices of {} that {} picks",
        b.describe(x),
        b.describe(weights),
        b.describe(groups)
    );
    let [[rows, inner], [count, depth, columns], [picks, choices]] = shapes.each_ref().map(Vec::as_slice)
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
        let product = scope.fold(FoldKind::DOT, &k, Vec::new(), &[left, right]);
        bias.map_or(product, |bias| product + scope.read(bias, &[group, index[2].clone()]))
    })?)
}

/// The shape of `x`, which must end in two equal sizes.
fn square_shape(b: &mut Builder, x: Value) -> Result<Vec<Expr>> {
    let shape = b.shape(x);
    let misfit = format!("needs square matrices, not {}", b.describe(x));
    let [batch @ .., rows, columns] = &shape[..] else { return Err(Error::invalid(misfit)) };
    let size = b.require_equal(rows, columns, |_| misfit)?;
    Ok(at(batch, &size, &size))
}

fn at(outer: &[Expr], row: &Expr, column: &Expr) -> Vec<Expr> {
    [outer, &[row.clone(), column.clone()]].concat()
}

/// For each matrix, the row from `k` on that has the greatest magnitude in column `k`.
fn pivot_rows(b: &mut Builder, matrix: Value, k: &Expr) -> Result<Value> {
    let shape = b.shape(matrix);
    let (batch, sizes) = shape.split_at(shape.len() - 2);
    Ok(b.compute(batch, |scope, outer| {
        let row = scope.axes(&[&sizes[0] - k]);
        let height = scope.read(matrix, &at(outer, &(&row[0] + k), k)).abs();
        scope.fold(FoldKind::Arg { max: true, last: false }, &row, Vec::new(), &[height]) + scope.index(k)
    })?)
}

/// Gauss-Jordan elimination with partial pivoting, of each matrix with the identity beside it.
/// A singular matrix gives infinities or NaN.
fn inverse(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let dtype = b.dtype(x);
    ensure!(dtype.is_float(), "needs floats, not elements of type {dtype}");
    let square = square_shape(b, x)?;
    let rank = square.len() - 2;
    let size = &square[rank];
    let shape = at(&square[..rank], size, &(size * 2));
    let start = b.compute(&shape, |scope, index| {
        let [row, column] = [&index[rank], &index[rank + 1]];
        let identity = scope.index(row + size).eq(scope.index(column)).cast(real_type(dtype));
        scope.when(vec![size - 1 - column], scope.read(x, index).cast(identity.dtype()), identity)
    })?;
    let reduced = recur(b, size, vec![start], |b, k, state| {
        let matrix = state[0];
        let pivots = pivot_rows(b, matrix, k)?;
        let scaled = b.compute(&removed(&shape, rank), |scope, index| {
            let best = scope.read(pivots, &index[..rank]).as_index();
            let [element, pivot] =
                [&index[rank], k].map(|column| scope.read(matrix, &at(&index[..rank], &best, column)));
            element / pivot
        })?;
        Ok(vec![b.compute(&shape, |scope, index| {
            let outer = &index[..rank];
            let [row, own] = [&index[rank], k].map(|row| scope.index(row));
            let source = row.eq(scope.read(pivots, outer)).select(own, row).as_index();
            let [element, factor] =
                [&index[rank + 1], k].map(|column| scope.read(matrix, &at(outer, &source, column)));
            let scaled = scope.read(scaled, &removed(index, rank));
            row.eq(own).select(scaled, element - factor * scaled)
        })?])
    })?;
    let right = b.slice(reduced[0], rank + 1, size, size)?;
    Ok(b.cast(right, dtype)?)
}

/// Gaussian elimination with partial pivoting, a column in each iteration.
fn det(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let shape = square_shape(b, x)?;
    let wide = real_type(b.dtype(x));
    let (batch, sizes) = shape.split_at(shape.len() - 2);
    let matrix = b.compute(&shape, |scope, index| scope.read(x, index).cast(wide))?;
    let start = vec![matrix, b.fill(wide, batch, 1.0)?];
    let results = recur(b, &sizes[0], start, |b, k, state| {
        let matrix = state[0];
        let product = state[1];
        let pivots = pivot_rows(b, matrix, k)?;
        let product = b.compute(batch, |scope, outer| {
            let row = scope.read(pivots, outer);
            let pivot = scope.read(matrix, &at(outer, &row.as_index(), k));
            scope.read(product, outer) * row.eq(scope.index(k)).select(pivot, -pivot)
        })?;
        // Rows up to `k` are not read again, so what they get does not matter.
        let matrix = b.compute(&shape, |scope, index| {
            let outer = &index[..batch.len()];
            let row = scope.index(&index[batch.len()]);
            let column = &index[batch.len() + 1];
            let best = scope.read(pivots, outer);
            let row = row.eq(best).select(scope.index(k), row).as_index();
            let best = best.as_index();
            let element = |row: &Expr, column: &Expr| scope.read(matrix, &at(outer, row, column));
            let factor = element(&best, k).ne(0.0).select(element(&row, k) / element(&best, k), 0.0);
            element(&row, column) - factor * element(&best, column)
        })?;
        Ok(vec![matrix, product])
    })?;
    Ok(b.cast(results[1], b.dtype(x))?)
}
