//! Damages models at random. Each must then import to a graph that verifies, or be refused: never panic.
//!
//! `OLC_MUTATIONS` sets how many are tried, for a long run, and `OLC_MUTATE` names a folder of cases
//! in ONNX's test layout to start from as well.

use fastrand::Rng;
use olc_onnx::proto::{AttributeProto, GraphProto, ModelProto};
use olc_onnx::{ImportOptions, ModelSource, OperatorName, import, operator_names};
use prost::Message;

use super::*;

fn layers() -> Onnx {
    Onnx::new(21)
        .input("x", F32, "n 2 h 6")
        .constant("w", &olc_tests::random(&[4, 2, 3, 3], 1))
        .ints("pads", &[0, 0, 1, 2, 0, 0, 1, 0])
        .ints("shape", &[0, 4, -1])
        .ints("one", &[1])
        .ints("two", &[2])
        .node("Pad", "x pads", "padded")
        .attribute("mode", "reflect")
        .node("Conv", "padded w", "conv")
        .attribute("strides", [2, 1])
        .node("MaxPool", "conv", "pooled")
        .attribute("kernel_shape", [1, 2])
        .node("Reshape", "pooled shape", "rows")
        .node("Slice", "rows one two one", "row")
        .node("Einsum", "row rows", "scores")
        .attribute("equation", "bik,bjk->bij")
        .node("Softmax", "scores", "weights")
        .attribute("axis", -1)
        .node("TopK", "weights two", "best places")
        .node("GatherElements", "scores places", "y")
        .attribute("axis", 2)
        .output("y")
}

fn seeds() -> Vec<Vec<u8>> {
    use control::*;
    let own = [
        layers(),
        uneven_branches(),
        doubling_loop(),
        backward_scan(),
        collecting_loop(),
        edited_sequence("n 2"),
    ];
    let cases =
        std::env::var_os("OLC_MUTATE").into_iter().flat_map(|folder| std::fs::read_dir(folder).unwrap());
    let mut paths: Vec<_> = cases.map(|case| case.unwrap().path().join("model.onnx")).collect();
    paths.sort();
    own.iter().map(Onnx::bytes).chain(paths.iter().filter_map(|path| std::fs::read(path).ok())).collect()
}

fn number(rng: &mut Rng) -> i64 {
    let extremes = [i64::MIN, i64::MAX, i64::MIN + 1, 1 << 31, -1 << 31, 1 << 32, 1 << 62, 1 << 40];
    if rng.u8(..4) == 0 { extremes[rng.usize(..extremes.len())] } else { rng.i64(-3..9) }
}

/// Changes, repeats or drops an entry.
fn edit<T: Clone>(rng: &mut Rng, list: &mut Vec<T>, new: T) {
    let position = rng.usize(..=list.len());
    match rng.u8(..4) {
        _ if position == list.len() => list.push(new),
        0 => drop(list.remove(position)),
        1 => list.insert(position, list[position].clone()),
        _ => list[position] = new,
    }
}

fn mutate_attribute(rng: &mut Rng, attribute: &mut AttributeProto) {
    let new = number(rng);
    attribute.i = Some(new);
    attribute.f = Some([new as f32, f32::NAN, 1e-30][rng.usize(..3)]);
    edit(rng, &mut attribute.ints, new);
    edit(rng, &mut attribute.floats, new as f32);
    attribute.g.iter_mut().for_each(|graph| mutate_graph(rng, graph));
}

/// One change that leaves a well-formed message, and so reaches the operators.
fn mutate_graph(rng: &mut Rng, graph: &mut GraphProto) {
    let names = graph.node.iter().flat_map(|node| node.input.iter().chain(&node.output));
    let name = rng.choice(names.cloned().collect::<Vec<_>>()).unwrap_or_default();
    let new = number(rng);
    let node = rng.choice(&mut graph.node);
    let initializer = rng.choice(&mut graph.initializer);
    let declared = rng.choice(&mut graph.input).and_then(|input| input.r#type.as_mut()?.tensor_type.as_mut());
    match (rng.u8(..12), node, initializer, declared) {
        (0, Some(node), ..) => edit(rng, &mut node.input, name),
        (1, Some(node), ..) => {
            let OperatorName { domain, operator } = rng.choice(operator_names()).unwrap();
            node.domain = domain.into();
            node.op_type = operator.into();
        }
        (2, Some(node), ..) => edit(rng, &mut node.output, "spare".into()),
        (3, .., Some(declared)) => declared.elem_type = rng.i32(0..30),
        (4..=6, .., Some(declared)) => {
            let dim = olc_onnx::proto::Dimension { dim_value: Some(new), dim_param: None };
            edit(rng, &mut declared.shape.get_or_insert_default().dim, dim);
        }
        (7 | 8, _, Some(tensor), _) if tensor.raw_data.len() >= 8 => {
            let mut bytes = tensor.raw_data.to_vec();
            let position = rng.usize(..bytes.len() / 8) * 8;
            bytes[position..][..8].copy_from_slice(&new.to_le_bytes());
            tensor.raw_data = bytes.into();
        }
        (_, Some(node), ..) => {
            rng.choice(&mut node.attribute).into_iter().for_each(|one| mutate_attribute(rng, one))
        }
        _ => {}
    }
}

fn mutate(rng: &mut Rng, seed: &[u8]) -> Vec<u8> {
    if rng.u8(..8) == 0 {
        let mut bytes = seed.to_vec();
        let byte = rng.u8(..);
        edit(rng, &mut bytes, byte);
        return bytes;
    }
    let mut model = ModelProto::decode(seed).unwrap();
    (0..rng.u8(1..4)).for_each(|_| mutate_graph(rng, model.graph.as_mut().unwrap()));
    if rng.u8(..8) == 0 {
        model.opset_import[0].version = rng.i64(1..30);
    }
    model.encode_to_vec()
}

#[test]
fn no_damaged_model_makes_the_importer_panic() {
    let seeds = seeds();
    let mut imported = 0;
    let mut broken = Vec::new();
    let count = std::env::var("OLC_MUTATIONS").map_or(3000, |count| count.parse().unwrap());
    for case in 0..count {
        let bytes = mutate(&mut Rng::with_seed(case as u64), &seeds[case % seeds.len()]).into();
        let source = ModelSource::Bytes { bytes, folder: None };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            import(&source, &ImportOptions::default()).map(|graph| olc_ir::graph::verify(&graph).unwrap())
        }));
        match outcome {
            Ok(result) => imported += usize::from(result.is_ok()),
            Err(_) => broken.push(case),
        }
    }
    assert_eq!(broken, [0; 0], "these mutations panic");
    assert!(imported > count / 20 && imported < count, "{imported} of {count} were imported");
}
