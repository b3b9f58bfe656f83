//! Sequences whose tensors differ in shape, where only a run decides how many there are.

use super::ranks::{Both, body, start};
use super::*;

#[test]
fn a_loop_collects_parts_of_any_size() {
    let corner = body().node("Add", "i ones", "ends").node("Slice", "x zeros ends", "part");
    let corner = corner.node("SequenceInsert", "old part first", "new").output("new");
    let flatten = Onnx::new(21).input("each", I64, "").node("Reshape", "each flat", "inner").output("inner");
    let model =
        start().input("trips", I64, "").input("x", I64, "3 3").ints("zeros", &[0, 0]).ints("ones", &[1, 1]);
    let model = model
        .node("SequenceEmpty", "", "none")
        .node("Loop", "trips - none", "corners")
        .attribute("body", corner)
        .node("SequenceAt", "corners first", "largest")
        .node("SequenceErase", "corners first", "rest")
        .node("SequenceMap", "rest", "vectors")
        .attribute("body", flatten)
        .node("ConcatFromSequence", "vectors", "joined")
        .attribute("axis", 0);
    let model = Both::new(&model.output("largest").output("joined"));
    assert_eq!(model.run(&[scalar(3_i64), iota(&[3, 3])]), [iota(&[3, 3]), ints(&[0, 1, 3, 4, 0])]);
    assert_eq!(model.run(&[scalar(1_i64), iota(&[3, 3])]), [iota(&[1, 1]), ints(&[])]);
}

/// How PyTorch exports `repeat_interleave` with a tensor of counts.
#[test]
fn rows_are_repeated_by_counts() {
    let repeat = body()
        .node("SequenceAt", "rows i", "row")
        .node("SequenceAt", "times i", "count")
        .node("Concat", "count one", "shape")
        .attribute("axis", 0)
        .node("Expand", "row shape", "part")
        .node("SequenceInsert", "old part", "new");
    let model = start()
        .input("x", I64, "n 2")
        .input("counts", I64, "n")
        .node("Shape", "counts", "length")
        .node("ConstantOfShape", "length", "ones")
        .attribute("value", &ints(&[1]))
        .node("SplitToSequence", "x ones", "rows")
        .node("SplitToSequence", "counts ones", "times")
        .node("Size", "counts", "trips")
        .node("SequenceEmpty", "", "none")
        .node("Loop", "trips - none", "parts")
        .attribute("body", repeat.output("new"))
        .node("ConcatFromSequence", "parts", "y")
        .attribute("axis", 0)
        .output("y");
    assert_eq!(model.load().outputs()[0].shape.len(), 2);
    let outputs = Both::new(&model).run(&[iota(&[3, 2]), ints(&[2, 0, 1])]);
    assert_eq!(outputs, [tensor(&[3, 2], &[0_i64, 1, 0, 1, 4, 5])]);
}

#[test]
fn a_split_may_leave_a_short_last_part() {
    let model = start().input("x", I64, "2 n").constant("two", &scalar(2_i64));
    let model = model.node("SplitToSequence", "x two", "parts").attribute("axis", 1);
    let last = Both::new(&model.clone().node("SequenceAt", "parts last", "y").output("y"));
    assert_eq!(last.run(&[iota(&[2, 5])]), [tensor(&[2, 1], &[4_i64, 9])]);
    assert_eq!(last.run(&[iota(&[2, 4])]), [tensor(&[2, 2], &[2_i64, 3, 6, 7])]);

    let stacked =
        model.node("ConcatFromSequence", "parts", "y").attribute("axis", 0).attribute("new_axis", 1);
    let stacked = Both::new(&stacked.output("y"));
    assert_eq!(stacked.run(&[iota(&[2, 4])]), [tensor(&[2, 2, 2], &[0_i64, 1, 4, 5, 2, 3, 6, 7])]);
    assert!(stacked.failure(&[iota(&[2, 5])]).contains("sizes differ on axis 1"));
}

