//! Sequences and optionals, which exist only inside a graph.

use olc_ir::expr::flatten;
use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr, Tensor};

use super::MAX_UNROLLED;
use crate::ops::Operator;
use crate::ops::common::axes::{checked_from_end, inserted, integer, removed, replaced, require_length};
use crate::ops::common::loops::{self, Yield, is_outer, recur};
use crate::ops::movement::shape::{join, move_axis};
use crate::ops::movement::slice::cut;
use crate::values::flow::MAX_PATHS;
use crate::values::sequence::{Entry, Ragged};
use crate::values::{Case, Selector, Variants};
use crate::{Error, Item, Node, Result, Sequence, Typed, normalize_axis};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "ConcatFromSequence" => concat_from_sequence,
    "Identity" => |node, _| node.items().first().cloned().ok_or_else(|| Error::invalid("lacks its input 0")),
    "Optional" => |node, _| Ok(node.item(0).clone()),
    "OptionalGetElement" => optional_get_element,
    "OptionalHasElement" => optional_has_element,
    "SequenceAt" => sequence_at,
    "SequenceConstruct" => sequence_construct,
    "SequenceEmpty" => |_, _| Ok(Sequence::List(Vec::new())),
    "SequenceErase" => sequence_erase,
    "SequenceInsert" => sequence_insert,
    "SequenceLength" => |node, b| Ok(b.from_elements(&[], &[sequence(node)?.length(b)])?),
    "SequenceMap" => sequence_map,
    "SplitToSequence" => split_to_sequence,
};

/// The most parts that a tensor is cut into as a list, unless their sizes are given one by one.
const MAX_PARTS: i64 = 256;

const MISFIT: &str = "is given sizes of parts that are negative, or do not add up to the whole";

fn optional_get_element(node: &Node, _: &mut Builder) -> Result<Item> {
    match node.item(0) {
        Item::Absent => Err(Error::invalid("is given an empty optional")),
        item => Ok(item.clone()),
    }
}

fn optional_has_element(node: &Node, b: &mut Builder) -> Result<Value> {
    Ok(b.constant(Tensor::from_ints(DType::Bool, &[], [i64::from(*node.item(0) != Item::Absent)])))
}

fn sequence<'a>(node: &'a Node) -> Result<&'a Sequence> {
    match node.item(0) {
        Item::Sequence(sequence) => Ok(sequence),
        other => Err(Error::invalid(format!("needs a sequence, not {}", other.kind()))),
    }
}

/// The position in input `input`, or else `default`. It may lie `beyond` the last tensor by 0 or 1.
fn position(node: &Node, b: &mut Builder, input: usize, default: Expr, beyond: i32) -> Result<Expr> {
    let count = sequence(node)?.length(b);
    let given = node.optional(input).map_or(Ok(default), |given| integer(b, given))?;
    checked_from_end(b, &given, &count, &(&count + beyond))
}

fn sequence_at(node: &Node, b: &mut Builder) -> Result<Item> {
    node.input(1)?;
    let position = position(node, b, 1, Expr::ZERO, 0)?;
    if let Sequence::List(list) = sequence(node)?
        && position.as_const().is_none()
        && list.len() <= MAX_PATHS
        && list.iter().any(|tensor| b.rank(tensor.value) != b.rank(list[0].value))
    {
        let cases = list.iter().map(|&tensor| Case { item: Item::Tensor(tensor), shape: None });
        return Ok(Variants::item(Selector::new(b.bind(&position, false)?, list.len()), cases.collect()));
    }
    sequence(node)?.at(b, &position).map(Item::Tensor)
}

fn sequence_construct(node: &Node, _: &mut Builder) -> Result<Sequence> {
    Ok(Sequence::List(node.items().iter().map(Item::tensor).collect::<Result<_>>()?))
}

fn sequence_insert(node: &Node, b: &mut Builder) -> Result<Sequence> {
    let old = sequence(node)?;
    let position = position(node, b, 2, old.length(b), 1)?;
    old.insert(b, node.typed(1)?, &position)
}

fn sequence_erase(node: &Node, b: &mut Builder) -> Result<Sequence> {
    let position = position(node, b, 1, (-1).into(), 0)?;
    sequence(node)?.erase(b, &position)
}

fn concat_from_sequence(node: &Node, b: &mut Builder) -> Result<Typed> {
    let sequence = sequence(node)?;
    let axis = node.int("axis")?;
    let adds_axis = node.flag_or("new_axis", false)?;
    match sequence {
        Sequence::List(list) if !adds_axis && !list.is_empty() => {
            return join(b, list, normalize_axis(axis, b.rank(list[0].value))?);
        }
        Sequence::Ragged(ragged) if !adds_axis => {
            return join_ragged(b, ragged, normalize_axis(axis, ragged.sizes.len())?);
        }
        _ => {}
    }
    let stack = sequence.to_stack(b)?;
    let axis = normalize_axis(axis, b.rank(stack.value) - usize::from(!adds_axis))?;
    let moved = move_axis(b, stack.value, 0, axis)?;
    if adds_axis {
        return Ok(stack.with(moved));
    }
    let shape = b.shape(moved);
    Ok(stack
        .with(b.reshape(moved, &replaced(&removed(&shape, axis), axis, &shape[axis] * &shape[axis + 1]))?))
}

