//! Loop and Scan.

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr, Tensor};

use super::{MAX_UNROLLED, condition};
use crate::ops::common::axes::{integer, replaced, require_length};
use crate::ops::common::loops::{self, Yield};
use crate::ops::movement::gather::take;
use crate::ops::movement::shape::move_axis;
use crate::proto::{GraphProto, ValueInfoProto};
use crate::{ElemType, Error, Item, Node, Result, Sequence, Typed, normalize_axis};

/// Splits a body's outputs into `carried` items of state, and tensors to stack.
fn step(go: Expr, mut state: Vec<Item>, carried: usize) -> Yield {
    Yield { go, scanned: state.split_off(carried), state }
}

fn require_outputs(body: &GraphProto, least: usize) -> Result<()> {
    ensure!(
        body.output.len() >= least,
        "needs a body with at least {least} outputs, not {}",
        body.output.len()
    );
    Ok(())
}

pub fn repeat(node: &Node, b: &mut Builder) -> Result<Vec<Item>> {
    let graph = node.subgraph("body")?;
    let state = node.items().get(2..).unwrap_or_default().to_vec();
    require_outputs(graph, 1 + state.len())?;
    let trips = node.optional(0).map(|trips| integer(b, trips)).transpose()?;
    let go = if node.optional(1).is_some() { condition(b, node.typed(1)?)? } else { Expr::ONE };
    // Some bodies declare the iteration's number and the condition as vectors of one element.
    let shape = |position: usize| {
        let rank = graph.input.get(position).and_then(ValueInfoProto::dims).map_or(0, <[_]>::len);
        vec![1; rank.min(1)]
    };
    let body = |b: &mut Builder, iteration: &Expr, state: Vec<Item>| {
        let number = Typed {
            value: b.from_elements(&shape(0), std::slice::from_ref(iteration))?,
            elem: ElemType::I64,
        };
        let going =
            Typed { value: b.constant(Tensor::from_ints(DType::Bool, &shape(1), [1])), elem: ElemType::Bool };
        let carried = state.len();
        let arguments = [vec![Item::Tensor(number), Item::Tensor(going)], state].concat();
        let mut outputs = node.expand(b, graph, arguments, Some(iteration))?;
        let again = match outputs.remove(0) {
            again @ Item::Variants(_) => again.map(b, |b, again| {
                let again = again.tensor()?;
                Ok(Item::Tensor(again.with(b.reshape(again.value, &[])?)))
            })?,
            again => again,
        };
        Ok(step(condition(b, again.tensor()?)?, outputs, carried))
    };
    let is_structured = state.iter().any(|item| !matches!(item, Item::Tensor(_)));
    if let Some(trips @ 1..=MAX_UNROLLED) =
        trips.as_ref().and_then(Expr::as_const).filter(|_| is_structured && go == 1)
    {
        b.begin_region();
        let unrolled = unroll(b, trips, state.clone(), body);
        if let Ok(Some(outputs)) = unrolled {
            b.merge_region();
            return Ok(outputs);
        }
        b.end_region(Vec::new());
        unrolled?;
    }
    // An inner loop often reads what the outer one has collected, which is nothing at first.
    let may_be_idle = !node.iterations().is_empty() || trips == Some(Expr::ZERO);
    let has_scan_outputs = graph.output.len() > 1 + state.len();
    match loops::repeat(b, trips.as_ref(), &go, state.clone(), body) {
        Err(error) if error.misfit && may_be_idle && !has_scan_outputs => {
            let runs = trips.map_or(go.clone(), |trips| trips.at_least(0).at_most(go));
            let idle = b.require([-runs], |_| format!("cannot run its body: {}", error.message));
            idle.map(|()| state).map_err(|_| error)
        }
        outputs => outputs,
    }
}

/// Writes out each iteration, which keeps sequences as lists. It gives up if a run decides when to stop,
/// or the rank of a scan output.
fn unroll(
    b: &mut Builder,
    trips: i64,
    mut state: Vec<Item>,
    body: impl Fn(&mut Builder, &Expr, Vec<Item>) -> Result<Yield>,
) -> Result<Option<Vec<Item>>> {
    let mut scanned: Vec<Vec<Typed>> = Vec::new();
    for iteration in 0..trips {
        let step = body(b, &iteration.into(), state)?;
        scanned.resize(step.scanned.len(), Vec::new());
        for (list, slice) in scanned.iter_mut().zip(step.scanned) {
            let Item::Tensor(slice) = slice else { return Ok(None) };
            list.push(slice);
        }
        state = step.state;
        match step.go.as_const() {
            Some(0) => break,
            Some(_) => {}
            None => return Ok(None),
        }
    }
    for list in scanned.into_iter().map(Sequence::List) {
        state.push(Item::Tensor(list.to_stack(b)?));
    }
    Ok(Some(state))
}

