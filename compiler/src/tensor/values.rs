//! A tensor's elements as numbers and as text, whatever their type.

use std::borrow::Cow;

use olc_ir::{DType, Number};
use prost::Message;

use super::{ElementType, Tensor};
use crate::onnx::{self, proto};
use crate::{Error, LoadOptions, Model, Result};

impl Tensor {
    /// Floats from -1 to 1, and any bytes. Wider integers are mostly indices, sizes and masks, which
    /// an arbitrary value would make invalid, so they are 1.
    pub(crate) fn random(dtype: ElementType, shape: &[usize], random: &mut fastrand::Rng) -> Result<Self> {
        const MAX_BYTES: usize = 1 << 36;
        let size = dtype.bytes_for(shape).filter(|&size| size <= MAX_BYTES);
        let size =
            size.ok_or_else(|| Error::InvalidTensor(format!("{dtype}{shape:?} is too large to make")))?;
        let (storage, count) = (dtype.0.storage(), shape.iter().product());
        let bytes = match storage {
            _ if dtype == ElementType::STRING => {
                return Self::from_strings(shape, (0..count).map(|_| random.lowercase().to_string()));
            }
            DType::Bool => (0..size).map(|_| random.u8(..2)).collect(),
            DType::I8 | DType::U8 => (0..size).map(|_| random.u8(..)).collect(),
            _ if dtype.is_float() => {
                olc_ir::Tensor::from_floats(storage, shape, (0..count).map(|_| 2.0 * random.f64() - 1.0))
                    .bytes
            }
            _ => olc_ir::Tensor::from_ints(storage, shape, std::iter::repeat(1)).bytes,
        };
        Self::from_bytes(dtype, shape, &bytes)
    }

    /// The same values in a type that NumPy has.
    ///
    /// It interprets a `Cast`, so that the importer alone defines each small format.
    pub(super) fn widened(&self) -> Result<Cow<'_, Self>> {
        let wide = match self.dtype {
            ElementType::BF16 => ElementType::F32,
            dtype if dtype.0.is_native() || dtype == ElementType::STRING => return Ok(Cow::Borrowed(self)),
            dtype if dtype.is_float() => ElementType::F32,
            dtype => ElementType(dtype.0.storage().into()),
        };
        let to =
            proto::AttributeProto { name: "to".into(), i: Some(wide.code().into()), ..Default::default() };
        let (input, output) = (vec!["x".into()], vec!["y".into()]);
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
        let model =
            Model::from_bytes(model.encode_to_vec(), &LoadOptions::new().constant("x", self.clone()))?;
        Ok(Cow::Owned(model.interpret(&[], 0)?.remove(0)))
    }

    /// One element of a [widened](Self::widened) tensor of numbers.
    pub(super) fn number(&self, position: usize) -> Number {
        let (dtype, mut word) = (self.dtype.0.storage(), [0; 8]);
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
