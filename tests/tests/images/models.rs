//! Pipelines that hold ONNX models.

use olc::{CompileOptions, ElementType, LoadOptions, Model, Stage, Tensor};
use olc_ir::graph::{Graph, Node};
use olc_onnx::proto::StringStringEntryProto;
use olc_tests::{Onnx, assert_close, for_x86, run_everywhere};

use crate::folder::Folder;

const F32: ElementType = ElementType::F32;
/// The stages before a model, for an RGB input.
const PREPARE: &str = "version = 1
[[inputs]]
[[stages]]
operation = 'resize'
width = 16
height = 12
[[stages]]
name = 'ready'
operation = 'normalise'
mean = [0.4, 0.5, 0.6]
";

fn load(model: Onnx, text: &str, options: &LoadOptions) -> olc::Result<Model> {
    let folder = Folder::with(&[("models/m.onnx", model)]);
    folder.write("p.toml", text);
    Model::load_with(folder.path("p.toml"), options)
}

fn with_model(model: Onnx, rest: &str) -> olc::Result<Model> {
    let text =
        format!("{PREPARE}[[stages]]\nname = 'net'\noperation = 'model'\nfile = 'models/m.onnx'\n{rest}");
    load(model, &text, &LoadOptions::new())
}

fn photo(shape: &[usize]) -> Tensor {
    let mut rng = fastrand::Rng::with_seed(1);
    Tensor::new(shape, &(0..shape.iter().product()).map(|_: usize| rng.u8(..)).collect::<Vec<_>>()).unwrap()
}

fn convolution(shape: &str) -> Onnx {
    Onnx::new(17).input("x", F32, shape).weights("w", &[8, 3, 3, 3]).node("Conv", "x w", "y").output("y")
}

#[test]
fn a_model_gives_what_it_would_for_the_stage_before() {
    let nhwc = Onnx::new(17)
        .input("x", F32, "n 12 16 3")
        .weights("w", &[3, 5])
        .node("MatMul", "x w", "y")
        .output("y");
    let unbatched = |shape| Onnx::new(17).input("x", F32, shape).node("Relu", "x", "y").output("y");
    let models = [
        (convolution("1 3 12 16"), "planar", &[1, 3, 12, 16][..]),
        (convolution("batch 3 h w"), "planar", &[1, 3, 12, 16]),
        (nhwc, "interleaved", &[1, 12, 16, 3]),
        (unbatched("3 h w"), "planar", &[3, 12, 16]),
        (unbatched("h w 3"), "interleaved", &[12, 16, 3]),
    ];
    for (model, layout, shape) in models {
        let outputs = format!("[[outputs]]\nname = 'net'\n[[outputs]]\nname = 'ready'\nlayout = '{layout}'");
        let both =
            run_everywhere(&with_model(model.clone(), &outputs).unwrap(), &[photo(&[20, 31, 3])], 1e-4);
        let ready = Tensor::from_bytes(F32, shape, both[1].bytes()).unwrap();
        assert_close(&both[0], &model.load().interpret(&[ready], 0).unwrap()[0], 1e-6, layout);
    }
}

#[test]
fn no_copy_stands_between_a_stage_and_a_model() {
    let compiled = with_model(convolution("1 3 12 16"), "").unwrap().compile(&for_x86("avx2")).unwrap();
    let graph = Graph::parse(&compiled.emit(Stage::Graph).unwrap()).unwrap();
    let layer = graph
        .nodes
        .iter()
        .filter_map(Node::compute)
        .find(|compute| compute.folds().next().is_some())
        .unwrap();
    let operand = layer.inputs().find(|&input| !graph.is_constant(input)).unwrap();
    let maker = graph.nodes.iter().find(|node| node.outputs() == [operand]).unwrap();
    let stages: Vec<&str> = maker.sources.iter().map(|&source| graph.sources[source].name.as_str()).collect();
    assert!(stages.contains(&"resize") && stages.contains(&"ready"), "{graph}");
}

#[test]
fn frames_are_a_batch_and_an_output_is_an_image_again() {
    let negative = || Onnx::new(17).input("x", F32, "n 3 h w").node("Neg", "x", "y").output("y");
    let stages = "[[stages]]\noperation = 'model'\nfile = 'models/m.onnx'
[[stages]]\noperation = 'expression'\nformula = 'image + input(x, y)'\nlayout = 'interleaved'";
    for (frames, shape) in [("frames = 'open'", &[2, 4, 5, 3][..]), ("", &[4, 5, 3])] {
        let text = format!("version = 1\n[[inputs]]\ntype = 'float32'\n{frames}\n{stages}");
        let outputs = run_everywhere(
            &load(negative(), &text, &LoadOptions::new()).unwrap(),
            &[olc_tests::random(shape, 0)],
            0.0,
        );
        assert_eq!(outputs[0].shape(), shape);
        assert!(outputs[0].as_slice::<f32>().unwrap().iter().all(|&sum| sum == 0.0));
    }
}

