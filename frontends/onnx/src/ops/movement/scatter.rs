//! Operators that write at positions which another tensor holds.

use olc_ir::graph::{Binary, Builder, Scope, Value};
use olc_ir::{DType, Expr};

use super::gather::{IndexRows, Indices};
use crate::ops::Operator;
use crate::ops::common::axes::{OUT_OF_RANGE, replaced};
use crate::ops::common::operands::require_shape;
use crate::ops::elementwise::binary::floored_remainder;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Scatter" => scatter_elements,
    "ScatterElements" => scatter_elements,
    "ScatterND" => scatter_nd,
    "TensorScatter" => tensor_scatter,
};

#[derive(Clone, Copy)]
enum Reduction {
    Replace,
    Combine(Binary),
    Mean,
}

/// The node's first input, with each element of its third, which has `shape`, applied at its `place`.
fn scatter(
    node: &Node,
    b: &mut Builder,
    shape: &[Expr],
    place: impl Fn(Scope, &[Expr]) -> Vec<Expr>,
) -> Result<Value> {
    let x = node.input(0)?;
    let updates = node.input(2)?;
    require_shape(b, updates, shape, "updates")?;
    let dtype = b.dtype(x);
    let [add, multiply] =
        if dtype == DType::Bool { [Binary::Or, Binary::And] } else { [Binary::Add, Binary::Mul] };
    let reductions = [
        ("none", Reduction::Replace),
        ("add", Reduction::Combine(add)),
        ("mul", Reduction::Combine(multiply)),
        ("max", Reduction::Combine(Binary::Max)),
        ("min", Reduction::Combine(Binary::Min)),
        ("mean", Reduction::Mean),
    ];
    let apply = |b: &mut Builder, initial: Value, updates: Value, op: Option<Binary>| {
        b.update(initial, shape, |scope, target, index| {
            let place = place(scope, index);
            let new = scope.read(updates, index);
            scope.store(
                target,
                &place,
                Vec::new(),
                op.map_or(new, |op| scope.read(target, &place).binary(op, new)),
            );
        })
    };
    Ok(match node.choice("reduction", &reductions)? {
        Reduction::Replace => apply(b, x, updates, None)?,
        Reduction::Combine(op) => apply(b, node.numeric(0)?, updates, Some(op))?,
        Reduction::Mean => {
            let wide = if dtype.is_float() {
                DType::F64
            } else if dtype.is_unsigned() {
                DType::U64
            } else {
                DType::I64
            };
            let initial = b.cast(node.numeric(0)?, wide)?;
            let terms = b.cast(updates, wide)?;
            let sums = apply(b, initial, terms, Some(Binary::Add))?;
            let initial = b.fill(wide, &b.shape(x), 1.0)?;
            let terms = b.fill(wide, shape, 1.0)?;
            let counts = apply(b, initial, terms, Some(Binary::Add))?;
            b.zip([sums, counts], |[sum, count]| {
                let whole = if wide.is_float() { sum } else { sum - floored_remainder(sum, count) };
                (whole / count).cast(dtype)
            })?
        }
    })
}

fn scatter_elements(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let given = node.numeric(1)?;
    let axis = node.axis_or("axis", 0, b.rank(x))?;
    let shape = b.shape(given);
    let indices = Indices::of_elements(b, given, x, axis)?;
    scatter(node, b, &shape, |scope, index| replaced(index, axis, indices.at(scope, index)))
}

fn scatter_nd(node: &Node, b: &mut Builder) -> Result<Value> {
    let given = node.numeric(1)?;
    let IndexRows { indices, shape } = Indices::of_rows(b, given, node.input(0)?, 0)?;
    let rows = b.rank(given) - 1;
    scatter(node, b, &shape, |scope, index| [&indices.row(scope, &index[..rows]), &index[rows..]].concat())
}

fn tensor_scatter(node: &Node, b: &mut Builder) -> Result<Value> {
    let cache = node.input(0)?;
    let updates = node.input(1)?;
    let full = b.shape(cache);
    let circular = node.choice("mode", &[("linear", false), ("circular", true)])?;
    let axis = node.axis_or("axis", -2, full.len())?;
    ensure!(axis != 0, "cannot write along the batch axis");
    let capacity = &full[axis];
    let length = b.shape(updates).get(axis).cloned().unwrap_or_default();
    let shape = replaced(&full, axis, &length);
    require_shape(b, updates, &shape, "updates")?;
    b.require([capacity - &length], |_| "has an update that is longer than the cache".into())?;
    let starts = node.optional(2).map(|starts| b.reshape(starts, &full[..1])).transpose()?;
    Ok(b.update(cache, &shape, |scope, target, index| {
        let position = match starts.map(|starts| scope.read(starts, &index[..1])) {
            Some(start) if circular => (start.as_index() + &index[axis]).modulo(capacity),
            Some(start) => start.checked(&(capacity - &length + 1), OUT_OF_RANGE) + &index[axis],
            None => index[axis].clone(),
        };
        scope.store(target, &replaced(index, axis, position), Vec::new(), scope.read(updates, index));
    })?)
}
