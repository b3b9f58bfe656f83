//! Branches, loops, sequences and functions.

use olc_onnx::proto::{AttributeProto, FunctionProto, ModelProto};
use prost::Message;

use super::*;

fn graph() -> Onnx {
    Onnx::new(21)
}

/// A branch of one node.
fn branch(operator: &str, inputs: &str) -> Onnx {
    graph().node(operator, inputs, "inner").output("inner")
}

fn choose(model: Onnx, output: &str, then: Onnx, otherwise: Onnx) -> Onnx {
    model.node("If", "flag", output).attribute("then_branch", then).attribute("else_branch", otherwise)
}

/// A loop's body so far: it takes `i`, `go` and `old`.
fn body() -> Onnx {
    graph().input("i", I64, "").input("go", BOOL, "").input("old", I64, "")
}

pub fn uneven_branches() -> Onnx {
    let model = graph().input("x", I64, "n").input("flag", BOOL, "");
    let twice = branch("Concat", "x x").attribute("axis", 0);
    choose(model, "y", twice, branch("Neg", "x")).output("y")
}

#[test]
fn branches_may_differ_in_size() {
    assert_eq!(run(&uneven_branches(), &[ints(&[1, 2]), scalar(true)]), [ints(&[1, 2, 1, 2])]);
    assert_eq!(run(&uneven_branches(), &[ints(&[1, 2]), scalar(false)]), [ints(&[-1, -2])]);
}

#[test]
fn a_known_condition_leaves_the_other_branch_unread() {
    let model = graph().input("x", I64, "1").constant("flag", &scalar(false));
    let model = choose(model, "y", branch("org.example.Unknown", "x"), branch("Neg", "x")).output("y");
    assert_eq!(run(&model, &[ints(&[4])]), [ints(&[-4])]);
}

#[test]
fn a_branch_that_cannot_fit_fails_only_when_taken() {
    let model = graph().input("x", I64, "2").input("flag", BOOL, "").ints("three", &[3]);
    let model = choose(model, "y", branch("Reshape", "x three"), branch("Neg", "x")).output("y");
    assert_eq!(run(&model, &[ints(&[1, 2]), scalar(false)]), [ints(&[-1, -2])]);
    assert_eq!(
        failure(&model, &[ints(&[1, 2]), scalar(true)]),
        "node \"y\" (If) cannot take its then branch: node \"inner\" (Reshape) cannot reshape [2] to [3]"
    );
}

#[test]
fn branches_may_differ_in_rank() {
    let model = graph().input("x", I64, "2").input("flag", BOOL, "").ints("zero", &[0]);
    let model = choose(model, "chosen", branch("Unsqueeze", "x zero"), branch("Neg", "x"));
    let [yes, no] = [true, false].map(|flag| [ints(&[1, 2]), scalar(flag)]);
    let shape = model.clone().node("Shape", "chosen", "y").output("y");
    assert_eq!((run(&shape, &yes), run(&shape, &no)), (vec![ints(&[1, 2])], vec![ints(&[2])]));

    let only_matrices = model.clone().node("Transpose", "chosen", "y").attribute("perm", [1, 0]).output("y");
    assert_eq!(run(&only_matrices, &yes), [tensor(&[2, 1], &[1_i64, 2])]);
    assert!(failure(&only_matrices, &no).contains("(Transpose) has axis 1"));

    let given_out = model.output("chosen");
    assert_eq!(run(&given_out, &no), [ints(&[-1, -2])]);
    assert_eq!(run(&given_out, &yes), [tensor(&[1, 2], &[1_i64, 2])]);
}

#[test]
fn a_rank_may_differ_beyond_a_known_branch() {
    let inner = choose(graph(), "chosen", branch("Unsqueeze", "x zero"), branch("Neg", "x")).output("chosen");
    let model = graph()
        .input("x", I64, "2")
        .input("flag", BOOL, "")
        .ints("zero", &[0])
        .constant("yes", &scalar(true));
    let model = model
        .node("If", "yes", "outer")
        .attribute("then_branch", inner)
        .attribute("else_branch", branch("Neg", "x"));
    let model = model.node("Shape", "outer", "y").output("y");
    assert_eq!(run(&model, &[ints(&[1, 2]), scalar(true)]), [ints(&[1, 2])]);
    assert_eq!(run(&model, &[ints(&[1, 2]), scalar(false)]), [ints(&[2])]);
}

pub fn doubling_loop() -> Onnx {
    let body = body()
        .node("Concat", "old old", "new")
        .attribute("axis", 0)
        .node("ReduceSum", "new", "total")
        .node("Less", "total limit", "again");
    let model = graph().input("x", I64, "2").ints("limit", &[20]).node("Loop", "- - x", "y totals");
    model.attribute("body", body.output("again").output("new").output("total")).output("y").output("totals")
}