/// An attribute with an integer for each of `count` inputs or outputs, which is 0 by default.
fn each(node: &Node, name: &str, count: usize) -> Result<Vec<i64>> {
    let list = node.ints(name)?.map_or_else(|| vec![0; count], <[_]>::to_vec);
    require_length(name, &list, count)?;
    Ok(list)
}

/// The size that tensors share, each along an axis of its own.
fn shared_length(b: &mut Builder, along: impl IntoIterator<Item = (Typed, usize)>) -> Result<Expr> {
    let mut length = None;
    for (tensor, axis) in along {
        let own = b.shape(tensor.value).swap_remove(axis);
        length = Some(b.require_equal(length.as_ref().unwrap_or(&own), &own, |_| {
            "scans tensors of different lengths".into()
        })?);
    }
    length.ok_or_else(|| Error::invalid("has nothing to scan"))
}

fn slice_at(b: &mut Builder, tensor: Typed, axis: usize, position: Expr) -> Result<Item> {
    Ok(Item::Tensor(tensor.with(take(b, tensor.value, axis, &[], |_, _| position)?)))
}

pub fn scan(node: &Node, b: &mut Builder) -> Result<Vec<Item>> {
    if node.opset() >= 9 {
        return scan_one(node, b, node.items(), "scan_input_directions");
    }
    // The first form of Scan has a batch axis on every input and output.
    if node.optional(0).is_some() {
        return Err(
            Error::unsupported("has sequence lengths, which olc lacks").help("convert the model to opset 9")
        );
    }
    let inputs = (1..node.items().len()).map(|position| node.typed(position)).collect::<Result<Vec<_>>>()?;
    inputs.iter().try_for_each(|input| normalize_axis(0, b.rank(input.value)).map(drop))?;
    let batch = shared_length(b, inputs.iter().map(|&input| (input, 0)))?;
    loops::count(b, &batch, Vec::new(), |b, row, _| {
        let rows =
            inputs.iter().map(|&input| slice_at(b, input, 0, row.clone())).collect::<Result<Vec<_>>>()?;
        Ok(step(Expr::ONE, scan_one(node, b, &rows, "directions")?, 0))
    })
}

fn scan_one(node: &Node, b: &mut Builder, inputs: &[Item], directions: &str) -> Result<Vec<Item>> {
    let graph = node.subgraph("body")?;
    let count = node.int("num_scan_inputs")?;
    let carried = usize::try_from(count).ok().and_then(|count| inputs.len().checked_sub(count));
    let carried =
        carried.ok_or_else(|| Error::invalid(format!("cannot scan {count} of {} inputs", inputs.len())))?;
    require_outputs(graph, carried)?;
    let (state, scanned) = inputs.split_at(carried);
    let mut along = Vec::new();
    for (input, axis) in scanned.iter().zip(each(node, "scan_input_axes", scanned.len())?) {
        along.push((input.tensor()?, normalize_axis(axis, b.rank(input.tensor()?.value))?));
    }
    let length = shared_length(b, along.iter().copied())?;
    let reversed = each(node, directions, scanned.len())?;
    let mut outputs = loops::count(b, &length, state.to_vec(), |b, iteration, mut arguments| {
        for (&(tensor, axis), &reversed) in along.iter().zip(&reversed) {
            arguments.push(slice_at(
                b,
                tensor,
                axis,
                if reversed != 0 { &length - 1 - iteration } else { iteration.clone() },
            )?);
        }
        Ok(step(Expr::ONE, node.expand(b, graph, arguments, Some(iteration))?, carried))
    })?;
    let stacks = &mut outputs[carried..];
    let layouts = each(node, "scan_output_axes", stacks.len())?.into_iter().zip(each(
        node,
        "scan_output_directions",
        stacks.len(),
    )?);
    for (output, (axis, reversed)) in stacks.iter_mut().zip(layouts) {
        if axis != 0 || reversed != 0 {
            *output = output.map(b, |b, stack| {
                let stack = stack.tensor()?;
                let value = arrange(b, stack.value, axis, reversed != 0)?;
                Ok(Item::Tensor(stack.with(value)))
            })?;
        }
    }
    Ok(outputs)
}

/// A stack with its first axis moved to `axis`.
fn arrange(b: &mut Builder, mut stack: Value, axis: i64, reversed: bool) -> Result<Value> {
    let shape = b.shape(stack);
    if reversed {
        stack = b.compute(&shape, |scope, index| {
            scope.read(stack, &replaced(index, 0, &shape[0] - 1 - &index[0]))
        })?;
    }
    move_axis(b, stack, 0, normalize_axis(axis, shape.len())?)
}
