//! A model's outputs, and those of them that share a buffer with an input.

use olc_ir::Expr;
use olc_ir::graph::{Builder, Graph, Port, Value};

use super::{DATA, TABLE, part, unknown};
use crate::model::Model;
use crate::proto::GraphProto;
use crate::values::flow::Padded;
use crate::values::{check_port_rank, packing};
use crate::{ElemType, Error, Item, Result, Sequence, StatePair, Typed};

/// The variant of a state's next value that has the `rank` of its input. A run that gives another fails.
fn of_state_rank(b: &mut Builder, next: Item, rank: usize) -> Result<Item> {
    if !matches!(next, Item::Variants(_)) {
        return Ok(next);
    }
    next.map(b, |b, item| match b.rank(item.tensor()?.value) {
        own if own == rank => Ok(item),
        own => Err(Error::usage(format!("gives a state of rank {own}, and its input has rank {rank}"))),
    })
}

fn add_output(b: &mut Builder, name: String, Typed { value, elem }: Typed, absent: Vec<Expr>) -> Result<()> {
    let shape = b.shape(value);
    check_port_rank(shape.len())?;
    let value = match elem {
        ElemType::String => b.without_nulls(value)?,
        _ if elem.is_packed() => packing::pack(b, value, elem)?,
        _ => value,
    };
    let packed_bits = elem.is_packed().then(|| elem.bits() as u8);
    b.graph.outputs.push(Port { name, code: elem.code(), shape, value, packed_bits, labels: None, absent });
    Ok(())
}

/// The tensors that hold a sequence, with the names of their ports.
fn parts(b: &mut Builder, name: &str, sequence: Sequence) -> Result<Vec<(String, Typed)>> {
    if let Sequence::List(list) = sequence {
        return Ok(list
            .into_iter()
            .enumerate()
            .map(|(position, each)| (part(name, position), each))
            .collect());
    }
    let ragged = sequence.to_ragged(b)?;
    let table = Typed { value: ragged.table, elem: ElemType::I64 };
    Ok(vec![(part(name, DATA), ragged.data), (part(name, TABLE), table)])
}

/// Makes a port of each output. What the file declares of their shapes is often stale, and is not read.
pub(crate) fn define_outputs(
    b: &mut Builder,
    model: &Model,
    graph: &GraphProto,
    items: Vec<Item>,
) -> Result<()> {
    for (output, item) in graph.output.iter().zip(items) {
        let name = &output.name;
        define_output(b, model, name, item).map_err(|error| error.about(format!("output \"{name}\"")))?;
    }
    Ok(())
}

fn define_output(b: &mut Builder, model: &Model, name: &str, mut item: Item) -> Result<()> {
    let pair = model.options.state.iter().find(|pair| pair.present == name);
    if let Some(past) = pair.and_then(|pair| b.graph.inputs.iter().find(|port| port.name == pair.past)) {
        let rank = past.shape.len();
        item = of_state_rank(b, item, rank)?;
    }
    let takes_containers = model.options.feed.is_some();
    let Padded { item, absent } = Padded::of(b, item)?;
    match item {
        Item::Tensor(tensor) => {
            let tensor = model.last_token.of_output(b, name, tensor)?;
            let whole = model.appended.borrow().whole_output(name);
            add_output(b, name.into(), tensor.with(whole.unwrap_or(tensor.value)), absent)
        }
        Item::Sequence(sequence) if takes_containers => parts(b, name, sequence)?
            .into_iter()
            .try_for_each(|(name, tensor)| add_output(b, name, tensor, Vec::new())),
        Item::Absent if takes_containers => Ok(()),
        other => {
            Err(Error::unsupported(format!("is {}, and a compiled model gives only tensors", other.kind())))
        }
    }
}

/// Records the state pairs that the options name, and then those that operators have `found`.
pub fn pair_state(graph: &mut Graph, named: &[StatePair<String>], found: &[StatePair<Value>]) -> Result<()> {
    let position = |what: &str, ports: &[Port], name: &str| {
        let position = ports.iter().position(|port| port.name == name);
        position.ok_or_else(|| unknown(what, name, ports.iter().map(|port| &*port.name)))
    };
    let is_free = |state: &[(usize, usize)], pair: (usize, usize)| {
        state.iter().all(|own| own.0 != pair.0 && own.1 != pair.1)
    };
    for StatePair { past, present } in named {
        let pair = (position("input", &graph.inputs, past)?, position("output", &graph.outputs, present)?);
        let input = &graph.inputs[pair.0];
        let output = &graph.outputs[pair.1];
        let problem = if input.code != output.code || input.shape.len() != output.shape.len() {
            "they differ in type or rank"
        } else if !is_free(&graph.state, pair) {
            "one of them is in another pair"
        } else {
            graph.state.push(pair);
            continue;
        };
        return Err(Error::usage(format!("\"{past}\" and \"{present}\" cannot be one state: {problem}")));
    }
    for &StatePair { past, present } in found {
        let holding = |ports: &[Port], value| ports.iter().position(|port| port.value == value);
        let pair = holding(&graph.inputs, past).zip(holding(&graph.outputs, present));
        graph.state.extend(pair.filter(|&pair| is_free(&graph.state, pair)));
    }
    Ok(())
}