#[test]
fn a_loop_grows_until_the_data_says_stop() {
    let outputs = run(&doubling_loop(), &[ints(&[2, 3])]);
    assert_eq!(outputs, [ints(&[2, 3].repeat(4)), tensor(&[2, 1], &[10_i64, 20])]);
}

#[test]
fn a_counted_loop_may_not_run_at_all() {
    let body = body().node("Add", "old i", "new").output("go").output("new").output("old");
    let model = graph().input("trips", I64, "").ints("x", &[10]).node("Loop", "trips - x", "y before");
    let model = model.attribute("body", body).output("y").output("before");
    assert_eq!(run(&model, &[scalar(3_i64)]), [ints(&[13]), tensor(&[3, 1], &[10_i64, 10, 11])]);
    assert_eq!(run(&model, &[scalar(i64::MIN)]), [ints(&[10]), iota(&[0, 1])]);
}

#[test]
fn a_loop_without_an_end_is_refused() {
    let model = graph().input("x", I64, "").node("Loop", "- - x", "y");
    assert!(
        refusal(&model.attribute("body", body().output("go").output("old")).output("y"))
            .contains("never ends")
    );
}

pub fn backward_scan() -> Onnx {
    let body = graph().input("sum", I64, "").input("column", I64, "").node("Add", "sum column", "next");
    graph()
        .input("x", I64, "2 n")
        .ints("zeros", &[0, 0])
        .node("Scan", "zeros x", "total sums")
        .attribute("body", body.output("next").output("next"))
        .attribute("num_scan_inputs", 1)
        .attribute("scan_input_axes", [1])
        .attribute("scan_input_directions", [1])
        .attribute("scan_output_axes", [-1])
        .attribute("scan_output_directions", [1])
        .output("total")
        .output("sums")
}

#[test]
fn a_scan_takes_axes_and_directions() {
    assert_eq!(
        run(&backward_scan(), &[iota(&[2, 3])]),
        [ints(&[3, 12]), tensor(&[2, 3], &[3_i64, 3, 2, 12, 9, 5])]
    );
}

/// Joins what `piece` makes as `piece` in each iteration of a loop of `trips`.
fn collecting(model: Onnx, piece: Onnx) -> Onnx {
    let body = piece.node("SequenceInsert", "old piece", "new").output("go").output("new");
    let model =
        model.node("SequenceEmpty", "", "none").node("Loop", "trips - none", "all").attribute("body", body);
    model.node("ConcatFromSequence", "all", "y").attribute("axis", 0).output("y")
}

pub fn collecting_loop() -> Onnx {
    collecting(graph().input("trips", I64, "").ints("x", &[1, 10]), body().node("Mul", "x i", "piece"))
}

#[test]
fn a_loop_collects_a_sequence() {
    assert_eq!(run(&collecting_loop(), &[scalar(3_i64)]), [ints(&[0, 0, 1, 10, 2, 20])]);
    assert_eq!(run(&collecting_loop(), &[scalar(0_i64)]), [ints(&[])]);
}

#[test]
fn a_loop_collects_tensors_of_different_shapes() {
    let model = graph().constant("one", &scalar(1_i64)).constant("end", &scalar(3_i64));
    let piece = body().node("Range", "i end one", "piece");
    let known = collecting(model.clone().constant("trips", &scalar(3_i64)), piece.clone());
    assert_eq!(run(&known, &[]), [ints(&[0, 1, 2, 1, 2, 2])]);
    let open = collecting(model.input("trips", I64, ""), piece);
    assert_eq!(run(&open, &[scalar(1_i64)]), [ints(&[0, 1, 2])]);
    assert_eq!(run(&open, &[scalar(2_i64)]), [ints(&[0, 1, 2, 1, 2])]);
}

pub fn edited_sequence(shape: &str) -> Onnx {
    graph()
        .input("x", I64, shape)
        .input("at", I64, "")
        .node("SplitToSequence", "x", "rows")
        .attribute("keepdims", 0)
        .node("SequenceMap", "rows", "negated")
        .attribute("body", graph().input("row", I64, "").node("Neg", "row", "inner").output("inner"))
        .node("SequenceAt", "rows at", "picked")
        .node("SequenceErase", "negated", "fewer")
        .node("SequenceInsert", "fewer picked at", "all")
        .node("ConcatFromSequence", "all", "y")
        .attribute("axis", 1)
        .attribute("new_axis", 1)
        .node("SequenceLength", "fewer", "length")
        .output("y")
        .output("length")
}

#[test]
fn sequences_are_edited_at_positions_that_a_run_decides() {
    for model in ["3 2", "n 2"].map(edited_sequence) {
        let outputs = run(&model, &[iota(&[3, 2]), scalar(1_i64)]);
        assert_eq!(outputs, [tensor(&[2, 3], &[0_i64, 2, -2, -1, 3, -3]), scalar(2_i64)]);
        assert!(failure(&model, &[iota(&[3, 2]), scalar(3_i64)]).contains("out of range"));
    }
}

