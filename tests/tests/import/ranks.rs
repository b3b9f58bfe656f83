//! Ranks that only a run decides. The compiled code is checked as well as the interpreter.

use olc::{CompileOptions, Model, SessionOptions, Stage};

use super::*;

/// A model with the constants that these tests use.
pub fn start() -> Onnx {
    let model = Onnx::new(21).ints("zero", &[0]).ints("one", &[1]).ints("flat", &[-1]);
    model.constant("first", &scalar(0_i64)).constant("last", &scalar(-1_i64))
}

/// A loop's body so far: it takes `i`, `go` and `old`, and gives `go`.
pub fn body() -> Onnx {
    Onnx::new(21).input("i", I64, "").input("go", BOOL, "").input("old", I64, "").output("go")
}

/// Runs a model in the interpreter and as compiled code, which must agree.
pub struct Both {
    model: Model,
    compiled: olc::Compiled,
}

impl Both {
    #[track_caller]
    pub fn new(model: &Onnx) -> Self {
        let model = model.load();
        Self { compiled: model.compile(&CompileOptions::new()).unwrap(), model }
    }

    #[track_caller]
    pub fn run(&self, inputs: &[Tensor]) -> Vec<Tensor> {
        let outputs = self.compiled.session(&SessionOptions::new()).unwrap().run(inputs).unwrap();
        assert_eq!(outputs, self.model.interpret(inputs, 0).unwrap());
        outputs
    }

    #[track_caller]
    pub fn failure(&self, inputs: &[Tensor]) -> String {
        self.compiled.session(&SessionOptions::new()).unwrap().run(inputs).unwrap_err().to_string()
    }
}

fn negated(shape: &[usize]) -> Tensor {
    tensor(shape, &Vec::from_iter((0..shape.iter().product::<usize>() as i64).map(|n| -n)))
}

#[test]
fn squeeze_removes_whichever_open_sizes_are_one() {
    let model = start().input("x", I64, "a 3 b 1 c").node("Squeeze", "x", "y").node("Neg", "y", "z");
    let model = Both::new(&model.node("Shape", "y", "shape").output("y").output("z").output("shape"));
    for choice in 0..12 {
        let full = [choice % 3, 3, 1 + choice / 3 % 2, 1, 1 + choice / 6 * 4];
        let kept: Vec<usize> = full.into_iter().filter(|&size| size != 1).collect();
        let shape = ints(&Vec::from_iter(kept.iter().map(|&size| size as i64)));
        assert_eq!(model.run(&[iota(&full)]), [iota(&kept), negated(&kept), shape]);
    }
}

#[test]
fn a_squeezed_output_keeps_the_names_of_its_sizes() {
    let model = start().input("x", I64, "a b 1 3").node("Squeeze", "x", "s").node("Neg", "s", "y");
    let model = Both::new(&model.output("y"));
    assert_eq!(model.model.outputs()[0].to_string(), "y: int64[a, b, 3]");
    assert_eq!(model.run(&[iota(&[1, 2, 1, 3])]), [negated(&[2, 3])]);
    assert_eq!(model.run(&[iota(&[4, 1, 1, 3])]), [negated(&[4, 3])]);
    assert_eq!(model.run(&[iota(&[1, 1, 1, 3])]), [negated(&[3])]);
}

#[test]
fn data_may_decide_what_is_squeezed() {
    let model = start().input("x", I64, "4").node("NonZero", "x", "places").node("Squeeze", "places", "at");
    let model = Both::new(&model.node("Gather", "x at", "y").output("y"));
    assert_eq!(model.run(&[ints(&[0, 7, 0, 9])]), [ints(&[7, 9])]);
    assert_eq!(model.run(&[ints(&[0, 7, 0, 0])]), [scalar(7_i64)]);
    assert_eq!(model.run(&[ints(&[0; 4])]), [ints(&[])]);
}

#[test]
fn a_rank_that_does_not_fit_fails_only_the_runs_that_have_it() {
    let model = start().input("x", I64, "n 2").node("Squeeze", "x", "s").node("Transpose", "s", "y");
    let model = Both::new(&model.attribute("perm", [1, 0]).output("y"));
    assert_eq!(model.run(&[iota(&[2, 2])]), [tensor(&[2, 2], &[0_i64, 2, 1, 3])]);
    assert!(model.failure(&[iota(&[1, 2])]).contains("node \"y\" (Transpose) has axis 1"));
}

#[test]
fn many_inputs_may_be_squeezed_alike() {
    let names = |prefix: &str| Vec::from_iter((0..12).map(|n| format!("{prefix}{n}")));
    let squeeze = |model: Onnx, (x, s): (&String, String)| model.input(x, I64, "? 1").node("Squeeze", x, &s);
    let model = names("x").iter().zip(names("s")).fold(start(), squeeze);
    let model = Both::new(&model.node("Min", &names("s").join(" "), "y").output("y"));
    let mut inputs = vec![iota(&[3, 1]); 12];
    assert_eq!(model.run(&inputs), [iota(&[3])]);
    assert_eq!(model.run(&vec![iota(&[1, 1]); 12]), [iota(&[])]);
    inputs[5] = iota(&[1, 1]);
    assert!(model.failure(&inputs).contains("(Min) has too many inputs whose ranks a run decides"));
}

