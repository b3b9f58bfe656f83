//! Compares compiled code with the interpreter, and finds the node at which they part.

use olc_ir::graph::{self, Graph, Interpreter, Value};
use rustc_hash::FxHashMap;

use crate::tensor::{Tolerance, last_place};
use crate::{CompileOptions, ElementType, Model, Result, SessionOptions, Tensor};

/// Reordered sums and Winograd stay well inside this, and a wrong element rarely does.
const RELATIVE_ERROR: f64 = 1e-3;

pub(crate) fn mismatch(got: &Tensor, expected: &Tensor) -> Option<String> {
    tolerance(expected, false).mismatch(got, expected)
}

fn tolerance(expected: &Tensor, is_image: bool) -> Tolerance {
    let norm = Some(RELATIVE_ERROR.max(8.0 * last_place(expected.dtype())));
    Tolerance { norm, is_image, ..Tolerance::default() }
}

/// Says where `outputs`, which compiled code gave for `inputs`, first differ from the interpreter's.
pub(crate) fn first_difference(
    model: &Model,
    options: &CompileOptions,
    execution: &SessionOptions,
    inputs: &[Tensor],
    outputs: &[Tensor],
) -> Result<Option<String>> {
    let reference = model.trace(inputs, execution.seed, &options.observer)?;
    let graph = reference.graph();
    let expected = model.outputs_of(&reference)?;
    let compare = |position: usize, got: &Tensor, expected: &Tensor| {
        tolerance(expected, model.gives_image(position)).mismatch(got, expected)
    };
    let wrong =
        |position: usize| Some((position, compare(position, &outputs[position], &expected[position])?));
    let Some((position, problem)) = (0..outputs.len()).find_map(wrong) else { return Ok(None) };
    let port = &graph.outputs[position];
    let mut report = format!("output \"{}\" differs from the interpreter's: {problem}", port.name);
    let differs = |value| {
        let Some(probe) = probe(model, &reference, value) else { return Ok(None) };
        let got = probe.model.compile(options)?.session(execution)?.run(inputs)?;
        Ok(mismatch(&got[0], &probe.expected))
    };
    if let Some(Culprit { node, problem }) = bisect(graph, port.value, problem, differs)? {
        let sources = graph.nodes[node].sources.iter().map(|&source| &graph.sources[source]);
        let names: Vec<_> =
            sources.map(|source| format!("\"{}\" ({})", source.name, source.operator)).collect();
        report += &format!("\n  the first node that differs is {}: {problem}", names.join(", "));
    }
    Ok(Some(report))
}

/// The model with one tensor as its only output.
struct Probe {
    model: Model,
    expected: Tensor,
}

fn probe(model: &Model, reference: &Interpreter, value: Value) -> Option<Probe> {
    let info = &reference.graph().values[value];
    let expected = reference.value(value)?;
    let dtype = ElementType(info.dtype.into());
    let expected = Tensor::from_bytes(dtype, &expected.shape, &expected.bytes).ok()?;
    let port = graph::Port {
        name: "probe".into(),
        code: dtype.code(),
        shape: info.shape.clone(),
        value,
        packed_bits: None,
        labels: None,
        absent: Vec::new(),
    };
    let graph = Graph {
        outputs: vec![port],
        state: Vec::new(),
        general: None,
        directives: Vec::new(),
        ..reference.graph().clone()
    };
    // The interpreter's strings lie at other addresses than those of compiled code.
    let may_be_strings = info.dtype == olc_ir::DType::U64 && graph.text.is_some();
    (info.shape.len() <= olc_runtime::abi::MAX_RANK && !may_be_strings)
        .then(|| Probe { model: model.with_graph(graph), expected })
}

struct Culprit {
    /// Its position in the graph.
    node: usize,
    problem: String,
}

/// Finds a node behind `wrong` whose result differs though those of the nodes that feed it do not.
///
/// Like `git bisect`, it halves the suspects: a wrong node leaves only its ancestors, and a right
/// one clears its own.
fn bisect(
    graph: &Graph,
    wrong: Value,
    problem: String,
    mut differs: impl FnMut(Value) -> Result<Option<String>>,
) -> Result<Option<Culprit>> {
    let made = graph
        .nodes
        .iter()
        .enumerate()
        .flat_map(|(at, node)| node.outputs().into_iter().map(move |v| (v, at)));
    let maker: FxHashMap<Value, usize> = made.collect();
    let ancestors = |value: Value| {
        let mut found = rustc_hash::FxHashSet::default();
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            let inputs = graph.nodes[maker[&value]].inputs();
            pending
                .extend(inputs.into_iter().filter(|input| maker.contains_key(input) && found.insert(*input)));
        }
        found
    };
    let Some(&node) = maker.get(&wrong) else { return Ok(None) };
    let mut culprit = Culprit { node, problem };
    let mut suspects = Vec::from_iter(ancestors(wrong));
    suspects.sort_by_key(|value| (maker[value], *value));
    while !suspects.is_empty() {
        let middle = suspects.remove(suspects.len() / 2);
        let behind = ancestors(middle);
        let problem = differs(middle)?;
        suspects.retain(|suspect| behind.contains(suspect) == problem.is_some());
        culprit = problem.map_or(culprit, |problem| Culprit { node: maker[&middle], problem });
    }
    Ok(Some(culprit))
}

#[cfg(test)]
mod tests {
    use olc_ir::DType;
    use olc_ir::graph::Builder;

    use super::*;

    #[test]
    fn bisection_finds_any_faulty_node_in_a_few_probes() {
        // Each node feeds the next and the seventh after it, and a fault reaches all that follow.
        let mut b = Builder::default();
        let mut values = vec![b.placeholder(DType::F32, vec![4.into()]).unwrap()];
        for count in 1..=100_usize {
            let near = values[count - 1];
            let far = values[count.saturating_sub(7)];
            values.push(
                b.compute(&[4.into()], |scope, at| scope.read(near, at) * scope.read(far, at)).unwrap(),
            );
        }
        let graph = &b.finish();
        for faulty in &values[1..] {
            let mut probes = 0;
            let differs = |value| {
                probes += 1;
                Ok((value >= *faulty).then(String::new))
            };
            let Culprit { node, .. } = bisect(graph, values[100], String::new(), differs).unwrap().unwrap();
            assert_eq!(graph.nodes[node].outputs(), [*faulty]);
            assert!(probes <= 7);
        }
    }
}
