//! Operators that cut a tensor, or add to its edges.

use olc_ir::Expr;
use olc_ir::graph::{Builder, Value};

use crate::ops::Operator;
use crate::ops::common::axes::{Axes, from_end, require_length, required_list, tame};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "CenterCropPad" => center_crop_pad,
    "Pad" => pad,
    "Slice" => slice,
    "Split" => split,
};

/// A slice of one axis.
struct Span {
    first: Expr,
    length: Expr,
}

fn span(b: &mut Builder, size: &Expr, start: &Expr, end: &Expr, step: &Expr) -> Result<Span> {
    b.require([-step.equals(0)], |_| "has a step of 0".into())?;
    // Exporters write a billion, or an extreme of int32 or int64, for "to the end". Taking that at its word
    // keeps a minimum out of every later shape.
    let mut place = |given: &Expr| -> Result<Expr> {
        Ok(match given.as_const() {
            Some(far) if far.unsigned_abs() >= 1_000_000_000 && size.as_const().is_none() => {
                if far.unsigned_abs() < Builder::MAX_BYTES as u64 {
                    b.require([-size + far.abs() - 1], |_| {
                        format!("cannot slice an axis longer than {far}")
                    })?;
                }
                if far > 0 { size.clone() } else { (-1).into() }
            }
            _ => from_end(b, &tame(given), size),
        })
    };
    let start = place(start)?;
    let end = place(end)?;
    let floor = |expr: Expr| if b.is_nonnegative(&expr) { expr } else { expr.at_least(0) };
    let cap = |expr: &Expr, limit: Expr| {
        if b.is_nonnegative(&(&limit - expr)) { expr.clone() } else { expr.at_most(limit) }
    };
    // Only a slice that is not empty needs its start to be in range.
    let up = floor(start.clone());
    let down = cap(&floor(start), size - 1);
    let forward = step.step();
    let distance = forward.choose(cap(&end, size.clone()) - &up, &down - end.at_least(-1));
    Ok(Span { first: forward.choose(up, down), length: floor(distance).div_ceil(step.at_least(-step)) })
}

pub fn slice(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let old = b.shape(x);
    let starts = required_list(node, b, "starts", 1)?;
    let ends = required_list(node, b, "ends", 2)?;
    let axes = Axes::of(node, b, 3, starts.len(), old.len())?;
    let steps = node.list(b, "steps", 4)?.unwrap_or_else(|| vec![Expr::ONE; starts.len()]);
    for (name, list) in [("starts", &starts), ("ends", &ends), ("steps", &steps)] {
        require_length(name, list, axes.len())?;
    }
    let all = |value: i64| vec![Expr::from(value); old.len()];
    let starts = axes.spread(b, &starts, &all(0))?;
    let ends = axes.spread(b, &ends, &all(i64::MAX))?;
    let mut firsts = Vec::new();
    let mut steps = axes.spread(b, &steps, &all(1))?;
    let mut shape = Vec::new();
    for (axis, step) in steps.iter_mut().enumerate() {
        *step = if step.is_signed() { b.bind(&tame(step), true)? } else { tame(step) };
        let Span { first, length } = span(b, &old[axis], &starts[axis], &ends[axis], step)?;
        firsts.push(if first.is_signed() { b.bind(&first, true)? } else { first });
        shape.push(length);
    }
    let shape = b.settle(&shape)?;
    Ok(b.compute(&shape, |scope, index| {
        scope.read(
            x,
            &(0..old.len()).map(|axis| &index[axis] * &steps[axis] + &firsts[axis]).collect::<Vec<_>>(),
        )
    })?)
}

/// Cuts `x` along `axis` into parts of these lengths.
pub fn cut(b: &mut Builder, x: Value, axis: usize, lengths: &[Expr]) -> Result<Vec<Value>> {
    let size = b.shape(x).swap_remove(axis);
    let mut start = Expr::ZERO;
    let mut parts = Vec::new();
    let lengths = lengths
        .iter()
        .map(|length| b.settle(&[tame(length)]))
        .collect::<std::result::Result<Vec<_>, _>>()?
        .concat();
    b.require_equal(&size, &lengths.iter().sum(), |graph| {
        format!("cannot split a size of {} into {}", graph.describe(&size), graph.describe_shape(&lengths))
    })?;
    b.require(lengths.iter().cloned(), |_| "is given a negative size".into())?;
    for length in lengths {
        parts.push(b.slice(x, axis, &start, &length)?);
        start = start + length;
    }
    Ok(parts)
}

