//! A model's inputs, as its file declares them and as the options pin them.

use olc_ir::graph::{Builder, Port};
use olc_ir::{Expr, SizeRange, Sym, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};
use std::num::NonZeroU16;

use super::{DATA, TABLE, part, unknown};
use crate::file::order;
use crate::frame::Frame;
use crate::model::named_dims::NamedDims;
use crate::model::{Model, PAGES, TABLE_LENGTH};
use crate::proto::{Dimension, GraphProto, TensorTypeProto, TypeProto, ValueInfoProto};
use crate::values::sequence::Ragged;
use crate::values::{check_port_rank, packing};
use crate::{ElemType, Error, ImportOptions, Item, Result, Sequence, TensorData, Typed};

/// An input of so many dimensions, of which two or more after the first are open, is taken to be an image with such sides.
const IMAGE_RANK: usize = 4;
const IMAGE_SIDE: u16 = 512;

fn describe_dims(dims: &[Dimension]) -> String {
    let size = |dim: &Dimension| {
        dim.fixed_size().map_or_else(|| dim.name().unwrap_or("?").to_owned(), |size| size.to_string())
    };
    format!("[{}]", dims.iter().map(size).collect::<Vec<_>>().join(", "))
}

/// What options call an open dimension. One that the file does not name is called as in `x[2]`.
fn option_name(input: &ValueInfoProto, axis: usize, dim: &Dimension) -> String {
    dim.name().map_or_else(|| format!("{}[{axis}]", input.name), String::from)
}

/// Refuses options for dimensions that `inputs` lack, and ranges that have no size.
fn check_dim_options(inputs: &[&ValueInfoProto], options: &ImportOptions) -> Result<()> {
    let mut names = Vec::new();
    for input in inputs {
        let dims = input.dims().unwrap_or_default().iter().enumerate();
        let open = dims.filter(|(_, dim)| dim.fixed_size().is_none() || dim.name().is_some());
        names.extend(open.map(|(axis, dim)| option_name(input, axis, dim)));
    }
    let is_paging = |name: &str| options.cache.page_size.is_some() && [PAGES, TABLE_LENGTH].contains(&name);
    let mut given = options.dims.keys().chain(options.ranges.keys().filter(|name| !is_paging(name)));
    if let Some(name) = given.find(|name| !names.contains(name)) {
        return Err(unknown("open dimension", name, names.iter().map(String::as_str)));
    }
    options.ranges.keys().try_for_each(|name| options.range(name).map(drop))
}

/// What the options say of the open dimensions.
struct Dimensions<'a> {
    options: &'a ImportOptions,
    /// The named ones in the shapes that inputs are given, with no size if they disagree.
    implied: FxHashMap<&'a str, Option<usize>>,
}

impl<'a> Dimensions<'a> {
    /// Takes the sizes of an input's named dimensions from a shape that it is given.
    fn pin(&mut self, input: &'a ValueInfoProto, shape: &[usize]) -> Result<()> {
        let Some(dims) = input.dims() else { return Ok(()) };
        let misfit =
            || Error::usage(format!("has shape {}, and cannot be given {shape:?}", describe_dims(dims)));
        if dims.len() != shape.len() {
            return Err(misfit());
        }
        for (axis, (dim, &size)) in dims.iter().zip(shape).enumerate() {
            match dim.fixed_size() {
                Some(fixed) if fixed != size => return Err(misfit()),
                Some(_) => continue,
                None => {}
            }
            let name = option_name(input, axis, dim);
            if let Some(pinned) = self.options.dims.get(&name).filter(|&&pinned| pinned != size) {
                return Err(misfit().help(format!("\"{name}\" is already pinned to {pinned}")));
            }
            let range = self.options.range(&name)?;
            if !range.contains(size.try_into().unwrap_or(i64::MAX)) {
                return Err(misfit().help(format!("\"{name}\" must be {}", range.in_words())));
            }
            if let Some(name) = dim.name() {
                self.implied.entry(name).or_insert(Some(size)).take_if(|other| *other != size);
            }
        }
        Ok(())
    }

    fn shape(&self, b: &mut Builder, symbols: &mut NamedDims, input: &ValueInfoProto) -> Result<Vec<Expr>> {
        let dims = input.dims().ok_or_else(|| {
            Error::unsupported("has no declared rank")
                .help(format!("give it a shape with --input-shape {}=...", input.name))
        })?;
        let is_image = dims.len() >= IMAGE_RANK
            && dims[1..].iter().filter(|dim| dim.fixed_size().is_none()).count() >= 2;
        let size = |(axis, dim): (usize, &Dimension)| -> Result<Expr> {
            let name = option_name(input, axis, dim);
            let pinned = self.options.dims.get(&name).copied().or_else(|| *self.implied.get(dim.name()?)?);
            if let Some(size) = dim.fixed_size().or(pinned) {
                return Ok(size.into());
            }
            let range = self.options.range(&name)?;
            let guess = NonZeroU16::new(if is_image && axis > 0 { IMAGE_SIDE } else { 0 });
            Ok(match dim.name() {
                _ if range.most() == Some(range.least()) => range.least().into(),
                Some(name) => symbols.symbol(b, &input.name, name, range, guess).into(),
                None => Sym { guess, ..b.graph.add_size(name, range) }.into(),
            })
        };
        dims.iter().enumerate().map(size).collect()
    }
}