#[test]
fn a_split_may_have_an_open_number_of_sizes() {
    let model = start().input("x", I64, "2 n").input("sizes", I64, "count").input("at", I64, "");
    let model = model.node("SplitToSequence", "x sizes", "parts").attribute("axis", 1);
    let model = model.node("SequenceAt", "parts at", "part").node("ConcatFromSequence", "parts", "whole");
    let model = Both::new(&model.attribute("axis", 1).output("part").output("whole"));
    let inputs = |sizes: &[i64]| [iota(&[2, 3]), ints(sizes), scalar(-1_i64)];
    assert_eq!(model.run(&inputs(&[1, 0, 2])), [tensor(&[2, 2], &[1_i64, 2, 4, 5]), iota(&[2, 3])]);
    for sizes in [&[1, 1][..], &[4, -1], &[3, 3], &[i64::MAX, i64::MAX, 5]] {
        assert!(model.failure(&inputs(sizes)).contains("do not add up"));
    }
}

#[test]
fn a_run_may_pick_from_a_list_of_any_shapes() {
    let model = start().input("x", I64, "2 3").input("z", I64, "n").input("at", I64, "");
    let model = model.node("SequenceConstruct", "x z", "ranks").node("SequenceAt", "ranks at", "a");
    let model = model.node("SequenceConstruct", "z flat", "sizes").node("SequenceAt", "sizes at", "b");
    let model = Both::new(&model.output("a").output("b"));
    let run = |at: i64| model.run(&[iota(&[2, 3]), iota(&[4]), scalar(at)]);
    assert_eq!(run(0), [iota(&[2, 3]), iota(&[4])]);
    assert_eq!(run(-1), [iota(&[4]), ints(&[-1])]);
}

/// How PyTorch exports `parts.append(x.squeeze())` in a loop, and then `torch.stack(parts)`.
#[test]
fn a_run_may_decide_the_rank_of_all_parts() {
    let append = body().node("Add", "x i", "sum").node("Squeeze", "sum", "part");
    let append = append.node("SequenceInsert", "old part", "new").output("new");
    let stacking = |operator: &str, inputs: &str| {
        let model = start().input("trips", I64, "").input("x", I64, "n 2").node("Squeeze", "x", "head");
        let model = model.node(operator, inputs, "init").node("Loop", "trips - init", "parts");
        let model = model.attribute("body", append.clone()).node("ConcatFromSequence", "parts", "y");
        Both::new(&model.attribute("axis", 0).attribute("new_axis", 1).output("y"))
    };
    for (model, trips) in [(stacking("SequenceEmpty", ""), 2_i64), (stacking("SequenceConstruct", "head"), 1)]
    {
        let last = trips - 1;
        let run = |rows: usize| model.run(&[scalar(trips), iota(&[rows, 2])]);
        assert_eq!(run(1), [tensor(&[2, 2], &[0, 1, last, last + 1])]);
        assert_eq!(run(2), [tensor(&[2, 2, 2], &[0, 1, 2, 3, last, last + 1, last + 2, last + 3])]);
    }
}

#[test]
fn a_loop_cannot_collect_parts_of_two_ranks() {
    let append = body().node("SequenceInsert", "old one", "new").output("new");
    let model = start().input("trips", I64, "").node("SequenceConstruct", "first", "init");
    let model = model.node("Loop", "trips - init", "parts").attribute("body", append);
    let model = model.node("SequenceLength", "parts", "y").output("y");
    let message = Both::new(&model).failure(&[scalar(3_i64)]);
    assert!(message.contains("tensors of ranks 0 and 1"), "{message}");
}

#[test]
fn an_inner_loop_may_read_what_the_outer_one_has_collected() {
    let add = Onnx::new(21).input("j", I64, "").input("more", BOOL, "").input("sum", I64, "").output("more");
    let add = add.node("SequenceAt", "old j", "earlier").node("Add", "sum earlier", "next").output("next");
    let append = body().node("Loop", "i - x", "part").attribute("body", add);
    let append = append.node("SequenceInsert", "old part", "new").output("new");
    for trips in [start().input("trips", I64, ""), start().constant("trips", &scalar(4_i64))] {
        let model = trips.ints("x", &[3]).node("SequenceEmpty", "", "none");
        let model = model.node("Loop", "trips - none", "parts").attribute("body", append.clone());
        let model = model.node("ConcatFromSequence", "parts", "y").attribute("axis", 0).output("y");
        let inputs = vec![scalar(4_i64); model.load().inputs().len()];
        assert_eq!(Both::new(&model).run(&inputs), [ints(&[3, 6, 12, 24])]);
    }
}
