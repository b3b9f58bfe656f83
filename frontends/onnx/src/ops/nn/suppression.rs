//! Non-maximum suppression.

use olc_ir::expr::flatten;
use olc_ir::graph::{Builder, FoldKind, Suppress, Value};
use olc_ir::{DType, Expr};

use crate::ops::Operator;
use crate::ops::common::operands::{dims, require_shape};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "NonMaxSuppression" => non_max_suppression,
};

/// An optional input of one element, which may also be left out by being empty.
fn scalar(node: &Node, graph: &mut Builder, position: usize) -> Result<Option<Value>> {
    let given = node.optional(position).filter(|&x| graph.count(x) != 0);
    Ok(given.map(|x| graph.reshape(x, &[])).transpose()?)
}

fn threshold(node: &Node, graph: &mut Builder, position: usize) -> Result<Option<Value>> {
    Ok(scalar(node, graph, position)?.map(|x| graph.cast(x, DType::F32)).transpose()?)
}

fn non_max_suppression(node: &Node, graph: &mut Builder) -> Result<Value> {
    let boxes = graph.cast(node.numeric(0)?, DType::F32)?;
    let scores = graph.cast(node.numeric(1)?, DType::F32)?;
    let [batch, classes, count] = dims(graph, scores, "scores")?;
    require_shape(graph, boxes, &[batch.clone(), count.clone(), 4.into()], "boxes")?;
    let most = match scalar(node, graph, 2)? {
        Some(most) => graph.elements(most)?[0].at_most(&count).at_least(0),
        None => Expr::ZERO,
    };
    let most_overlap = match threshold(node, graph, 3)? {
        Some(most) => most,
        None => graph.fill(DType::F32, &[], 0.0)?,
    };
    let least_score = threshold(node, graph, 4)?;
    let centred = node.flag_or("center_point_box", false)?;
    let lists = graph.placeholder(DType::I64, vec![batch.clone(), classes.clone(), most + 1])?;
    graph.suppress(Suppress { boxes, centred, scores, most_overlap, least_score, output: lists })?;
    join(graph, lists, &[batch, classes])
}

/// The image, class and position of each box in the lists of a [`Suppress`].
fn join(graph: &mut Builder, lists: Value, grid: &[Expr; 2]) -> Result<Value> {
    let lengths = graph.slice(lists, 2, &Expr::ZERO, &Expr::ONE)?;
    let [rows, longest] = [FoldKind::Sum, FoldKind::Max].map(|kind| {
        let size = graph.reduce(lengths, &[0, 1], kind, |length| length)?;
        let size = graph.map(size, |size| size.max(0))?;
        graph.sizes(size).map(|mut sizes| sizes.remove(0))
    });
    let starts = graph.fill(DType::I64, &[&grid[0] * &grid[1] + 1], 0.0)?;
    let starts = graph.update(starts, grid, |scope, starts, index| {
        let list = flatten(index, grid);
        let length = scope.read(lists, &[index, &[Expr::ZERO]].concat());
        scope.store(starts, &[&list + 1], Vec::new(), scope.read(starts, &[list]) + length);
    })?;
    let selected = graph.fill(DType::I64, &[rows?, 3.into()], 0.0)?;
    Ok(graph.update(selected, &[&grid[..], &[longest?]].concat(), |scope, selected, index| {
        let [length, position] =
            [Expr::ZERO, &index[2] + 1].map(|slot| scope.read(lists, &[&index[..2], &[slot]].concat()));
        let row = scope.read(starts, &[flatten(&index[..2], grid)]).as_index() + &index[2];
        let guards = vec![length.as_index() - 1 - &index[2]];
        for (column, value) in
            [scope.index(&index[0]), scope.index(&index[1]), position].into_iter().enumerate()
        {
            scope.store(selected, &[row.clone(), column.into()], guards.clone(), value);
        }
    })?)
}
