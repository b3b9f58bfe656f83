//! Sequences and optionals, which exist only inside a graph.
//!
//! A sequence is a list of tensors for as long as its length and the positions in it are known when
//! compiling. Otherwise it is a stack, and a run fails if its tensors differ in shape.

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr, Tensor};

use super::Operator;
use super::axes::{checked_from_end, inserted, integer, removed, replaced, require_length};
use super::gather::take;
use super::loops::{self, Step, is_outer};
use super::shape::{join, move_axis};
use super::slice::cut;
use crate::onnx::{Error, Item, Node, Result, Sequence, Typed, normalize_axis};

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
    "SequenceLength" => |node, b| Ok(b.from_elements(&[], &[length(b, sequence(node)?)])?),
    "SequenceMap" => sequence_map,
    "SplitToSequence" => split_to_sequence,
};

/// The most equal parts that a tensor is cut into as a list. More stay a stack.
const MAX_PARTS: i64 = 256;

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

fn length(b: &Builder, sequence: &Sequence) -> Expr {
    match sequence {
        Sequence::List(list) => list.len().into(),
        Sequence::Stack(stack) => b.shape(stack.value).swap_remove(0),
    }
}

fn unsqueeze(b: &mut Builder, tensor: Typed, axis: usize) -> Result<Typed> {
    Ok(tensor.with(b.reshape(tensor.value, &inserted(&b.shape(tensor.value), axis, 1))?))
}

/// The `first_symbol` for [`to_stack`] where no size comes from inside a branch or a loop.
pub(super) const ALL_SYMBOLS: u32 = u32::MAX;

/// A sequence's tensors along a new first axis. An empty list takes its type and shape from `like`,
/// with 0 for sizes that use a symbol numbered `first_symbol` or later.
pub(super) fn to_stack(
    b: &mut Builder,
    sequence: &Sequence,
    like: &Sequence,
    first_symbol: u32,
) -> Result<Typed> {
    let (model, sizes) = match (sequence, like) {
        (Sequence::Stack(stack), _) => return Ok(*stack),
        (Sequence::List(list), _) if !list.is_empty() => {
            let slices = list.iter().map(|&tensor| unsqueeze(b, tensor, 0)).collect::<Result<Vec<_>>>()?;
            return join(b, &slices, 0).map_err(|error| {
                error.help("where only a run decides a sequence's length or a position in it, its tensors need one shape")
            });
        }
        (_, Sequence::Stack(stack)) => (*stack, removed(&b.shape(stack.value), 0)),
        (_, Sequence::List(list)) => {
            let first = *list.first().ok_or_else(|| Error::invalid("is given an empty sequence"))?;
            (first, b.shape(first.value))
        }
    };
    let sizes: Vec<Expr> =
        sizes.into_iter().map(|size| if is_outer(&size, first_symbol) { size } else { Expr::ZERO }).collect();
    Ok(model.with(b.fill(model.elem.storage(), &inserted(&sizes, 0, 0), 0.0)?))
}

/// `stack` with `slice` at `position`. Their sizes must agree, unless the stack is empty.
fn insert(b: &mut Builder, stack: Value, slice: Value, position: &Expr) -> Result<Value> {
    let (old, sizes) = (b.shape(stack), b.shape(slice));
    let unequal = old[1..].iter().zip(&sizes).map(|(size, new)| (size - new) * old[0].at_most(1));
    let holds: Vec<Expr> = unequal.flat_map(|gap| [-&gap, gap]).collect();
    b.require(holds.into_iter().chain([Expr::from(old.len() - 1).equals(sizes.len()) - 1]), |_| {
        "collects tensors that differ in shape, where only a run decides how many there are".into()
    })?;
    if old[1..] == sizes && *position == old[0] {
        let last = b.reshape(slice, &inserted(&sizes, 0, 1))?;
        return Ok(b.concat(&[stack, last], 0)?);
    }
    Ok(b.compute(&inserted(&sizes, 0, &old[0] + 1), |scope, index| {
        let after = &index[0] - position;
        let source = replaced(index, 0, &index[0] - after.step());
        let moved = scope.inside(stack, &source).into_iter().chain([-after.equals(0)]).collect();
        scope.when(moved, scope.read(stack, &source), scope.read(slice, &index[1..]))
    })?)
}

/// `stack` with `slice` at its end.
pub(super) fn append(b: &mut Builder, stack: Value, slice: Value) -> Result<Value> {
    insert(b, stack, slice, &b.shape(stack)[0])
}

/// The position in input `input`, or else `default`. It may lie `beyond` the last tensor by 0 or 1.
fn position(node: &Node, b: &mut Builder, input: usize, default: Expr, beyond: i32) -> Result<Expr> {
    let count = length(b, sequence(node)?);
    let given = node.optional(input).map_or(Ok(default), |given| integer(b, given))?;
    checked_from_end(b, &given, &count, &(&count + beyond))
}

fn element(b: &mut Builder, sequence: &Sequence, position: &Expr) -> Result<Typed> {
    if let (Sequence::List(list), Some(position)) = (sequence, position.as_const()) {
        return Ok(list[position as usize]);
    }
    let stack = to_stack(b, sequence, sequence, ALL_SYMBOLS)?;
    Ok(stack.with(take(b, stack.value, 0, &[], |_, _| position.clone())?))
}

fn sequence_at(node: &Node, b: &mut Builder) -> Result<Typed> {
    node.input(1)?;
    let position = position(node, b, 1, Expr::ZERO, 0)?;
    element(b, sequence(node)?, &position)
}

fn sequence_construct(node: &Node, _: &mut Builder) -> Result<Sequence> {
    Ok(Sequence::List(node.items().iter().map(Item::tensor).collect::<Result<_>>()?))
}