/// `given` as the type that its input declares. A lone number also takes the input's rank.
fn fit_constant(input: &ValueInfoProto, given: &TensorData) -> Result<TensorData> {
    let elem = input
        .tensor_type()
        .map_or(Ok(given.elem), |declared| ElemType::supported(declared.elem_type.into()))?;
    let mut data = given.clone();
    if let (true, Some(dims)) = (data.tensor.shape.is_empty(), input.dims()) {
        data.tensor.shape = vec![1; dims.len()];
    }
    if elem == data.elem {
        return Ok(data);
    }
    let old = &data.tensor;
    let dtype = elem.storage();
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

fn add_input(b: &mut Builder, name: String, elem: ElemType, shape: Vec<Expr>) -> Result<Typed> {
    check_port_rank(shape.len())?;
    let outer = if elem.is_packed() { vec![packing::packed_size(elem, &shape)] } else { shape.clone() };
    let port = b.placeholder(elem.outer_storage(), outer)?;
    let value = if elem.is_packed() { packing::unpack(b, port, elem, &shape)? } else { port };
    b.graph.inputs.push(Port {
        name,
        code: elem.code(),
        shape,
        value: port,
        packed_bits: elem.is_packed().then(|| elem.bits() as u8),
        labels: None,
        absent: Vec::new(),
    });
    Ok(Typed { value, elem })
}

/// Takes a sequence as the two tensors of a [`Ragged`] one.
fn add_sequence(b: &mut Builder, name: &str, each: &TensorTypeProto) -> Result<Sequence> {
    let dims = &each.shape.as_ref().ok_or_else(|| Error::unsupported("has no declared rank"))?.dim;
    let mut size = |what: &str| Expr::from(b.graph.add_size(format!("{name}.{what}"), SizeRange::ANY));
    let elements = vec![size("elements")];
    let rows = vec![size("length"), (dims.len() + 1).into()];
    let data = add_input(b, part(name, DATA), ElemType::supported(each.elem_type.into())?, elements)?;
    let table = add_input(b, part(name, TABLE), ElemType::I64, rows)?.value;
    let sizes = dims.iter().map(|dim| dim.fixed_size().map(Expr::from)).collect();
    Ok(Sequence::Ragged(Ragged { data, table, sizes }))
}

/// Makes a port or a constant of each input. One that has an initializer is left to that, unless it is bound.
pub(crate) fn define_inputs<'m>(
    b: &mut Builder,
    frame: &mut Frame<'m>,
    graph: &'m GraphProto,
    options: &'m ImportOptions,
) -> Result<()> {
    let mut taken: FxHashSet<&String> =
        order::initializer_names(graph).filter(|name| !options.constants.contains_key(*name)).collect();
    let inputs: Vec<&ValueInfoProto> = graph.input.iter().filter(|input| taken.insert(&input.name)).collect();
    let names = || inputs.iter().map(|input| &*input.name);
    let mut given = options.input_shapes.keys().chain(options.constants.keys());
    if let Some(name) = given.find(|name| !names().any(|own| own == *name)) {
        return Err(unknown("input", name, names()));
    }
    check_dim_options(&inputs, options)?;

    let about = |input: &ValueInfoProto, error: Error| error.about(format!("input \"{}\"", input.name));
    let mut dimensions = Dimensions { options, implied: FxHashMap::default() };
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
                dimensions.pin(input, shape)?;
            }
            match constant {
                Some(constant) => frame.define(&input.name, Item::Tensor(constant.define(b)?)),
                None => open.push(input),
            }
            Ok(())
        };
        bind().map_err(|error| about(input, error))?;
    }
    if !options.outputs.is_empty() {
        let outputs: Vec<&str> = options.outputs.iter().map(String::as_str).collect();
        let used = order::order(&graph.node, &outputs)?.used;
        open.retain(|input| used.contains(input.name.as_str()));
    }
    for input in open {
        let item = open_input(b, frame.model, &dimensions, input).map_err(|error| about(input, error))?;
        frame.define(&input.name, item);
    }
    frame.model.appended.borrow_mut().add_length_inputs(b)
}

/// Makes the ports of an input that each run gives.
fn open_input(
    b: &mut Builder,
    model: &Model,
    dimensions: &Dimensions,
    input: &ValueInfoProto,
) -> Result<Item> {
    let options = model.options;
    let each = input.r#type.as_ref().and_then(TypeProto::sequence_of);
    if let Some(each) = each.filter(|_| options.feed.is_some()) {
        return add_sequence(b, &input.name, each).map(Item::Sequence);
    }
    let declared = input.tensor_type();
    let declared = declared
        .ok_or_else(|| Error::unsupported("is not a tensor, and a compiled model takes only tensors"))?;
    let mut shape = match options.input_shapes.get(&input.name) {
        Some(shape) => shape.iter().map(|&size| size.into()).collect(),
        None => dimensions.shape(b, &mut model.dims.borrow_mut(), input)?,
    };
    let elem = ElemType::supported(declared.elem_type.into())?;
    let mut appended = model.appended.borrow_mut();
    appended.make_room(b, &input.name, &mut shape)?;
    let tensor = add_input(b, input.name.clone(), elem, shape)?;
    appended.rows_in_use(b, &input.name, tensor).map(Item::Tensor)
}