#[test]
fn a_branch_decides_a_sequence_or_an_optional() {
    let model = graph().input("x", I64, "2").input("flag", BOOL, "");
    let [yes, no] = [true, false].map(|flag| [ints(&[1, 2]), scalar(flag)]);
    let lists =
        choose(model.clone(), "list", branch("SequenceConstruct", "x x"), branch("SequenceEmpty", ""));
    let lists = lists.node("SequenceLength", "list", "y").output("y");
    assert_eq!((run(&lists, &yes), run(&lists, &no)), (vec![scalar(2_i64)], vec![scalar(0_i64)]));
    let maybe = choose(model, "maybe", branch("Optional", "x"), branch("Optional", ""));
    let maybe = maybe.node("OptionalHasElement", "maybe", "y").output("y");
    assert_eq!((run(&maybe, &yes), run(&maybe, &no)), (vec![scalar(true)], vec![scalar(false)]));
}

#[test]
fn flex_attention_applies_its_subgraphs() {
    let modifier = |operator| graph().input("a", F32, "").node(operator, "a", "inner").output("inner");
    let model = graph().input("q", F32, "1 1 1 1").input("k", F32, "1 1 2 1").input("v", F32, "1 1 2 1");
    let model = model.node("ai.onnx.preview.FlexAttention", "q k v", "y");
    let model =
        model.attribute("score_mod", modifier("Log")).attribute("prob_mod", modifier("Neg")).output("y");
    let [k, v] = [[1.0_f32, 3.0], [4.0, 8.0]].map(|column| tensor(&[1, 1, 2, 1], &column));
    let outputs = run(&model, &[tensor(&[1; 4], &[1.0_f32]), k, v]);
    olc_tests::assert_close(&outputs[0], &tensor(&[1; 4], &[-7.0_f32]), 1e-6, "y");
}

/// A function `local.NAME` from `a` to `b`.
fn function(name: &str, body: Onnx) -> FunctionProto {
    let input = vec!["a".into()];
    let output = vec!["b".into()];
    let node = body.graph.node;
    let opset_import = body.opsets;
    FunctionProto {
        name: name.into(),
        domain: "local".into(),
        input,
        output,
        node,
        opset_import,
        ..Default::default()
    }
}

fn with_functions(model: Onnx, functions: Vec<FunctionProto>) -> olc::Result<olc::Model> {
    let proto = ModelProto { functions, ..ModelProto::decode(&*model.bytes()).unwrap() };
    olc::Model::from_bytes(proto.encode_to_vec(), &LoadOptions::new())
}

#[test]
fn functions_take_attributes_and_their_defaults() {
    let mut relu = function("Relu", graph().node("LeakyRelu", "a", "b").attribute("alpha", 0.0));
    relu.node[0].attribute[0].ref_attr_name = "leak".into();
    relu.attribute_proto.push(AttributeProto { name: "leak".into(), f: Some(0.5), ..Default::default() });
    let model = graph().input("x", F32, "1").node("local.Relu", "x", "t").node("local.Relu", "t", "y");
    let model = with_functions(model.attribute("leak", 3.0).output("y"), vec![relu]).unwrap();
    assert_eq!(model.interpret(&[floats(&[-4.0])], 0).unwrap(), [floats(&[-6.0])]);
}

#[test]
fn a_call_cannot_give_a_stray_attribute_in_place_of_a_declared_one() {
    let mut relu = function("Relu", graph().node("LeakyRelu", "a", "b").attribute("alpha", 0.0));
    relu.node[0].attribute[0].ref_attr_name = "leak".into();
    relu.attribute.push("leak".into());
    let call = || graph().input("x", F32, "1").node("local.Relu", "x", "y").attribute("slope", 0.5);
    let message = with_functions(call().output("y"), vec![relu.clone()]).map(drop).unwrap_err().to_string();
    assert!(message.contains("\"slope\"") && message.contains("\"leak\""), "{message}");

    let complete = with_functions(call().attribute("leak", 3.0).output("y"), vec![relu]).unwrap();
    assert_eq!(complete.interpret(&[floats(&[-4.0])], 0).unwrap(), [floats(&[-12.0])]);
}

#[test]
fn endless_nesting_is_refused() {
    let model = graph().input("x", F32, "1").node("local.Again", "x", "y").output("y");
    let again = function("Again", graph().node("local.Again", "a", "b"));
    assert!(
        with_functions(model, vec![again]).map(drop).unwrap_err().to_string().contains("nested more than")
    );

    let nest = |inner, _| choose(graph(), "y", inner, branch("Abs", "x")).output("y");
    let deep = (0..40).fold(branch("Neg", "x"), nest).input("x", F32, "1").input("flag", BOOL, "");
    assert!(refusal(&deep).contains("nested more than"));
}
