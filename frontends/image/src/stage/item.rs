//! What a name stands for.

use olc_ir::graph::{Builder, Port, Value};
use olc_ir::{DType, Expr};
use olc_onnx::ElemType;

use crate::error::{Diagnostic, Result};
use crate::limits;
use crate::pixels::{Colour, Format, Image, Layout, white_of};

#[derive(Clone, Debug)]
pub enum Item {
    Image(Image),
    Tensor(Tensor),
}

/// A parameter, or a result that is no image.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// As an output gives it, but for the name.
    pub port: Port,
    pub picture: Option<Picture>,
}

/// How a model's output that has the rank of its image is read as one.
#[derive(Clone, Copy, Debug)]
pub struct Picture {
    pub format: Format,
    /// Whether its first dimension is a batch of 1 that the model's image was given.
    pub has_added_batch: bool,
}

/// What a stage makes.
pub struct Results {
    /// What the stage's own name stands for.
    pub main: Item,
    /// Each is called by the stage's name, a dot and its own.
    pub parts: Vec<(String, Item)>,
}

impl From<Image> for Results {
    fn from(image: Image) -> Self {
        Self { main: Item::Image(image), parts: Vec::new() }
    }
}

impl Tensor {
    pub fn new(b: &Builder, value: Value) -> Self {
        let port = Port {
            name: String::new(),
            code: ElemType::from(b.dtype(value)).code(),
            shape: b.shape(value),
            value,
            packed_bits: None,
            labels: None,
            absent: Vec::new(),
        };
        Self { port, picture: None }
    }

    /// Its elements, if arithmetic applies to them.
    pub fn numbers(&self) -> Result<Value> {
        match ElemType::from_code(self.port.code).filter(|elem| !elem.is_native()) {
            Some(elem) => {
                Err(Diagnostic::unsupported(format!("cannot calculate with elements of type {elem}")))
            }
            None => Ok(self.port.value),
        }
    }

    /// Without a [`Picture`], its last two dimensions are the rows and columns of grey frames.
    fn image(&self, b: &mut Builder) -> Result<Image> {
        let value = self.numbers()?;
        let mut value = match b.dtype(value) {
            DType::Bool => b.cast(value, DType::U8)?,
            DType::I8 => b.cast(value, DType::I16)?,
            DType::F16 | DType::BF16 => b.cast(value, DType::F32)?,
            DType::I64 => b.map(value, |x| x.clamp(i32::MIN, i32::MAX).cast(DType::I32))?,
            DType::U32 | DType::U64 => b.map(value, |x| x.min(i32::MAX).cast(DType::I32))?,
            _ => value,
        };
        let plain = if b.rank(value) < 2 { Layout::Row } else { Layout::Interleaved };
        let format =
            self.picture.map_or(Format { colour: Colour::Grey, layout: plain }, |picture| picture.format);
        if self.picture.is_some_and(|picture| picture.has_added_batch) {
            value = b.reshape(value, &b.shape(value)[1..])?;
        }
        if self.picture.is_some() && format == (Format { colour: Colour::Grey, layout: Layout::Interleaved })
        {
            value = b.reshape(value, &b.shape(value)[..b.rank(value) - 1])?;
        }
        let dtype = b.dtype(value);
        let image = Image::of_tensor(b, value, format, (dtype == DType::U8).then(|| white_of(dtype)))?;
        let room =
            [&image.size().width, &image.size().height].map(|side| Expr::from(limits::TENSOR_SIDE) - side);
        b.require(room, |_| {
            format!("reads a tensor with more than {} rows or columns", limits::TENSOR_SIDE)
        })?;
        Ok(image)
    }
}

impl Item {
    /// Those that hold it.
    pub fn tensors(&self) -> Vec<Value> {
        match self {
            Self::Image(image) => image.sheets.iter().map(|sheet| sheet.value).collect(),
            Self::Tensor(tensor) => vec![tensor.port.value],
        }
    }

    pub fn image(&self, b: &mut Builder) -> Result<Image> {
        match self {
            Self::Image(image) => Ok(image.clone()),
            Self::Tensor(tensor) => tensor.image(b),
        }
    }

    /// A tensor of numbers. That of an image has its layout.
    pub fn numbers(&self, b: &mut Builder) -> Result<Value> {
        match self {
            Self::Image(image) => image.to_tensor(b),
            Self::Tensor(tensor) => tensor.numbers(),
        }
    }
}
