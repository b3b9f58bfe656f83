//! A model's inputs and outputs, as its file declares them and as the options pin them.

use olc_ir::graph::{Builder, Graph, Port, Value};
use olc_ir::{Expr, Tensor};
use olc_runtime::abi::MAX_RANK;
use rustc_hash::{FxHashMap, FxHashSet};

use super::frame::Frame;
use super::proto::{Dimension, GraphProto, TensorTypeProto, ValueInfoProto};
use super::{ElemType, Error, ImportOptions, Item, Result, TensorData, Typed, order, packing};

fn check_rank(rank: usize) -> Result<()> {
    if rank > MAX_RANK {
        return Err(Error::unsupported(format!(
            "has rank {rank}, and the limit for inputs and outputs is {MAX_RANK}"
        )));
    }
    Ok(())
}

fn tensor_type(info: &ValueInfoProto) -> Option<&TensorTypeProto> {
    info.r#type.as_ref()?.tensor_type.as_ref()
}

pub(super) fn declared_dims(info: &ValueInfoProto) -> Option<&[Dimension]> {
    Some(&tensor_type(info)?.shape.as_ref()?.dim)
}

fn fixed_size(dim: &Dimension) -> Option<usize> {
    dim.dim_value?.try_into().ok()
}

/// Some converters write `?` for every open dimension, which does not make them equal.
fn dim_name(dim: &Dimension) -> Option<&str> {
    dim.dim_param.as_deref().filter(|name| !["", "?", "-1", "None"].contains(name))
}

fn describe_dims(dims: &[Dimension]) -> String {
    let size = |dim| {
        fixed_size(dim).map_or_else(|| dim_name(dim).unwrap_or("?").to_owned(), |size| size.to_string())
    };
    format!("[{}]", dims.iter().map(size).collect::<Vec<_>>().join(", "))
}

/// The error for an option that names something that the model lacks.
fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let mut seen = FxHashSet::default();
    let known: Vec<_> =
        known.into_iter().filter(|name| seen.insert(*name)).map(|name| format!("\"{name}\"")).collect();
    let help =
        if known.is_empty() { "it has none".to_owned() } else { format!("it has {}", known.join(", ")) };
    Error::usage(format!("the model has no {what} \"{name}\"")).help(help)
}

/// The size of each named dimension: a constant if it is pinned, and else a symbol.
#[derive(Default)]
struct Dimensions<'a>(FxHashMap<&'a str, Expr>);

