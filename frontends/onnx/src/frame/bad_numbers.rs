//! Makes a run fail at the first node that makes a NaN or an infinity.
//!
//! A node is blamed for a number that is worse than any that it reads. So one that passes on the `-inf` of an
//! attention mask is not, and one that turns that into a NaN is.

use olc_ir::DType;
use olc_ir::graph::{Builder, FoldKind, Value};

use crate::file::order;
use crate::{Item, Node, Result};

/// The grades of numbers, from the best.
const FINITE: i64 = 0;
const INFINITE: i64 = 1;
const NAN: i64 = 2;

/// They give what the file says, and make nothing.
const LITERALS: [&str; 2] = ["Constant", "ConstantOfShape"];

/// They spread a lone number, and a model that gives them a NaN means to say that a value is missing.
const FILLERS: [&str; 11] = [
    "Cast",
    "CastLike",
    "Concat",
    "Expand",
    "Identity",
    "Pad",
    "Reshape",
    "ScatterElements",
    "ScatterND",
    "Unsqueeze",
    "Where",
];

fn floats(b: &Builder, item: &Item) -> Option<Value> {
    let Item::Tensor(tensor) = item else { return None };
    b.dtype(tensor.value).is_float().then_some(tensor.value)
}

/// The worst grade in a constant.
fn known_grade(b: &Builder, x: Value) -> Option<i64> {
    let grade = |x: f64| if x.is_nan() { NAN } else { i64::from(x.is_infinite()) * INFINITE };
    Some(b.as_constant(x)?.floats().map(grade).max().unwrap_or(FINITE))
}

/// The worst grade in a tensor, as a scalar.
fn grade(b: &mut Builder, x: Value) -> Result<Value> {
    if let Some(known) = known_grade(b, x) {
        return Ok(b.fill(DType::I32, &[], known as f64)?);
    }
    let shape = b.shape(x);
    Ok(b.compute(&[], |scope, _| {
        let index = scope.axes(&shape);
        let element = scope.read(x, &index);
        let grade = |grade| scope.int(grade, DType::I32);
        let unless_nan = element.abs().lt(f64::INFINITY).select(grade(FINITE), grade(INFINITE));
        let graded = element.is_nan().select(grade(NAN), unless_nan);
        scope.fold(FoldKind::Max, &index, Vec::new(), &[graded]).max(grade(FINITE))
    })?)
}

fn worst_grade(b: &mut Builder, tensors: Vec<Value>) -> Result<Value> {
    let grades = tensors.into_iter().map(|x| grade(b, x)).collect::<Result<Vec<_>>>()?;
    Ok(b.compute(&[], |scope, _| {
        grades.iter().fold(scope.int(FINITE, DType::I32), |worst, &grade| worst.max(scope.read(grade, &[])))
    })?)
}

/// Needs the `outputs` of `node` to hold no worse a number than its inputs, and its weights to hold no NaN.
pub(super) fn refuse_new(b: &mut Builder, node: &Node, outputs: &[Item]) -> Result<()> {
    // The nodes of a subgraph are checked, and those that filled a sequence.
    let passes_on = order::subgraphs(node.proto).next().is_some()
        || node.items().iter().any(|item| matches!(item, Item::Sequence(_)));
    let wanted = outputs.iter().enumerate().filter(|(position, _)| node.wants(*position));
    let made: Vec<Value> = wanted.filter_map(|(_, item)| floats(b, item)).collect();
    if made.is_empty() || passes_on || LITERALS.contains(&node.proto.op_type.as_str()) {
        return Ok(());
    }
    let mut read = Vec::new();
    let mut damaged = None;
    for (item, name) in node.items().iter().zip(&node.proto.input) {
        let Some(x) = floats(b, item) else { continue };
        let is_filler = b.count(x) == 1 && FILLERS.contains(&node.proto.op_type.as_str());
        if !is_filler && known_grade(b, x) == Some(NAN) {
            damaged.get_or_insert(name);
        } else {
            read.push(x);
        }
    }
    let grades = [worst_grade(b, made)?, worst_grade(b, read)?];
    let new = b.zip(grades, |[made, read]| made.gt(read).select(made, made.like(FINITE)))?;
    let new = b.elements(new)?.remove(0);
    b.require([-&new + INFINITE], |_| match damaged {
        Some(name) => format!("takes a NaN from the constant \"{name}\""),
        None => "makes a NaN".into(),
    })?;
    Ok(b.require([-new + FINITE], |_| "makes an infinity".into())?)
}