fn split(node: &Node, b: &mut Builder) -> Result<Vec<Value>> {
    let x = node.input(0)?;
    let count = node.output_count();
    let axis = node.axis_or("axis", 0, b.rank(x))?;
    let size = b.shape(x).swap_remove(axis);
    let stated = node.int_or("num_outputs", count as i64)?;
    ensure!(stated == count as i64, "has {count} outputs, and \"num_outputs\" = {stated}");
    let lengths = match node.list(b, "split", 1)?.filter(|lengths| !lengths.is_empty()) {
        Some(lengths) => lengths,
        None if node.opset() < 18 => vec![size.div_floor(count); count],
        None => {
            let each = size.div_ceil(count);
            (0..count)
                .map(|part| if part + 1 < count { each.clone() } else { &size - &each * part })
                .collect()
        }
    };
    require_length("sizes", &lengths, count)?;
    cut(b, x, axis, &lengths)
}

#[derive(Clone, Copy, PartialEq)]
enum Border {
    Constant,
    Reflect,
    Edge,
    Wrap,
}

impl Border {
    /// Where a position, which lies at most `reach` outside `0..size`, takes its element from. The border
    /// `fits` if it is known to be narrower than the axis.
    fn source(self, position: Expr, size: &Expr, reach: &Expr, fits: bool) -> Expr {
        match self {
            _ if *reach == 0 => position,
            Self::Constant => position,
            Self::Edge => position.at_least(0).at_most(size - 1),
            Self::Wrap => position.modulo(size),
            Self::Reflect => position.reflected(size, reach, fits),
        }
    }
}

fn pad(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let old = b.shape(x);
    let dtype = b.dtype(x);
    let modes = [
        ("constant", Border::Constant),
        ("reflect", Border::Reflect),
        ("edge", Border::Edge),
        ("wrap", Border::Wrap),
    ];
    let border = node.choice("mode", &modes)?;
    let pads: Vec<Expr> = required_list(node, b, "pads", 1)?.iter().map(tame).collect();
    let axes = Axes::of(node, b, 3, old.len(), old.len())?;
    require_length("pads", &pads, 2 * axes.len())?;
    let none = vec![Expr::ZERO; old.len()];
    let before = axes.spread(b, &pads[..axes.len()], &none)?;
    let after = axes.spread(b, &pads[axes.len()..], &none)?;
    let shape =
        b.settle(&(0..old.len()).map(|axis| &old[axis] + &before[axis] + &after[axis]).collect::<Vec<_>>())?;
    if border == Border::Constant {
        let filler = match node.optional(2).filter(|&filler| b.count(filler) != 0) {
            Some(filler) => b.reshape(filler, &[])?,
            None => b.fill(dtype, &[], node.float_or("value", 0.0)?)?,
        };
        return shift(b, x, &shape, &before, filler);
    }
    // Negative pads crop first, and the border is made of what is left.
    let kept: Vec<Expr> =
        (0..old.len()).map(|axis| &old[axis] + before[axis].at_most(0) + after[axis].at_most(0)).collect();
    let reach: Vec<Expr> =
        before.iter().zip(&after).map(|(before, after)| before.at_least(after).at_least(0)).collect();
    b.require(kept.iter().zip(&reach).map(|(kept, reach)| kept - reach.at_most(1)), |_| {
        "has no element to pad with".into()
    })?;
    let fits: Vec<bool> =
        kept.iter().zip(&reach).map(|(kept, reach)| b.is_nonnegative(&(kept - 1 - reach))).collect();
    Ok(b.compute(&shape, |scope, index| {
        let source = |axis: usize| {
            border.source(&index[axis] - before[axis].at_least(0), &kept[axis], &reach[axis], fits[axis])
                - before[axis].at_most(0)
        };
        scope.read(x, &(0..old.len()).map(source).collect::<Vec<_>>())
    })?)
}

/// A tensor of `shape` that has `x` at `corner`, and the scalar `filler` elsewhere.
fn shift(b: &mut Builder, x: Value, shape: &[Expr], corner: &[Expr], filler: Value) -> Result<Value> {
    Ok(b.compute(shape, |scope, index| {
        let source: Vec<Expr> =
            index.iter().zip(corner).map(|(position, corner)| position - corner).collect();
        scope.when(scope.inside(x, &source), scope.read(x, &source), scope.read(filler, &[]))
    })?)
}

fn center_crop_pad(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let sizes = b.elements(node.input(1)?)?;
    let old = b.shape(x);
    let axes = Axes::of(node, b, 2, old.len(), old.len())?;
    require_length("sizes", &sizes, axes.len())?;
    let shape = axes.spread(b, &sizes, &old)?;
    let shape = b.settle(&shape)?;
    let margin = |outer: &Expr, inner: &Expr| (outer - inner).at_least(0).div_floor(2);
    let corner: Vec<Expr> =
        shape.iter().zip(&old).map(|(new, old)| margin(new, old) - margin(old, new)).collect();
    let zero = b.fill(b.dtype(x), &[], 0.0)?;
    shift(b, x, &shape, &corner, zero)
}
