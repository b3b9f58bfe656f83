//! A tensor's elements as numbers and as text, whatever their type.

use std::borrow::Cow;
use std::iter;

use olc_ir::graph::Interpreter;
use olc_ir::{DType, Number};
use olc_onnx::{self as onnx, ImportOptions, ModelSource, proto};
use prost::Message;

use super::{ElementType, Tensor};
use crate::guard::guarded;
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct BadNumbers {
    pub nans: usize,
    pub infinities: usize,
}

impl Tensor {
    /// Floats from -1 to 1, and any bytes. Wider integers are mostly indices, sizes and masks, which
    /// an arbitrary value would make invalid, so they are 1.
    pub(crate) fn random(dtype: ElementType, shape: &[usize], random: &mut fastrand::Rng) -> Result<Self> {
        const ELEMENTS_AT_ONCE: usize = 4096;
        if dtype == ElementType::STRING {
            let count: usize = shape.iter().product();
            return Self::from_strings(shape, (0..count).map(|_| random.lowercase().to_string()));
        }
        let storage = dtype.0.storage();
        Self::filled(dtype, shape, |bytes| match storage {
            DType::Bool => bytes.fill_with(|| random.u8(..2)),
            DType::I8 | DType::U8 => bytes.fill_with(|| random.u8(..)),
            _ => {
                let mut value = || if dtype.is_float() { 2.0 * random.f64() - 1.0 } else { 1.0 };
                for part in bytes.chunks_mut(ELEMENTS_AT_ONCE * storage.bytes()) {
                    let shape = [part.len() / storage.bytes()];
                    let values = olc_ir::Tensor::from_floats(storage, &shape, iter::repeat_with(&mut value));
                    part.copy_from_slice(&values.bytes);
                }
            }
        })
    }

    /// The same values in a type that NumPy has.
    pub(super) fn widened(&self) -> Result<Cow<'_, Self>> {
        let wide = self.dtype.in_numpy();
        if wide == self.dtype { Ok(Cow::Borrowed(self)) } else { self.cast(wide).map(Cow::Owned) }
    }

    /// It interprets a `Cast`, so that the importer alone defines each small format.
    pub(crate) fn cast(&self, dtype: ElementType) -> Result<Self> {
        let to =
            proto::AttributeProto { name: "to".into(), i: Some(dtype.code().into()), ..Default::default() };
        let input = vec!["x".into()];
        let output = vec!["y".into()];
        let cast = proto::NodeProto {
            op_type: "Cast".into(),
            input,
            output,
            attribute: vec![to],
            ..Default::default()
        };
        let port = |name: &str| vec![proto::ValueInfoProto { name: name.into(), r#type: None }];
        let graph =
            proto::GraphProto { node: vec![cast], input: port("x"), output: port("y"), ..Default::default() };
        let opset_import =
            vec![proto::OperatorSetIdProto { domain: String::new(), version: onnx::MAX_OPSET }];
        let model = proto::ModelProto { graph: Some(graph), opset_import, ..Default::default() };
        let source = ModelSource::Bytes { bytes: model.encode_to_vec().into(), folder: None };
        guarded(|| {
            let options =
                ImportOptions { constants: [("x".into(), self.to_data())].into(), ..Default::default() };
            let graph = onnx::import(&source, &options).map_err(Error::from_import)?;
            let run = Interpreter::run(&graph, &[], 0).map_err(|error| Error::Run(error.0))?;
            Self::from_bytes(dtype, self.shape(), &run.outputs()[0].bytes)
        })
    }

    /// One element of a [widened](Self::widened) tensor of numbers.
    pub(crate) fn number(&self, position: usize) -> Number {
        let dtype = self.dtype.0.storage();
        let mut word = [0; 8];
        word[..dtype.bytes()].copy_from_slice(&self.bytes()[position * dtype.bytes()..][..dtype.bytes()]);
        Number::decode(dtype, u64::from_le_bytes(word))
    }

    /// One element of a [widened](Self::widened) tensor.
    pub(super) fn element_text(&self, position: usize) -> String {
        match self.dtype {
            ElementType::STRING => format!("{:?}", self.strings[position].to_string_lossy()),
            ElementType::BOOL => (self.number(position).0 != 0).to_string(),
            ElementType::F64 => format!("{:?}", self.number(position).float()),
            dtype if dtype.is_float() => format!("{:?}", self.number(position).float() as f32),
            dtype if dtype.is_signed_integer() => self.number(position).int().to_string(),
            _ => self.number(position).0.to_string(),
        }
    }

    /// How many of its elements are NaN, and how many infinite.
    pub(crate) fn bad_numbers(&self) -> Result<BadNumbers> {
        let mut found = BadNumbers::default();
        if self.dtype.is_float() {
            let wide = self.widened()?;
            for number in (0..wide.len()).map(|position| wide.number(position).float()) {
                found.nans += usize::from(number.is_nan());
                found.infinities += usize::from(number.is_infinite());
            }
        }
        Ok(found)
    }

    /// The first few elements.
    pub(crate) fn preview(&self) -> String {
        const SHOWN: usize = 10;
        let Ok(wide) = self.widened() else { return "[...]".into() };
        let shown = (0..self.len().min(SHOWN)).map(|position| wide.element_text(position));
        format!(
            "[{}]",
            shown.chain((self.len() > SHOWN).then(|| "...".into())).collect::<Vec<_>>().join(", ")
        )
    }
}
