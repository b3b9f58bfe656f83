//! The inputs of the commands that run a model: read from files and flags, or made from a seed.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use super::pictures::{self, Encoded, ImagePort};
use super::{flags, memory, note, stand_ins};
use crate::tensor::TensorFile;
use crate::{Dim, ElementType, Error, Model, Port, Result, Tensor};

#[derive(clap::Args)]
pub struct InputFlags {
    /// An input, as a .npy, .npz, .pb, PNG or JPEG file, or as numbers; NAME= may be left out if the model has one
    /// input or one image, or for a .npz file whose arrays have the inputs' names [default: seeded values, for every input]
    #[arg(short, long = "input", value_name = "NAME=FILE")]
    inputs: Vec<String>,
}

/// What one flag says.
struct Flag<'a> {
    input: Option<&'a str>,
    file: &'a Path,
}

impl InputFlags {
    /// The files that the flags name, but for flags that [`Self::read`] refuses.
    pub fn files<'a>(&'a self, model: &'a Model) -> impl Iterator<Item = &'a Path> {
        self.inputs.iter().filter_map(|flag| Some(Flag::split(flag, model).ok()?.file))
    }

    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty()
    }

    pub fn read(&self, model: &Model, seed: u64) -> Result<Vec<Tensor>> {
        let ports = model.inputs();
        if self.inputs.is_empty() {
            return seeded(model, seed);
        }
        let mut tensors = vec![None; ports.len()];
        for flag in &self.inputs {
            for (position, tensor) in Flag::split(flag, model)?.read(model)? {
                if tensors[position].replace(tensor).is_some() {
                    let name = &ports[position].name;
                    return Err(Error::InvalidOption(format!("input \"{name}\" is given twice")));
                }
            }
        }
        let missing = ports.iter().zip(&tensors).filter(|(_, tensor)| tensor.is_none());
        let missing: Vec<_> = missing.map(|(port, _)| port.to_string()).collect();
        if !missing.is_empty() {
            let help = "give each with --input NAME=FILE or NAME=NUMBER, or none at all for seeded values";
            return Err(Error::InvalidOption(format!("no file for {}\n  help: {help}", missing.join(", "))));
        }
        Ok(tensors.into_iter().flatten().collect())
    }
}

/// The position of the input that a file with no name is for: the only one, or else the only image.
fn unnamed_input(model: &Model, is_picture: bool) -> Option<usize> {
    let count = model.inputs().len();
    let wants_image = count > 1 && (is_picture || model.pipeline.is_some());
    let mut fitting =
        (0..count).filter(|&position| !wants_image || ImagePort::input(model, position).is_some());
    fitting.next().filter(|_| fitting.next().is_none())
}

/// `numbers` in the type of `port`, and in its shape if they fill that.
fn shaped(numbers: Tensor, port: &Port) -> Result<Tensor> {
    let cast = numbers.cast(port.dtype)?;
    if !port.dtype.is_float() && cast.cast(numbers.dtype())? != numbers {
        let problem =
            format!("input \"{}\" is {}, which cannot hold {}", port.name, port.dtype, numbers.preview());
        return Err(Error::InvalidTensor(problem));
    }
    match port.fixed_shape().filter(|shape| shape.iter().product::<usize>() == cast.len()) {
        Some(shape) => Tensor::from_bytes(port.dtype, &shape, cast.bytes()),
        None => Ok(cast),
    }
}

fn names_no_input(flag: impl Display, ports: &[Port]) -> Error {
    let names: Vec<_> = ports.iter().map(|port| format!("\"{}\"", port.name)).collect();
    let names = if names.is_empty() { "none".into() } else { names.join(", ") };
    Error::InvalidOption(format!("--input {flag} names no input\n  help: the model's inputs are: {names}"))
}

impl<'a> Flag<'a> {
    /// The name and the file may both hold `=`, so the longest name that fits wins.
    fn split(flag: &'a str, model: &'a Model) -> Result<Self> {
        let ports = model.inputs();
        let fits = model
            .interface
            .input_names
            .iter()
            .filter_map(|name| Some((name, flag.strip_prefix(name)?.strip_prefix('=')?)));
        let file = Path::new(flag);
        match fits.max_by_key(|(name, _)| name.len()) {
            Some((name, file)) => Ok(Self { input: Some(name), file: file.as_ref() }),
            None if file.exists()
                || flag.ends_with(".npz")
                || (unnamed_input(model, false).is_some() && !flag.contains('=')) =>
            {
                Ok(Self { input: None, file })
            }
            None => Err(names_no_input(flag, ports)),
        }
    }

    /// The tensors that it gives, each with the position of its input.
    fn read(&self, model: &Model) -> Result<Vec<(usize, Tensor)>> {
        let ports = model.inputs();
        let all = &model.interface.input_names;
        let position = |name: &str| ports.iter().position(|port| port.name == name);
        let text =
            self.file.to_str().filter(|text| self.input.is_some() && !text.is_empty() && !self.file.exists());
        if let Some(numbers) = text.and_then(flags::numbers).transpose()? {
            let wanted = self.input.and_then(position);
            return wanted.map(|at| Ok((at, shaped(numbers, &ports[at])?))).into_iter().collect();
        }
        let mut file = TensorFile::open(self.file)?;
        if let Some(bytes) = file.other().filter(|bytes| pictures::is_picture(self.file, bytes)) {
            let unnamed =
                || unnamed_input(model, true).ok_or_else(|| names_no_input(self.file.display(), ports));
            let wanted = self.input.map_or_else(|| unnamed().map(Some), |name| Ok(position(name)))?;
            return wanted.map_or(Ok(Vec::new()), |wanted| self.read_picture(bytes, model, wanted));
        }
        // These are the names that `numpy.savez` gives to arrays that have none.
        let numbered = (0..all.len()).map(|number| format!("arr_{number}"));
        let chosen: Vec<(usize, String)> = match (self.input, file.names()) {
            (Some(name), _) => position(name).map(|position| (position, name.into())).into_iter().collect(),
            (None, Some(names)) if names.iter().any(|name| all.contains(name)) => {
                names.into_iter().filter_map(|name| Some((position(&name)?, name))).collect()
            }
            (None, Some(names)) if names.iter().cloned().eq(numbered) => {
                all.iter().zip(names).filter_map(|(input, name)| Some((position(input)?, name))).collect()
            }
            (None, _) if let Some(only) = unnamed_input(model, false) => {
                vec![(only, ports[only].name.clone())]
            }
            (None, Some(names)) => {
                return Err(names_no_input(
                    format_args!("{}, which has {names:?},", self.file.display()),
                    ports,
                ));
            }
            (None, None) => return Err(names_no_input(self.file.display(), ports)),
        };
        chosen
            .into_iter()
            .map(|(position, name)| Ok((position, file.input(&name, ports[position].dtype)?)))
            .collect()
    }

