//! Operators that pick elements by their values. All but TopK give a size that only the data decides.

use olc_ir::expr::unflatten;
use olc_ir::graph::{Builder, FoldKind, Value};
use olc_ir::{DType, Expr};

use super::cumulative::accumulate;
use crate::ops::Operator;
use crate::ops::common::axes::{integer, replaced};
use crate::ops::common::loops::recur;
use crate::ops::movement::gather::take;
use crate::ops::movement::shape::{move_axis, to_matrix};
use crate::{Node, Result, normalize_axis};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Compress" => compress,
    "NonZero" => non_zero,
    "TopK" => top_k,
    "Unique" => unique,
};

fn top_k(node: &Node, b: &mut Builder) -> Result<[Value; 2]> {
    let x = node.numeric(0)?;
    let axis = node.axis_or("axis", -1, b.rank(x))?;
    let count = if node.opset() < 10 { node.int("k")?.into() } else { integer(b, node.input(1)?)? };
    let shape = b.settle(&replaced(&b.shape(x), axis, count))?;
    let order = b.sort(x, axis, &shape[axis], node.flag_or("largest", true)?)?;
    let values = b.compute(&shape, |scope, index| {
        scope.read(x, &replaced(index, axis, scope.read(order, index).as_index()))
    })?;
    Ok([values, order])
}

fn to_vector(b: &mut Builder, x: Value) -> Result<Value> {
    Ok(b.reshape(x, &[b.count(x)])?)
}

/// The positions, in order, of the elements of a vector that are not zero.
pub fn positions(b: &mut Builder, mask: Value) -> Result<Value> {
    let total = b.reduce(mask, &[0], FoldKind::Sum, |x| x.ne(0).cast(DType::I64))?;
    let count = b.sizes(total)?;
    // One more element, at the end, counts those that have been found.
    let initial = b.fill(DType::I64, &[&count[0] + 1], 0.0)?;
    let found = b.update(initial, &b.shape(mask), |scope, found, index| {
        let next = scope.read(found, &count);
        let flag = scope.read(mask, index).ne(0).cast(DType::I64);
        scope.store(found, &[next.as_index()], vec![flag.as_index() - 1], scope.index(&index[0]));
        scope.store(found, &count, Vec::new(), next + flag);
    })?;
    Ok(b.slice(found, 0, &Expr::ZERO, &count[0])?)
}

/// The slices of `x` along `axis` at some positions, which are in range.
fn pick(b: &mut Builder, x: Value, axis: usize, positions: Value) -> Result<Value> {
    take(b, x, axis, &b.shape(positions), |scope, index| scope.read(positions, index).as_index())
}

fn non_zero(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let shape = b.shape(x);
    let mask = to_vector(b, x)?;
    let found = positions(b, mask)?;
    Ok(b.compute(&[shape.len().into(), b.count(found)], |scope, index| {
        let coordinates =
            unflatten(&scope.read(found, &index[1..]).as_index(), &shape).into_iter().enumerate();
        coordinates.fold(scope.index(0), |earlier, (axis, own)| {
            scope.when(vec![&index[0] - axis], scope.index(own), earlier)
        })
    })?)
}

struct Along {
    x: Value,
    axis: usize,
}

/// The first input and the `axis` attribute. Without that attribute, the input is a vector.
fn along_axis(node: &Node, b: &mut Builder) -> Result<Along> {
    let x = node.input(0)?;
    Ok(match node.optional_int("axis")? {
        Some(axis) => Along { x, axis: normalize_axis(axis, b.rank(x))? },
        None => Along { x: to_vector(b, x)?, axis: 0 },
    })
}

fn compress(node: &Node, b: &mut Builder) -> Result<Value> {
    let Along { x, axis } = along_axis(node, b)?;
    let mask = to_vector(b, node.numeric(1)?)?;
    let mask = b.slice(mask, 0, &Expr::ZERO, &b.count(mask).at_most(&b.shape(x)[axis]))?;
    let kept = positions(b, mask)?;
    pick(b, x, axis, kept)
}

/// The order of a matrix's rows, as in a dictionary: a stable sort by each column, from the last.
fn sort_rows(b: &mut Builder, rows: Value) -> Result<Value> {
    let shape = b.shape(rows);
    let start = b.compute(&shape[..1], |scope, index| scope.index(&index[0]))?;
    let sorted = recur(b, &shape[1], vec![start], |b, step, state| {
        let order = state[0];
        let keys = b.compute(&shape[..1], |scope, index| {
            scope.read(rows, &[scope.read(order, index).as_index(), &shape[1] - 1 - step])
        })?;
        let moves = b.sort(keys, 0, &shape[0], false)?;
        Ok(vec![pick(b, order, 0, moves)?])
    })?;
    Ok(sorted[0])
}

/// The vector that has each element of `values` at the place that the permutation `places` gives it.
fn put(b: &mut Builder, values: Value, places: Value) -> Result<Value> {
    Ok(b.update(values, &b.shape(values), |scope, target, index| {
        scope.store(target, &[scope.read(places, index).as_index()], Vec::new(), scope.read(values, index));
    })?)
}

fn unique(node: &Node, b: &mut Builder) -> Result<[Value; 4]> {
    node.numeric(0)?;
    let Along { x, axis } = along_axis(node, b)?;
    let rows = move_axis(b, x, axis, 0)?;
    let rows = to_matrix(b, rows, 1)?;
    let shape = b.shape(rows);
    let order = sort_rows(b, rows)?;
    let sorted = pick(b, rows, 0, order)?;
    let is_new = b.compute(&shape[..1], |scope, index| {
        let column = scope.axes(&shape[1..]);
        let [own, above] = [0, 1].map(|back| scope.read(sorted, &[&index[0] - back, column[0].clone()]));
        let differs = (own.ne(above) & !(own.is_nan() & above.is_nan())).cast(DType::I64);
        scope.when(vec![&index[0] - 1], scope.fold(FoldKind::Sum, &column, Vec::new(), &[differs]).min(1), 1)
    })?;
    let starts = positions(b, is_new)?;
    let groups = b.shape(starts);
    let mut firsts = pick(b, order, 0, starts)?;
    let mut counts = b.compute(&groups, |scope, index| {
        let next = [&index[0] + 1];
        scope.when(scope.inside(starts, &next), scope.read(starts, &next), scope.index(&shape[0]))
            - scope.read(starts, index)
    })?;
    let seen = accumulate(b, is_new, 0, false, |x, y| x + y)?;
    let group = b.map(seen, |seen| seen - 1)?;
    let mut inverse = put(b, group, order)?;
    if !node.flag_or("sorted", true)? {
        let by_arrival = b.sort(firsts, 0, &groups[0], false)?;
        let numbers = b.compute(&groups, |scope, index| scope.index(&index[0]))?;
        let renumbered = put(b, numbers, by_arrival)?;
        firsts = pick(b, firsts, 0, by_arrival)?;
        counts = pick(b, counts, 0, by_arrival)?;
        inverse = pick(b, renumbered, 0, inverse)?;
    }
    Ok([pick(b, x, axis, firsts)?, firsts, inverse, counts])
}