/// Copies one tensor after another into its place.
fn join_ragged(b: &mut Builder, ragged: &Ragged, axis: usize) -> Result<Typed> {
    let shape = ragged.common_sizes(b, Some(axis))?;
    let length = b.shape(ragged.table).swap_remove(0);
    let state = vec![b.fill(b.dtype(ragged.data.value), &shape, 0.0)?, b.fill(DType::I64, &[], 0.0)?];
    let last = recur(b, &length, state, |b, position, state| {
        let Entry { start, shape: sizes } = ragged.entry(b, position)?;
        let sizes = replaced(&shape, axis, &sizes[axis]);
        let filled = b.sizes(state[1])?.remove(0);
        let whole = b.update(state[0], &sizes, |scope, whole, index| {
            let element = scope.read(ragged.data.value, &[start + flatten(index, &sizes)]);
            scope.store(whole, &replaced(index, axis, &index[axis] + &filled), Vec::new(), element);
        })?;
        Ok(vec![whole, b.from_elements(&[], &[filled + &sizes[axis]])?])
    })?;
    Ok(ragged.data.with(last[0]))
}

fn split_to_sequence(node: &Node, b: &mut Builder) -> Result<Sequence> {
    let x = node.typed(0)?;
    let shape = b.shape(x.value);
    let axis = node.axis_or("axis", 0, shape.len())?;
    let size = &shape[axis];
    let list = |b: &mut Builder, lengths: &[Expr]| {
        Ok(Sequence::List(cut(b, x.value, axis, lengths)?.into_iter().map(|part| x.with(part)).collect()))
    };
    let each = match node.optional(1) {
        Some(lengths) if b.rank(lengths) > 0 => {
            let count = b.count(lengths);
            let is_at_most = |limit: i64| count.as_const().is_some_and(|count| count <= limit);
            // A loop that is not written out would stack a list again in each iteration.
            if !is_at_most(MAX_UNROLLED)
                && let Some(each @ 1..) = b.repeated_integer(lengths)
            {
                // Dividing cannot wrap.
                b.require_equal(&size.div_floor(each), &count, |_| MISFIT.into())?;
                b.require([-size.modulo(each)], |_| MISFIT.into())?;
                return cut_evenly(b, x, axis, count, each.into());
            }
            if b.graph.is_constant(lengths) || is_at_most(MAX_PARTS) {
                let lengths = b.elements(lengths)?;
                return list(b, &lengths);
            }
            let bounds = running_total(b, lengths, size)?;
            return cut_ragged(b, x, axis, bounds);
        }
        Some(each) => integer(b, each)?,
        None if node.flag_or("keepdims", true)? => Expr::ONE,
        None => {
            let stack = Sequence::Stack(x.with(move_axis(b, x.value, axis, 0)?));
            let Some(count @ 0..=MAX_PARTS) = size.as_const() else { return Ok(stack) };
            return (0..count).map(|n| stack.at(b, &n.into())).collect::<Result<_>>().map(Sequence::List);
        }
    };
    let each = b.settle(&[each])?.swap_remove(0);
    b.require([&each - 1], |_| "needs parts of a positive size".into())?;
    let count = size.div_floor(&each);
    let rest = size - &count * &each;
    if let (Some(count @ 0..=MAX_PARTS), Some(rest)) = (count.as_const(), rest.as_const()) {
        return list(b, &[vec![each; count as usize], vec![rest.into(); usize::from(rest > 0)]].concat());
    }
    if rest != 0 {
        let ends = [size.div_ceil(&each) + 1];
        let bounds = b.compute(&ends, |scope, index| scope.index((&index[0] * &each).at_most(size)))?;
        return cut_ragged(b, x, axis, bounds);
    }
    cut_evenly(b, x, axis, count, each)
}

/// `count` parts of `x`, which have the size `each` along `axis`.
fn cut_evenly(b: &mut Builder, x: Typed, axis: usize, count: Expr, each: Expr) -> Result<Sequence> {
    let shape = b.shape(x.value);
    let parts = b.reshape(x.value, &inserted(&replaced(&shape, axis, each), axis, count))?;
    Ok(Sequence::Stack(x.with(move_axis(b, parts, axis, 0)?)))
}