    fn read_picture(&self, bytes: &[u8], model: &Model, position: usize) -> Result<Vec<(usize, Tensor)>> {
        let invalid = |why: String| Error::InvalidTensor(format!("{}: {why}", self.file.display()));
        let port = ImagePort::input(model, position).ok_or_else(|| {
            let Port { name, .. } = &model.inputs()[position];
            let signature = model.inputs()[position].signature();
            invalid(format!(
                "input \"{name}\" is {signature}, which is no image\n  \
                 help: give it a .npy file, or prepare the picture in a pipeline that has the model as a stage"
            ))
        })?;
        let encoded = Encoded::open(bytes).map_err(invalid)?;
        let placement = port.fit(encoded.size(), encoded.channels()).map_err(invalid)?;
        port.tensors(model, &encoded.decode().map_err(invalid)?, &placement)
    }
}

/// Refuses inputs that would not fit in memory together.
fn check_room(ports: &[Port], shapes: &[Vec<usize>]) -> Result<()> {
    /// About what a short string takes, with its pointers.
    const STRING_BYTES: usize = 64;
    let mut left = memory::available().unwrap_or(usize::MAX);
    for (Port { name, dtype, .. }, shape) in ports.iter().zip(shapes) {
        let bytes = match *dtype {
            ElementType::STRING => {
                shape.iter().try_fold(STRING_BYTES, |bytes, &size| bytes.checked_mul(size))
            }
            _ => dtype.bytes_for(shape),
        };
        left = bytes.and_then(|bytes| left.checked_sub(bytes)).ok_or_else(|| {
            Error::OutOfMemory(format!(
                "memory ran out: input \"{name}\", {dtype}{shape:?}, is too large to make\n  \
                 help: give it smaller sizes with --dim or --input-shape"
            ))
        })?;
    }
    Ok(())
}

fn seeded(model: &Model, seed: u64) -> Result<Vec<Tensor>> {
    let ports = model.inputs();
    let sizes = stand_ins::sizes(&model.graph);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut open = Vec::new();
    let mut size = |dim: &Dim| match dim {
        Dim::Fixed(size) => *size,
        Dim::Open(name) => {
            if !open.contains(name) {
                open.push(name.clone());
            }
            sizes[name]
        }
    };
    let shapes: Vec<Vec<_>> = ports.iter().map(|port| port.shape.iter().map(&mut size).collect()).collect();
    check_room(ports, &shapes)?;
    if model.pipeline.is_some() {
        return for_pipeline(model, &shapes, &sizes, seed);
    }
    if !ports.is_empty() {
        note(format_args!("note: no --input is given, so the inputs are random, from seed {seed}"));
    }
    let (ranged, open): (Vec<_>, Vec<_>) =
        open.into_iter().partition(|name| model.interface.ranges.contains_key(name));
    if !ranged.is_empty() {
        let sizes: Vec<_> = ranged.iter().map(|name| format!("{name} = {}", sizes[name])).collect();
        note(format_args!("note: dimensions with a range are taken as {}", sizes.join(", ")));
    }
    if !open.is_empty() {
        note(format_args!("note: open dimensions are taken as 1; set them with --dim: {}", open.join(", ")));
    }
    ports.iter().zip(shapes).map(|(port, shape)| Tensor::random(port.dtype, &shape, &mut random)).collect()
}

/// A test card for each image that can hold one, and random values of these `shapes` for the rest.
fn for_pipeline(
    model: &Model,
    shapes: &[Vec<usize>],
    sizes: &BTreeMap<String, usize>,
    seed: u64,
) -> Result<Vec<Tensor>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut tensors = vec![None; shapes.len()];
    let mut made = Vec::new();
    for (position, port) in model.inputs().iter().enumerate() {
        let image = ImagePort::input(model, position);
        let placement = image.as_ref().and_then(|image| image.stand_in(&model.graph, sizes));
        if let Some((image, placement)) = image.zip(placement) {
            let card = pictures::test_card(placement.size, &mut random);
            for (position, tensor) in image.tensors(model, &card, &placement)? {
                tensors[position] = Some(tensor);
            }
            made.push(format!("\"{}\" is a test card of {}", port.name, placement.size));
        } else if tensors[position].is_none() {
            tensors[position] = Some(Tensor::random(port.dtype, &shapes[position], &mut random)?);
            made.push(format!("\"{}\" is random", port.name));
        }
    }
    if !made.is_empty() {
        let help = if sizes.is_empty() { "" } else { "; set open sizes with --dim" };
        note(format_args!("note: no --input is given, so {}, from seed {seed}{help}", made.join(" and ")));
    }
    Ok(tensors.into_iter().flatten().collect())
}