/// Three fixed boxes, whose scores are the greatest values of the image's channels. It keeps those above `least_score`.
fn detector() -> Onnx {
    let boxes = [0.0_f32, 160.0, 320.0, 320.0, 320.0, 160.0, 640.0, 320.0, 0.0, 320.0, 640.0, 480.0];
    Onnx::new(17)
        .input("images", F32, "1 3 640 640")
        .input("least_score", F32, "1")
        .input("most_boxes", ElementType::I64, "1")
        .constant("all", &Tensor::new(&[1, 3, 4], &boxes).unwrap())
        .constant("overlap", &Tensor::new(&[1], &[0.5_f32]).unwrap())
        .constant("column", &Tensor::new(&[], &[2_i64]).unwrap())
        .ints("row", &[1, 1, 3])
        .node("GlobalMaxPool", "images", "greatest")
        .node("Reshape", "greatest row", "all_scores")
        .node("NonMaxSuppression", "all all_scores most_boxes overlap least_score", "kept")
        .node("Gather", "kept column", "classes")
        .attribute("axis", 1)
        .node("Gather", "all classes", "boxes")
        .attribute("axis", 1)
        .output("boxes")
        .output("classes")
}

/// The pipeline is the manual's.
#[test]
fn a_detectors_boxes_are_mapped_back_to_the_frame() {
    let manual = include_str!("../../../docs/image-models.md");
    let listing = manual.split("```toml\n").find(|listing| listing.contains("detector.onnx")).unwrap();
    let text = listing.split_once("```").unwrap().0.replace("detector.onnx", "models/m.onnx");
    let model = load(detector(), &text, &LoadOptions::new()).unwrap();
    assert_eq!(model.outputs().iter().map(|port| &port.name).collect::<Vec<_>>(), ["boxes", "classes"]);
    // A frame of 8 by 4 that is all red.
    let frame = Tensor::new(&[6, 8], &[&[81_u8; 32][..], &[90, 240].repeat(8)].concat()).unwrap();
    let mut session = model.compile(&CompileOptions::new()).unwrap().session(&Default::default()).unwrap();
    let mut above = |least: f32| session.run(&[frame.clone(), Tensor::new(&[], &[least]).unwrap()]).unwrap();
    assert_eq!(
        above(0.9),
        [Tensor::new(&[1, 1, 4], &[0.0_f32, 0.0, 4.0, 2.0]).unwrap(), Tensor::new(&[1], &[0_i64]).unwrap()]
    );
    assert_eq!(above(0.1)[0].shape(), [1, 3, 4]);
    assert_eq!(above(2.0)[0].shape(), [1, 0, 4]);
}

#[test]
fn a_model_with_several_outputs_gives_them_all_or_those_that_are_named() {
    let model = || convolution("1 3 12 16").node("Relu", "y", "z").node("Neg", "z", "n").output("n");
    let names = |rest| {
        with_model(model(), rest).unwrap().outputs().iter().map(|port| port.name.clone()).collect::<Vec<_>>()
    };
    assert_eq!(names(""), ["net.y", "net.n"]);
    assert_eq!(names("outputs = 'z'"), ["net"]);
    assert_eq!(names("[[outputs]]\nname = 'net.n'"), ["net.n"]);
}

#[test]
fn external_data_is_read_and_listed() {
    let mut model = convolution("1 3 12 16");
    let expected = with_model(model.clone(), "").unwrap().interpret(&[photo(&[9, 9, 3])], 0).unwrap();
    let weights = &mut model.graph.initializer[0];
    let data = std::mem::take(&mut weights.raw_data);
    weights.data_location = 1;
    weights.external_data = vec![StringStringEntryProto { key: "location".into(), value: "w.bin".into() }];
    let folder = Folder::with(&[("models/m.onnx", model)]);
    folder.write("models/w.bin", data);
    folder.write("p.toml", format!("{PREPARE}[[stages]]\noperation = 'model'\nfile = 'models/m.onnx'"));
    let loaded = Model::load(folder.path("p.toml")).unwrap();
    assert_eq!(loaded.interpret(&[photo(&[9, 9, 3])], 0).unwrap(), expected);
    assert_eq!(loaded.files(), ["p.toml", "models/m.onnx", "models/w.bin"].map(|name| folder.path(name)));
    assert_eq!(olc_image::named_files(&folder.path("p.toml")).unwrap(), loaded.files()[1..]);
    folder.run("olc compile p.toml -o p.o --depfile p.d").succeeds();
    assert!(["p.toml", "models/m.onnx", "models/w.bin"].iter().all(|name| folder.text("p.d").contains(name)));
}

#[test]
fn a_model_that_does_not_fit_is_told_both_shapes() {
    let two = || convolution("1 3 12 16").input("extra", F32, "2").node("Neg", "extra", "e").output("e");
    let unknown = Onnx::new(17).input("x", F32, "1 3 12 16").node("Frobnicate", "x", "y").output("y");
    for (model, rest, words) in [
        (
            convolution("1 3 224 224"),
            "",
            "cannot give float32 rgb, 16 by 12 to its model's input \"x\", float32[1, 3, 224, 224]",
        ),
        (convolution("1 3 12 16"), "input = 'resize'", "put a `normalise` stage before it"),
        (convolution("1 3 12 16"), "inputs = { xx = 'ready' }", "has a model with no input \"xx\""),
        (convolution("1 3 12 16"), "inputs = ['ready', 'ready']", "too many inputs"),
        (convolution("1 3 12 16"), "outputs = 'q'", "has no tensor \"q\""),
        (two(), "", "has nothing for its model's input \"extra\", float32[2]"),
        (two(), "inputs = { extra = [1, 2, 3] }", "cannot give float64[3] to its model's input \"extra\""),
        (unknown, "", "Frobnicate"),
    ] {
        let error = with_model(model, rest).unwrap_err();
        assert!(
            !matches!(error, olc::Error::InvalidOption(_)) && error.to_string().contains(words),
            "{error}"
        );
    }
}
