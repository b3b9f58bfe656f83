//! Pools, and the operators that put windows back in place.

use olc_ir::Expr;
use olc_ir::expr::{flatten, unflatten};
use olc_ir::graph::{Builder, FoldKind, Term, Value};

use super::window::{Window, kernel_shape, per_axis, spatial};
use crate::ops::Operator;
use crate::ops::common::operands::{dims, in_wide_type, positive, require_shape, spatial_axes, widen};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "AveragePool" => |node, graph| average_pool(node, graph, node.numeric(0)?),
    "Col2Im" => col2im,
    "GlobalAveragePool" => global_average_pool,
    "GlobalLpPool" => global_lp_pool,
    "GlobalMaxPool" => global_max_pool,
    "LpPool" => lp_pool,
    "MaxPool" => max_pool,
    "MaxUnpool" => max_unpool,
};

fn window_of(node: &Node, graph: &mut Builder, x: Value) -> Result<Window> {
    let input = spatial(graph, x)?;
    Window::new(node, graph, &input, &kernel_shape(node, input.len())?)
}

/// Folds `term` over each window. It is given an element, its index, and the index of the result.
fn pool(
    graph: &mut Builder,
    x: Value,
    window: &Window,
    kind: FoldKind,
    term: impl for<'a> FnOnce(Term<'a>, &[Expr], &[Expr]) -> Term<'a>,
) -> Result<Value> {
    Ok(graph.compute(&[&graph.shape(x)[..2], &window.output()].concat(), |scope, index| {
        let taps = scope.axes(&window.kernel());
        let (positions, guards) = window.place(&index[2..], &taps);
        let source = [&index[..2], &positions].concat();
        scope.fold(kind, &taps, guards, &[term(scope.read(x, &source), &source, index)])
    })?)
}

/// MaxPool's first output, for `x`.
pub fn greatest_in_windows(node: &Node, graph: &mut Builder, x: Value) -> Result<Value> {
    let window = window_of(node, graph, x)?;
    pool(graph, x, &window, FoldKind::Max, |x, _, _| x)
}

fn max_pool(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    let x = node.numeric(0)?;
    let window = window_of(node, graph, x)?;
    let y = pool(graph, x, &window, FoldKind::Max, |x, _, _| x)?;
    if !node.wants(1) {
        return Ok(vec![y]);
    }
    let shape = graph.shape(x);
    let first = pool(graph, x, &window, FoldKind::Min, |x, source, index| {
        let scope = x.scope();
        (x.eq(scope.read(y, index)) | x.is_nan()).select(scope.index(flatten(source, &shape)), i64::MAX)
    })?;
    let column_major = node.flag_or("storage_order", false)?;
    let indices = graph.map(first, |first| {
        let mut index = unflatten(&first.as_index(), &shape);
        let mut shape = shape.clone();
        index[2..].reverse();
        shape[2..].reverse();
        let position = if column_major { first.scope().index(flatten(&index, &shape)) } else { first };
        first.ne(i64::MAX).select(position, -1)
    })?;
    Ok(vec![y, indices])
}

pub fn average_pool(node: &Node, graph: &mut Builder, x: Value) -> Result<Value> {
    let count_pads = node.flag_or("count_include_pad", false)?;
    let window = window_of(node, graph, x)?;
    let dtype = graph.dtype(x);
    let ceil = node.flag_or("ceil_mode", false)?;
    let x = widen(graph, x)?;
    let sums = pool(graph, x, &window, FoldKind::Sum, |x, _, _| x)?;
    Ok(graph.compute(&graph.shape(sums), |scope, index| {
        let counts = window.0.iter().zip(&index[2..]).map(|(slide, output)| match count_pads {
            // What hangs over the padding does not count, as in PyTorch. That has no dilated pools,
            // and for those ONNX's own tests count every tap.
            true if ceil && slide.dilation == 1 => {
                slide.taps_within(output, &-&slide.before, &(&slide.input + &slide.after))
            }
            false if slide.overhangs || slide.before != 0 => {
                slide.taps_within(output, &Expr::ZERO, &slide.input)
            }
            _ => slide.kernel.clone(),
        });
        let sum = scope.read(sums, index);
        let count = counts.fold(sum.like(1.0), |all, count| all * scope.index(count).cast(sum.dtype()));
        (sum / count).cast(dtype)
    })?)
}