impl<'a> Dimensions<'a> {
    /// Takes the sizes of an input's named dimensions from a shape that it is given.
    fn pin(&mut self, dims: &'a [Dimension], shape: &[usize]) -> Result<()> {
        let misfit =
            || Error::usage(format!("has shape {}, and cannot be given {shape:?}", describe_dims(dims)));
        if dims.len() != shape.len() {
            return Err(misfit());
        }
        for (dim, &size) in dims.iter().zip(shape) {
            match (fixed_size(dim), dim_name(dim)) {
                (Some(fixed), _) if fixed != size => return Err(misfit()),
                (None, Some(name)) if *self.0.entry(name).or_insert(size.into()) != size as i64 => {
                    return Err(misfit().help(format!("\"{name}\" is already pinned to {}", self.0[name])));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn shape(&mut self, graph: &mut Graph, input: &'a ValueInfoProto) -> Result<Vec<Expr>> {
        let dims = declared_dims(input).ok_or_else(|| {
            Error::unsupported("has no declared rank")
                .help(format!("give it a shape with --input-shape {}=...", input.name))
        })?;
        let size = |(axis, dim)| match (fixed_size(dim), dim_name(dim)) {
            (Some(size), _) => size.into(),
            (_, Some(name)) => {
                self.0.entry(name).or_insert_with(|| graph.add_symbol(name, false).into()).clone()
            }
            _ => graph.add_symbol(format!("{}[{axis}]", input.name), false).into(),
        };
        Ok(dims.iter().enumerate().map(size).collect())
    }
}

/// `given` as the type that its input declares. A lone number also takes the input's rank.
fn fit_constant(input: &ValueInfoProto, given: &TensorData) -> Result<TensorData> {
    let elem = tensor_type(input)
        .map_or(Ok(given.elem), |declared| ElemType::supported(declared.elem_type.into()))?;
    let mut data = given.clone();
    if let (true, Some(dims)) = (data.tensor.shape.is_empty(), declared_dims(input)) {
        data.tensor.shape = vec![1; dims.len()];
    }
    if elem == data.elem {
        return Ok(data);
    }
    let (old, dtype) = (&data.tensor, elem.storage());
    let new =
        Tensor::from_numbers(dtype, &old.shape, (0..old.len()).map(|n| old.get(n).cast(old.dtype, dtype)));
    if !(elem.is_native() && data.elem.is_native() && (dtype.is_float() || new.floats().eq(old.floats()))) {
        return Err(Error::usage(format!(
            "has type {elem}, which cannot hold the {} that it is given",
            data.elem
        )));
    }
    Ok(new.into())
}

fn add_input(b: &mut Builder, input: &ValueInfoProto, shape: Vec<Expr>) -> Result<Typed> {
    let elem = ElemType::supported(tensor_type(input).map_or(0, |declared| declared.elem_type).into())?;
    check_rank(shape.len())?;
    let outer = if elem.is_packed() { vec![packing::packed_size(elem, &shape)] } else { shape.clone() };
    let port = b.placeholder(elem.outer_storage(), outer)?;
    let value = if elem.is_packed() { packing::unpack(b, port, elem, &shape)? } else { port };
    b.graph.inputs.push(Port {
        name: input.name.clone(),
        code: elem.code(),
        shape,
        value: port,
        labels: None,
    });
    Ok(Typed { value, elem })
}

/// Makes a port or a constant of each input. One that has an initializer is left to that, unless it is bound.
pub(super) fn define_inputs<'m>(
    b: &mut Builder,
    frame: &mut Frame<'m>,
    graph: &'m GraphProto,
    options: &'m ImportOptions,
) -> Result<()> {
    let mut taken: FxHashSet<&String> =
        order::initializer_names(graph).filter(|name| !options.constants.contains_key(*name)).collect();
    let inputs: Vec<&ValueInfoProto> = graph.input.iter().filter(|input| taken.insert(&input.name)).collect();
    let names = || inputs.iter().map(|input| &*input.name);
    let dim_names = || inputs.iter().filter_map(|input| declared_dims(input)).flatten().filter_map(dim_name);
    let mut given = options.input_shapes.keys().chain(options.constants.keys());
    if let Some(name) = given.find(|name| !names().any(|own| own == *name)) {
        return Err(unknown("input", name, names()));
    }
    if let Some(name) = options.dims.keys().find(|name| !dim_names().any(|own| own == *name)) {
        return Err(unknown("open dimension", name, dim_names()));
    }

    let about = |input: &ValueInfoProto, error: Error| error.about(format!("input \"{}\"", input.name));
    let mut dimensions =
        Dimensions(options.dims.iter().map(|(name, &size)| (&**name, size.into())).collect());
    let mut open = Vec::new();
    for &input in &inputs {
        let mut bind = || -> Result<()> {
            let constant =
                options.constants.get(&input.name).map(|given| fit_constant(input, given)).transpose()?;
            let shapes = options
                .input_shapes
                .get(&input.name)
                .into_iter()
                .chain(constant.iter().map(|c| &c.tensor.shape));
            for shape in shapes {
                declared_dims(input).map_or(Ok(()), |dims| dimensions.pin(dims, shape))?;
            }
            match constant {
                Some(constant) => frame.define(&input.name, Item::Tensor(constant.define(b)?)),
                None => open.push(input),
            }
            Ok(())
        };
        bind().map_err(|error| about(input, error))?;
    }
    for input in open {
        let shape = match options.input_shapes.get(&input.name) {
            _ if tensor_type(input).is_none() => {
                Err(Error::unsupported("is not a tensor, and a compiled model takes only tensors"))
            }
            Some(shape) => Ok(shape.iter().map(|&size| size.into()).collect()),
            None => dimensions.shape(&mut b.graph, input),
        };
        let tensor =
            shape.and_then(|shape| add_input(b, input, shape)).map_err(|error| about(input, error))?;
        frame.define(&input.name, Item::Tensor(tensor));
    }
    Ok(())
}

/// Makes a port of each output. What the file declares of their shapes is often stale, and is not read.
pub(super) fn define_outputs(b: &mut Builder, graph: &GraphProto, items: Vec<Item>) -> Result<()> {
    for (output, item) in graph.output.iter().zip(items) {
        let mut port = || {
            let Item::Tensor(Typed { value, elem }) = item else {
                return Err(Error::unsupported(format!(
                    "is {}, and a compiled model gives only tensors",
                    item.kind()
                )));
            };
            let shape = b.shape(value);
            check_rank(shape.len())?;
            let value = match elem {
                ElemType::String => b.without_nulls(value)?,
                _ if elem.is_packed() => packing::pack(b, value, elem)?,
                _ => value,
            };
            Ok(Port { name: output.name.clone(), code: elem.code(), shape, value, labels: None })
        };
        let port = port().map_err(|error| error.about(format!("output \"{}\"", output.name)))?;
        b.graph.outputs.push(port);
    }
    Ok(())
}

/// Records the state pairs that the options name, and then those that operators have `found`.
pub(super) fn pair_state(
    graph: &mut Graph,
    named: &[(String, String)],
    found: &[(Value, Value)],
) -> Result<()> {
    let position = |what: &str, ports: &[Port], name: &str| {
        let position = ports.iter().position(|port| port.name == name);
        position.ok_or_else(|| unknown(what, name, ports.iter().map(|port| &*port.name)))
    };
    let is_free = |state: &[(usize, usize)], pair: (usize, usize)| {
        state.iter().all(|own| own.0 != pair.0 && own.1 != pair.1)
    };
    for (past, present) in named {
        let pair = (position("input", &graph.inputs, past)?, position("output", &graph.outputs, present)?);
        let (input, output) = (&graph.inputs[pair.0], &graph.outputs[pair.1]);
        let problem = if (input.code, input.shape.len()) != (output.code, output.shape.len()) {
            "they differ in type or rank"
        } else if !is_free(&graph.state, pair) {
            "one of them is in another pair"
        } else {
            graph.state.push(pair);
            continue;
        };
        return Err(Error::usage(format!("\"{past}\" and \"{present}\" cannot be one state: {problem}")));
    }
    for &(past, present) in found {
        let holding = |ports: &[Port], value| ports.iter().position(|port| port.value == value);
        let pair = holding(&graph.inputs, past).zip(holding(&graph.outputs, present));
        graph.state.extend(pair.filter(|&pair| is_free(&graph.state, pair)));
    }
    Ok(())
}
