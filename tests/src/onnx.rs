//! Writes small ONNX models.

use std::path::Path;

use olc::{ElementType, LoadOptions, Model, Tensor};
use olc_onnx::proto::*;
use prost::Message;

/// A model, or a branch or body of one. Lists of names and sizes are separated by spaces.
///
/// ```
/// use olc::{ElementType, Tensor};
///
/// let model = olc_tests::Onnx::new(17)
///     .input("x", ElementType::F32, "batch 2")
///     .constant("scale", &Tensor::new(&[], &[3.0_f32])?)
///     .node("Mul", "x scale", "scaled")
///     .node("LeakyRelu", "scaled", "y")
///     .attribute("alpha", 0.5)
///     .output("y")
///     .load();
/// let outputs = model.interpret(&[Tensor::new(&[1, 2], &[1.0_f32, -1.0])?], 0)?;
/// assert_eq!(outputs[0].as_slice::<f32>()?, [3.0, -1.5]);
/// # Ok::<(), olc::Error>(())
/// ```
#[derive(Clone)]
pub struct Onnx {
    pub graph: GraphProto,
    pub opsets: Vec<OperatorSetIdProto>,
}

/// `-` stands for the empty name of an optional input or output that is left out.
fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(|name| if name == "-" { String::new() } else { name.into() }).collect()
}

pub fn tensor_proto(name: &str, tensor: &Tensor) -> TensorProto {
    TensorProto {
        name: name.into(),
        dims: tensor.shape().iter().map(|&size| size as i64).collect(),
        data_type: tensor.dtype().code(),
        raw_data: tensor.bytes().to_vec().into(),
        string_data: tensor.strings().into_iter().flatten().map(|text| text.to_owned().into()).collect(),
        ..Default::default()
    }
}

impl Onnx {
    pub fn new(opset: i64) -> Self {
        let opsets = vec![OperatorSetIdProto { domain: String::new(), version: opset }];
        Self { graph: GraphProto::default(), opsets }
    }

    /// Imports another domain, or another version of one than 1.
    pub fn opset(mut self, domain: &str, version: i64) -> Self {
        self.opsets.retain(|opset| opset.domain != domain);
        self.opsets.push(OperatorSetIdProto { domain: domain.into(), version });
        self
    }

    /// Each word of `shape` is a size, or the name of an open dimension.
    pub fn input(mut self, name: &str, dtype: ElementType, shape: &str) -> Self {
        let dim = |word: &str| {
            let dim_value = word.parse().ok();
            Dimension { dim_value, dim_param: dim_value.is_none().then(|| word.into()) }
        };
        let shape = Some(TensorShapeProto { dim: shape.split_whitespace().map(dim).collect() });
        let tensor_type = Some(TensorTypeProto { elem_type: dtype.code(), shape });
        self.graph.input.push(ValueInfoProto {
            name: name.into(),
            r#type: Some(TypeProto { tensor_type, ..TypeProto::default() }),
        });
        self
    }

    pub fn constant(mut self, name: &str, tensor: &Tensor) -> Self {
        self.graph.initializer.push(tensor_proto(name, tensor));
        self
    }

    /// A constant of seeded `float32`s.
    pub fn weights(self, name: &str, shape: &[usize]) -> Self {
        let seed = self.graph.initializer.len() as u64;
        self.constant(name, &crate::random(shape, seed))
    }

    /// A constant vector of `int64`, as for axes and shapes.
    pub fn ints(self, name: &str, values: &[i64]) -> Self {
        self.constant(name, &Tensor::new(&[values.len()], values).unwrap())
    }

    /// Adds a node, named after its first output. The operator may have a domain, as in `com.microsoft.Gelu`.
    pub fn node(mut self, operator: &str, inputs: &str, outputs: &str) -> Self {
        let (domain, op_type) = operator.rsplit_once('.').unwrap_or(("", operator));
        if self.opsets.iter().all(|opset| opset.domain != domain) {
            self = self.opset(domain, 1);
        }
        let input = names(inputs);
        let output = names(outputs);
        let name = output[0].clone();
        let domain = domain.into();
        let op_type = op_type.into();
        self.graph.node.push(NodeProto { name, domain, op_type, input, output, ..Default::default() });
        self
    }

    /// Sets an attribute of the last node.
    pub fn attribute(mut self, name: &str, value: impl Into<Attribute>) -> Self {
        let node = self.graph.node.last_mut().expect("a node comes before its attributes");
        node.attribute.push(AttributeProto { name: name.into(), ..value.into().0 });
        self
    }

    pub fn output(mut self, name: &str) -> Self {
        self.graph.output.push(ValueInfoProto { name: name.into(), r#type: None });
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        let graph = Some(self.graph.clone());
        let opset_import = self.opsets.clone();
        ModelProto { ir_version: 10, graph, opset_import, ..Default::default() }.encode_to_vec()
    }

    pub fn save(&self, path: impl AsRef<Path>) {
        std::fs::write(path, self.bytes()).unwrap();
    }

    pub fn try_load(&self, options: &LoadOptions) -> olc::Result<Model> {
        Model::from_bytes(self.bytes(), options)
    }

    #[track_caller]
    pub fn load(&self) -> Model {
        self.try_load(&LoadOptions::new()).unwrap_or_else(|error| panic!("{error}"))
    }
}

/// The value of an attribute.
pub struct Attribute(AttributeProto);

macro_rules! attributes {
    ($($value:ident: $ty:ty $([$size:ident])? => $kind:ident, $field:ident: $contents:expr;)*) => {$(
        impl$(<const $size: usize>)? From<$ty> for Attribute {
            fn from($value: $ty) -> Self {
                Self(AttributeProto { r#type: AttributeProto::$kind, $field: $contents, ..Default::default() })
            }
        }
    )*};
}

attributes! {
    value: i64 => INT, i: Some(value);
    value: f32 => FLOAT, f: Some(value);
    text: &str => STRING, s: Some(text.to_owned().into());
    values: Vec<i64> => INTS, ints: values;
    values: Vec<f32> => FLOATS, floats: values;
    values: [i64; N] [N] => INTS, ints: values.into();
    values: [f32; N] [N] => FLOATS, floats: values.into();
    texts: [&str; N] [N] => STRINGS, strings: texts.map(|text| text.to_owned().into()).into();
    tensor: &Tensor => TENSOR, t: Some(Box::new(tensor_proto("", tensor)));
    body: Onnx => GRAPH, g: Some(Box::new(body.graph));
}