/// The sums of the first 0, 1, 2 and so on of `lengths`, all of which must add up to `size`.
fn running_total(b: &mut Builder, lengths: Value, size: &Expr) -> Result<Value> {
    ensure!(b.dtype(lengths).is_signed(), "needs integers as the sizes of its parts");
    let count = b.count(lengths);
    let lengths = b.reshape(lengths, std::slice::from_ref(&count))?;
    let zeros = b.fill(DType::I64, &[&count + 1], 0.0)?;
    let totals = b.update(zeros, std::slice::from_ref(&count), |scope, totals, index| {
        let length = scope.index(scope.read(lengths, index).checked(&(size + 1), MISFIT));
        let total = (scope.read(totals, index) + length).min(scope.index(size + 1));
        scope.store(totals, &[&index[0] + 1], Vec::new(), total);
    })?;
    let total = b.compute(&[], |scope, _| scope.read(totals, &[count]))?;
    let total = b.sizes(total)?.remove(0);
    b.require_equal(&total, size, |_| MISFIT.into())?;
    Ok(totals)
}

/// The parts of `x` between neighbouring `bounds` along `axis`.
fn cut_ragged(b: &mut Builder, x: Typed, axis: usize, bounds: Value) -> Result<Sequence> {
    let shape = b.shape(x.value);
    let length = b.count(bounds) - 1;
    let across: Expr = removed(&shape, axis).iter().product();
    let table = Ragged::tabulate(b, &length, shape.len(), |scope, position| {
        let [start, end] = [0, 1].map(|side| scope.read(bounds, &[position + side]).as_index());
        inserted(&replaced(&shape, axis, end - &start), 0, start * &across)
    })?;
    let mut sizes: Vec<_> = shape.iter().cloned().map(Some).collect();
    sizes[axis] = None;
    let mut data = b.reshape(x.value, &[b.count(x.value)])?;
    // Along any axis but the outermost, the parts have to be pulled apart.
    if shape[..axis].iter().any(|size| *size != 1) {
        data = recur(b, &length, vec![data], |b, position, data| {
            let ends = b.slice(bounds, 0, position, &2.into())?;
            let ends = b.sizes(ends)?;
            let part = replaced(&shape, axis, (&ends[1] - &ends[0]).at_least(0));
            Ok(vec![b.update(data[0], &part, |scope, data, index| {
                let element = scope.read(x.value, &replaced(index, axis, &index[axis] + &ends[0]));
                scope.store(data, &[&ends[0] * &across + flatten(index, &part)], Vec::new(), element);
            })?])
        })?[0];
    }
    Ok(Sequence::Ragged(Ragged { data: x.with(data), table, sizes }))
}

fn sequence_map(node: &Node, b: &mut Builder) -> Result<Vec<Item>> {
    let graph = node.subgraph("body")?;
    let mut count = sequence(node)?.length(b);
    require_length("outputs in its body", &graph.output, node.output_count())?;
    for item in node.items() {
        if let Item::Sequence(other) = item {
            count =
                b.require_equal(&count, &other.length(b), |_| "maps sequences of different lengths".into())?;
        }
    }
    let apply = |b: &mut Builder, position: &Expr| -> Result<Vec<Typed>> {
        let argument = |item: &Item| match item {
            Item::Sequence(sequence) => sequence.at(b, position).map(Item::Tensor),
            other => Ok(other.clone()),
        };
        let arguments = node.items().iter().map(argument).collect::<Result<_>>()?;
        node.expand(b, graph, arguments, Some(position))?.iter().map(|item| item.of_one_rank(b)).collect()
    };
    if let (Sequence::List(list), true) = (sequence(node)?, count.as_const().is_some()) {
        let rows = (0..list.len()).map(|position| apply(b, &position.into())).collect::<Result<Vec<_>>>()?;
        let column = |n: usize| Item::Sequence(Sequence::List(rows.iter().map(|row| row[n]).collect()));
        return Ok((0..node.output_count()).map(column).collect());
    }

    let position = b.symbol(false);
    b.begin_region();
    let trial = apply(b, &position.into());
    b.end_region(Vec::new());
    if trial?.iter().flat_map(|tensor| b.shape(tensor.value)).all(|size| is_outer(b, &size, position)) {
        let stacks = loops::count(b, &count, Vec::new(), |b, position, _| {
            Ok(Yield::always(Vec::new(), apply(b, position)?.into_iter().map(Item::Tensor).collect()))
        })?;
        return stacks.iter().map(|stack| Ok(Item::Sequence(Sequence::Stack(stack.tensor()?)))).collect();
    }
    let empty = vec![Item::Sequence(Sequence::List(Vec::new())); node.output_count()];
    loops::count(b, &count, empty, |b, position, mut state| {
        for (item, tensor) in state.iter_mut().zip(apply(b, position)?) {
            if let Item::Sequence(sequence) = item {
                *sequence = sequence.insert(b, tensor, &sequence.length(b))?;
            }
        }
        Ok(Yield::always(state, Vec::new()))
    })
}
