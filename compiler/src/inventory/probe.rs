//! Turns a probe, which is one line of text, into an ONNX model of one operator.
//!
//! A probe is words, in which `T` stands for the element type that is being tried:
//!
//! | Word | Means |
//! |---|---|
//! | `T`, `int64:n,4`, `float32:` | An input with the usual shape, with this shape, or with none |
//! | `int64=1,2`, `T:4,4=1` | A constant vector, or a constant of this shape with its values repeated |
//! | `-`, `sequence` | An input that is left out, or a sequence of two tensors |
//! | `.axis=1`, `.pads=[1,1]`, `.mode=cubic`, `.to=T` | An attribute; a number with a point is a float |
//! | `.value=<T=1>`, `.body={i,x>x}` | A tensor, or a graph that passes on its inputs or the tensor `T` |
//! | `>2`, `>sequence`, `>length` | It has so many outputs, or gives a sequence to join or to count |

use olc_ir::{DType, Number, Tensor};
use prost::Message;

use olc_onnx::proto::*;
use olc_onnx::{ElemType, MAX_OPSET, OperatorName};

const USUAL_SHAPE: &str = "2,4,8,8";

/// A probe's model for one element type.
pub struct Probe {
    graph: GraphProto,
    elem: ElemType,
    /// Whether it mentions `T`.
    pub is_generic: bool,
}

fn list(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split_terminator(',')
}

fn node(operator: &str, input: Vec<String>, output: Vec<String>) -> NodeProto {
    NodeProto { op_type: operator.into(), input, output, ..Default::default() }
}