/// The two halves of a p-norm: what is summed, and what is made of the sum.
#[derive(Clone, Copy)]
pub struct Norm(i64);

impl Norm {
    pub fn of(node: &Node) -> Result<Self> {
        Ok(Self(positive(node, "p", Some(2))?))
    }

    pub fn power(self, x: Term) -> Term {
        match self.0 {
            1 => x.abs(),
            2 => x * x,
            p => x.abs().pow(p),
        }
    }

    pub fn root(self, sum: Term) -> Term {
        match self.0 {
            1 => sum,
            2 => sum.sqrt(),
            p => sum.pow(1.0 / p as f64),
        }
    }
}

fn lp_pool(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let norm = Norm::of(node)?;
    let window = window_of(node, graph, x)?;
    in_wide_type(graph, x, |graph, x| {
        let sums = pool(graph, x, &window, FoldKind::Sum, |x, _, _| norm.power(x))?;
        Ok(graph.map(sums, |sum| norm.root(sum))?)
    })
}

fn global_average_pool(node: &Node, graph: &mut Builder) -> Result<Value> {
    in_wide_type(graph, node.numeric(0)?, |graph, x| Ok(graph.mean(x, &spatial_axes(graph, x)?, |x| x)?))
}

fn global_max_pool(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    Ok(graph.reduce(x, &spatial_axes(graph, x)?, FoldKind::Max, |x| x)?)
}

fn global_lp_pool(node: &Node, graph: &mut Builder) -> Result<Value> {
    let norm = Norm::of(node)?;
    in_wide_type(graph, node.numeric(0)?, |graph, x| {
        let sums = graph.reduce(x, &spatial_axes(graph, x)?, FoldKind::Sum, |x| norm.power(x))?;
        Ok(graph.map(sums, |sum| norm.root(sum))?)
    })
}

fn max_unpool(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let indices = node.input(1)?;
    let pooled = graph.shape(x);
    let rank = spatial(graph, x)?.len();
    require_shape(graph, indices, &pooled, "indices")?;
    let kernel = kernel_shape(node, rank)?;
    let strides = per_axis(node, "strides", rank, 1)?;
    let pads = per_axis(node, "pads", 2 * rank, 0)?;
    let size = |a: usize| (&pooled[2 + a] - 1) * strides[a] + &kernel[a] - pads[a] - pads[rank + a];
    let shape = match node.optional(2) {
        Some(shape) => graph.elements(shape)?,
        None => pooled[..2].iter().cloned().chain((0..rank).map(size)).collect(),
    };
    ensure!(
        shape.len() == pooled.len(),
        "needs {} sizes in \"output_shape\", not {}",
        pooled.len(),
        shape.len()
    );
    let count: Expr = shape.iter().product();
    let zeros = graph.fill(graph.dtype(x), std::slice::from_ref(&count), 0.0)?;
    let flat = graph.update(zeros, &pooled, |scope, y, index| {
        let position = scope.read(indices, index).checked(&count, "has an index outside the output");
        scope.store(y, &[position], Vec::new(), scope.read(x, index));
    })?;
    Ok(graph.reshape(flat, &shape)?)
}

fn col2im(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let image = graph.elements(node.input(1)?)?;
    let block = graph.elements(node.input(2)?)?;
    ensure!(image.len() == block.len(), "needs \"image_shape\" and \"block_shape\" of one length");
    let window = Window::new(node, graph, &image, &block)?;
    let [batch, rows, _] = dims(graph, x, "an input")?;
    let area = block.iter().product::<Expr>();
    let channels = rows.div_floor(&area);
    let blocks = window.output();
    require_shape(graph, x, &[batch.clone(), &channels * &area, blocks.iter().product()], "an input")?;
    Ok(graph.compute(&[vec![batch, channels], image].concat(), |scope, index| {
        let taps = scope.axes(&block);
        let mut origin = Vec::new();
        let mut guards = Vec::new();
        for ((slide, position), tap) in window.0.iter().zip(&index[2..]).zip(&taps) {
            let start = position - slide.position(&Expr::ZERO, tap);
            let step = start.div_floor(slide.stride);
            guards.extend([-start.modulo(slide.stride), &slide.output - 1 - &step, start]);
            origin.push(step);
        }
        let source =
            [index[0].clone(), &index[1] * &area + flatten(&taps, &block), flatten(&origin, &blocks)];
        scope.fold(FoldKind::Sum, &taps, guards, &[scope.read(x, &source)])
    })?)
}