/// So many times `v = -v.squeeze(0)`, as PyTorch exports it, each followed by `finish`.
fn squeezing_blocks(count: usize, finish: (&str, &str)) -> Onnx {
    let block = |model: Onnx, n: usize| {
        let branch =
            |operator, inputs: String| Onnx::new(21).node(operator, &inputs, "inner").output("inner");
        model
            .node("Shape", &format!("v{n}"), &format!("size{n}"))
            .attribute("end", 1)
            .node("Equal", &format!("size{n} one"), &format!("single{n}"))
            .node("If", &format!("single{n}"), &format!("either{n}"))
            .attribute("then_branch", branch("Squeeze", format!("v{n} zero")))
            .attribute("else_branch", branch("Identity", format!("v{n}")))
            .node("Neg", &format!("either{n}"), &format!("negated{n}"))
            .node(finish.0, &format!("negated{n} {}", finish.1), &format!("v{}", n + 1))
    };
    (0..count)
        .fold(start().ints("rows", &[-1, 4]).input("v0", I64, "n 4"), block)
        .output(&format!("v{count}"))
}

#[test]
fn branches_of_different_ranks_rejoin() {
    let model = Both::new(&squeezing_blocks(7, ("Reshape", "rows")));
    assert_eq!(model.model.outputs()[0].to_string(), "v7: int64[n, 4]");
    for rows in [1, 3] {
        assert_eq!(model.run(&[iota(&[rows, 4])]), [negated(&[rows, 4])]);
    }
}

#[test]
fn the_graph_grows_linearly_whether_or_not_the_ranks_rejoin() {
    for finish in [("Add", "v0"), ("Identity", "")] {
        let lines = |count| {
            let compiled = Both::new(&squeezing_blocks(count, finish)).compiled;
            compiled.emit(Stage::Graph).unwrap().lines().count()
        };
        assert!(lines(12) < 3 * lines(6));
    }
}

#[test]
fn a_loop_may_change_the_rank_of_its_state() {
    let sums = body().input("older", I64, "").node("Add", "old x", "new").node("Add", "older old", "newer");
    let model =
        start().input("trips", I64, "").input("x", I64, "n").node("Loop", "trips - first first", "y z");
    let model =
        Both::new(&model.attribute("body", sums.output("new").output("newer")).output("y").output("z"));
    let run = |trips: i64| model.run(&[scalar(trips), ints(&[1, 2])]);
    assert_eq!(run(0), [scalar(0_i64), scalar(0_i64)]);
    assert_eq!(run(1), [ints(&[1, 2]), scalar(0_i64)]);
    assert_eq!(run(4), [ints(&[4, 8]), ints(&[6, 12])]);
}

#[test]
fn a_run_may_decide_the_rank_of_a_scan_output() {
    let rows = body().node("Add", "old x", "new").node("Squeeze", "new", "row").output("new").output("row");
    let model = start().input("trips", I64, "").input("x", I64, "n 1").node("Loop", "trips - x", "total y");
    let model = Both::new(&model.attribute("body", rows).output("y"));
    assert_eq!(model.run(&[scalar(2_i64), tensor(&[1, 1], &[5_i64])]), [ints(&[10, 15])]);
    assert_eq!(model.run(&[scalar(2_i64), iota(&[2, 1])]), [tensor(&[2, 2], &[0_i64, 2, 0, 3])]);
}

#[test]
fn a_list_of_axes_may_have_an_open_length() {
    let model =
        start().input("x", I64, "2 3").input("axes", I64, "count").node("ReduceSum", "x axes", "kept");
    let model = model.node("ReduceMax", "x axes", "dropped").attribute("keepdims", 0);
    let model = Both::new(&model.output("kept").output("dropped"));
    let run = |axes: &[i64]| model.run(&[iota(&[2, 3]), ints(axes)]);
    assert_eq!(run(&[-1]), [tensor(&[2, 1], &[3_i64, 12]), ints(&[2, 5])]);
    assert_eq!(run(&[1, 0]), [tensor(&[1, 1], &[15_i64]), scalar(5_i64)]);
    assert_eq!(run(&[]), run(&[1, 0]));
    assert!(model.failure(&[iota(&[2, 3]), ints(&[0, 1, 0])]).contains("more than 2 sizes or axes"));
}

#[test]
fn a_size_that_works_out_as_zero_is_copied() {
    let model = |rest: &[i64]| {
        let model = start().input("x", I64, "n 6").input("like", I64, "m").ints("rest", rest);
        let model =
            model.node("Shape", "like", "rows").node("Concat", "rows rest", "shape").attribute("axis", 0);
        Both::new(&model.node("Reshape", "x shape", "y").output("y"))
    };
    let inputs = |rows| [iota(&[3, 6]), iota(&[rows])];
    let [fixed, open] = [model(&[2, 3]), model(&[-1])];
    assert_eq!(fixed.run(&inputs(0)), [iota(&[3, 2, 3])]);
    assert_eq!(fixed.run(&inputs(3)), [iota(&[3, 2, 3])]);
    assert!(fixed.failure(&inputs(2)).contains("cannot reshape"));
    assert_eq!(open.run(&inputs(0)), [iota(&[3, 6])]);
    assert_eq!(open.run(&inputs(2)), [iota(&[2, 9])]);
}

#[test]
fn a_subgraph_may_list_its_initializers_as_inputs() {
    let adding =
        body().input("step", I64, "1").ints("step", &[5]).node("Add", "old step", "new").output("new");
    let model = start().input("trips", I64, "").node("Loop", "trips - one", "y").attribute("body", adding);
    assert_eq!(run(&model.output("y"), &[scalar(3_i64)]), [ints(&[16])]);
}