fn sequence_insert(node: &Node, b: &mut Builder) -> Result<Sequence> {
    let (old, tensor) = (sequence(node)?, node.typed(1)?);
    let position = position(node, b, 2, length(b, old), 1)?;
    if let (Sequence::List(list), Some(position)) = (old, position.as_const()) {
        let (front, back) = list.split_at(position as usize);
        return Ok(Sequence::List([front, &[tensor], back].concat()));
    }
    let stack = to_stack(b, old, &Sequence::List(vec![tensor]), ALL_SYMBOLS)?;
    Ok(Sequence::Stack(stack.with(insert(b, stack.value, tensor.value, &position)?)))
}

fn sequence_erase(node: &Node, b: &mut Builder) -> Result<Sequence> {
    let (old, position) = (sequence(node)?, position(node, b, 1, (-1).into(), 0)?);
    if let (Sequence::List(list), Some(position)) = (old, position.as_const()) {
        return Ok(Sequence::List([&list[..position as usize], &list[position as usize + 1..]].concat()));
    }
    let stack = to_stack(b, old, old, ALL_SYMBOLS)?;
    let rest =
        take(b, stack.value, 0, &[length(b, old) - 1], |_, index| &index[0] + (&index[0] - position).step())?;
    Ok(Sequence::Stack(stack.with(rest)))
}

fn concat_from_sequence(node: &Node, b: &mut Builder) -> Result<Typed> {
    let (sequence, axis, adds_axis) = (sequence(node)?, node.int("axis")?, node.flag_or("new_axis", false)?);
    if let (Sequence::List(list), false) = (sequence, adds_axis)
        && let Some(first) = list.first()
    {
        return join(b, list, normalize_axis(axis, b.rank(first.value))?);
    }
    let stack = to_stack(b, sequence, sequence, ALL_SYMBOLS)?;
    let axis = normalize_axis(axis, b.rank(stack.value) - usize::from(!adds_axis))?;
    let moved = move_axis(b, stack.value, 0, axis)?;
    if adds_axis {
        return Ok(stack.with(moved));
    }
    let shape = b.shape(moved);
    Ok(stack
        .with(b.reshape(moved, &replaced(&removed(&shape, axis), axis, &shape[axis] * &shape[axis + 1]))?))
}

fn split_to_sequence(node: &Node, b: &mut Builder) -> Result<Sequence> {
    let x = node.typed(0)?;
    let shape = b.shape(x.value);
    let axis = node.axis_or("axis", 0, shape.len())?;
    let list = |b: &mut Builder, lengths: &[Expr]| {
        Ok(Sequence::List(cut(b, x.value, axis, lengths)?.into_iter().map(|part| x.with(part)).collect()))
    };
    let each = match node.optional(1) {
        Some(lengths) if b.rank(lengths) > 0 => {
            let lengths = b.elements(lengths)?;
            return list(b, &lengths);
        }
        Some(each) => integer(b, each)?,
        None if node.flag_or("keepdims", true)? => Expr::ONE,
        None => {
            let stack = Sequence::Stack(x.with(move_axis(b, x.value, axis, 0)?));
            let Some(count @ 0..=MAX_PARTS) = shape[axis].as_const() else { return Ok(stack) };
            return (0..count)
                .map(|n| element(b, &stack, &n.into()))
                .collect::<Result<_>>()
                .map(Sequence::List);
        }
    };
    let each = b.settle(&[each])?.swap_remove(0);
    b.require([&each - 1], |_| "needs parts of a positive size".into())?;
    let count = shape[axis].div_floor(&each);
    let rest = &shape[axis] - &count * &each;
    if let (Some(count @ 0..=MAX_PARTS), Some(rest)) = (count.as_const(), rest.as_const()) {
        return list(b, &[vec![each; count as usize], vec![rest.into(); usize::from(rest > 0)]].concat());
    }
    b.require([-rest], |_| {
        "has a last part shorter than the rest, and their number is not fixed or is large".into()
    })?;
    let parts = b.reshape(x.value, &inserted(&replaced(&shape, axis, each), axis, count))?;
    Ok(Sequence::Stack(x.with(move_axis(b, parts, axis, 0)?)))
}

fn sequence_map(node: &Node, b: &mut Builder) -> Result<Vec<Sequence>> {
    let (graph, mut count) = (node.subgraph("body")?, length(b, sequence(node)?));
    require_length("outputs in its body", &graph.output, node.output_count())?;
    for item in node.items() {
        if let Item::Sequence(other) = item {
            count =
                b.require_equal(&count, &length(b, other), |_| "maps sequences of different lengths".into())?;
        }
    }
    let apply = |b: &mut Builder, position: &Expr| -> Result<Vec<Typed>> {
        let argument = |item: &Item| match item {
            Item::Sequence(sequence) => element(b, sequence, position).map(Item::Tensor),
            other => Ok(other.clone()),
        };
        let arguments = node.items().iter().map(argument).collect::<Result<_>>()?;
        node.expand(b, graph, arguments, Some(position))?.iter().map(Item::tensor).collect()
    };
    if let (Sequence::List(list), true) = (sequence(node)?, count.as_const().is_some()) {
        let rows = (0..list.len()).map(|position| apply(b, &position.into())).collect::<Result<Vec<_>>>()?;
        return Ok((0..node.output_count())
            .map(|n| Sequence::List(rows.iter().map(|row| row[n]).collect()))
            .collect());
    }
    let stacks = loops::count(b, &count, Vec::new(), |b, position, _| {
        Ok(Step::always(Vec::new(), apply(b, position)?))
    })?;
    stacks.iter().map(|stack| stack.tensor().map(Sequence::Stack)).collect()
}