fn untyped(name: &str) -> ValueInfoProto {
    ValueInfoProto { name: name.into(), r#type: None }
}

impl Probe {
    /// Fails only if the text is malformed.
    pub fn new(OperatorName { domain, operator }: OperatorName, text: &str, elem: ElemType) -> Option<Self> {
        let mut probe = Self { graph: GraphProto::default(), elem, is_generic: false };
        let mut main = node(operator, Vec::new(), vec!["y0".into()]);
        let mut join = None;
        for word in text.split_whitespace() {
            if let ">sequence" | ">length" = word {
                main.output = vec!["parts".into()];
                let (reader, attribute) = match word {
                    ">length" => ("SequenceLength", Vec::new()),
                    _ => ("ConcatFromSequence", vec![probe.attribute("axis=0")?]),
                };
                join = Some(NodeProto { attribute, ..node(reader, main.output.clone(), vec!["y0".into()]) });
            } else if let Some(count) = word.strip_prefix('>') {
                main.output = (0..count.parse().ok()?).map(|n: usize| format!("y{n}")).collect();
            } else if let Some(attribute) = word.strip_prefix('.') {
                main.attribute.push(probe.attribute(attribute)?);
            } else {
                main.input.push(probe.operand(word)?);
            }
        }
        probe.graph.output = join.as_ref().unwrap_or(&main).output.iter().map(|name| untyped(name)).collect();
        probe.graph.node.extend([NodeProto { domain: domain.into(), ..main }].into_iter().chain(join));
        Some(probe)
    }

    pub fn bytes(self) -> Vec<u8> {
        let domains = self.graph.node.iter().map(|node| &node.domain).filter(|domain| !domain.is_empty());
        let versions = domains.map(|domain| (domain.clone(), 1)).chain([(String::new(), MAX_OPSET)]);
        let opset_import = versions.map(|(domain, version)| OperatorSetIdProto { domain, version }).collect();
        ModelProto { ir_version: 10, graph: Some(self.graph), opset_import, ..Default::default() }
            .encode_to_vec()
    }

    fn elem(&mut self, name: &str) -> Option<ElemType> {
        self.is_generic |= name == "T";
        if name == "T" {
            Some(self.elem)
        } else {
            ElemType::ALL.iter().copied().find(|elem| elem.name() == name)
        }
    }

    /// Defines an input of the node, and returns its name.
    fn operand(&mut self, word: &str) -> Option<String> {
        let name =
            format!("x{}", self.graph.input.len() + self.graph.initializer.len() + self.graph.node.len());
        if word == "-" {
            return Some(String::new());
        } else if word == "sequence" {
            let parts = vec![self.operand("T")?, self.operand("T")?];
            let name = format!("{name}s");
            self.graph.node.push(node("SequenceConstruct", parts, vec![name.clone()]));
            return Some(name);
        } else if word.contains('=') {
            let constant = TensorProto { name: name.clone(), ..self.constant(word)? };
            self.graph.initializer.push(constant);
            return Some(name);
        }
        let (elem, shape) = word.split_once(':').unwrap_or((word, USUAL_SHAPE));
        let dim = |size: &str| {
            let dim_value = size.parse().ok();
            Dimension { dim_value, dim_param: dim_value.is_none().then(|| size.into()) }
        };
        let shape = Some(TensorShapeProto { dim: list(shape).map(dim).collect() });
        let tensor_type = Some(TensorTypeProto { elem_type: self.elem(elem)?.code(), shape });
        self.graph.input.push(ValueInfoProto {
            name: name.clone(),
            r#type: Some(TypeProto { tensor_type, ..TypeProto::default() }),
        });
        Some(name)
    }

    fn constant(&mut self, word: &str) -> Option<TensorProto> {
        let (head, values) = word.split_once('=')?;
        let values: Vec<f64> = list(values).map(|value| value.parse().ok()).collect::<Option<_>>()?;
        let (elem, shape) = match head.split_once(':') {
            Some((elem, shape)) => (elem, list(shape).map(|size| size.parse().ok()).collect::<Option<_>>()?),
            None => (head, vec![values.len()]),
        };
        let elem = self.elem(elem)?;
        let count = shape.iter().product();
        let numbers = values.iter().map(|&value| Number::from_float(value).cast(DType::F64, elem.storage()));
        let bytes = Tensor::from_numbers(elem.storage(), &shape, numbers.cycle().take(count)).bytes;
        Some(TensorProto {
            dims: shape.iter().map(|&size| size as i64).collect(),
            data_type: elem.code(),
            raw_data: bytes.slice(..elem.bytes_for(count).min(bytes.len())),
            ..Default::default()
        })
    }

    fn body(&mut self, text: &str) -> Option<GraphProto> {
        let (inputs, outputs) = text.split_once('>')?;
        let mut body = GraphProto { input: list(inputs).map(untyped).collect(), ..Default::default() };
        for name in list(outputs) {
            let source = if name == "T" { self.operand(name)? } else { name.into() };
            let result = format!("result{}", body.output.len());
            body.output.push(untyped(&result));
            body.node.push(node("Identity", vec![source], vec![result]));
        }
        Some(body)
    }

    fn attribute(&mut self, word: &str) -> Option<AttributeProto> {
        let (name, text) = word.split_once('=')?;
        let within = |open, close| text.strip_prefix(open).and_then(|rest: &str| rest.strip_suffix(close));
        let mut proto = AttributeProto { name: name.into(), ..Default::default() };
        if let Some(tensor) = within('<', '>') {
            proto.r#type = AttributeProto::TENSOR;
            proto.t = Some(self.constant(tensor)?.into());
        } else if let Some(body) = within('{', '}') {
            proto.r#type = AttributeProto::GRAPH;
            proto.g = Some(self.body(body)?.into());
        } else if let Some(items) = within('[', ']').map(list) {
            if let Ok(ints) = items.clone().map(str::parse).collect() {
                proto.r#type = AttributeProto::INTS;
                proto.ints = ints;
            } else if let Ok(floats) = items.clone().map(str::parse).collect() {
                proto.r#type = AttributeProto::FLOATS;
                proto.floats = floats;
            } else {
                proto.r#type = AttributeProto::STRINGS;
                proto.strings = items.map(|item| item.to_owned().into()).collect();
            }
        } else if let Some(int) = text.parse().ok().or_else(|| Some(self.elem(text)?.code().into())) {
            proto.r#type = AttributeProto::INT;
            proto.i = Some(int);
        } else if let Ok(float) = text.parse() {
            proto.r#type = AttributeProto::FLOAT;
            proto.f = Some(float);
        } else {
            proto.r#type = AttributeProto::STRING;
            proto.s = Some(text.to_owned().into());
        }
        Some(proto)
    }
}
