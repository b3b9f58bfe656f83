//! Tree ensembles: seeded forests against a plain walk, and the errors for malformed ones.

use fastrand::Rng;
use olc::{CompileOptions, ElementType, Tensor};
use olc_ir::DType;
use olc_ir::plan::{Kind, Routine, Stage};
use olc_tests::forests::{FEATURES, Forest, Growth};
use olc_tests::graphs::{Case, Engine, every_target};
use olc_tests::{Onnx, for_x86, plan_of, run_everywhere};

use crate::{assert_refused, tensor, vector};

fn floats(dtype: ElementType, columns: usize, numbers: &[f64]) -> Tensor {
    let shape = [numbers.len() / columns, columns];
    match dtype {
        ElementType::F64 => tensor(&shape, numbers),
        _ => tensor(&shape, &Vec::from_iter(numbers.iter().map(|&x| x as f32))),
    }
}

fn check(growth: Growth, dtype: ElementType, (aggregate, combine): (i64, fn(f64, f64) -> f64)) {
    let mut random = Rng::with_seed(7);
    let forest = Forest::new(growth, &mut random);
    let model = forest.onnx(dtype, growth.targets, aggregate).load();
    let held = |x: f64| if dtype == ElementType::F64 { x } else { (x as f32).into() };
    for rows in [0, 3, 150] {
        let x: Vec<f64> = (0..rows * FEATURES).map(|_| held(growth.number(&mut random))).collect();
        let score = |row: &[f64], target: usize| forest.votes(row, target).reduce(combine).unwrap_or(0.0);
        let expected =
            x.chunks(FEATURES).flat_map(|row| (0..growth.targets).map(move |target| score(row, target)));
        let y = run_everywhere(&model, &[floats(dtype, FEATURES, &x)], 0.0);
        assert_eq!(y[0], floats(dtype, growth.targets, &Vec::from_iter(expected)), "{rows} rows");
    }
}

const SUM: (i64, fn(f64, f64) -> f64) = (1, |a, b| a + b);
/// Symmetric trees whose leaves fit a look-up, and some that need two bytes to number theirs.
const SHALLOW: Growth = Growth { sizes: &[1, 2, 3, 4, 5, 6, 6, 7, 7], symmetric: true, ..Growth::USUAL };
const DEEP: Growth = Growth { sizes: &[1, 6, 8, 9, 11], ..SHALLOW };

#[test]
fn comparisons_go_the_specified_way_at_every_threshold() {
    for dtype in [ElementType::F32, ElementType::F64] {
        check(Growth::USUAL, dtype, SUM);
    }
}

#[test]
fn sets_may_have_more_categories_than_a_column_has_bits() {
    for dtype in [ElementType::F32, ElementType::F64] {
        check(Growth { modes: 7, targets: 4, ..Growth::USUAL }, dtype, SUM);
    }
}

#[test]
fn one_tree_may_vote_for_several_targets() {
    for aggregate in [SUM, (2, f64::min), (3, f64::max)] {
        check(Growth { targets: 5, mixed: true, ..Growth::USUAL }, ElementType::F32, aggregate);
    }
}

#[test]
fn a_feature_may_have_more_thresholds_than_a_byte_can_count() {
    check(Growth { sizes: &[300; 12], spread: 2000, targets: 3, ..Growth::USUAL }, ElementType::F32, SUM);
}

#[test]
fn a_row_of_weights_may_take_any_number_of_vectors() {
    for targets in [2, 9, 70] {
        check(
            Growth { sizes: &[1, 20, 50, 140, 9], targets, mixed: true, ..Growth::USUAL },
            ElementType::F32,
            SUM,
        );
    }
}

#[test]
fn symmetric_trees_may_have_any_depth_and_any_targets() {
    for growth in [SHALLOW, DEEP] {
        for (targets, mixed) in [(1, false), (3, false), (2, true), (20, true)] {
            check(Growth { targets, mixed, ..growth }, ElementType::F32, SUM);
        }
    }
}

#[test]
fn symmetric_trees_may_test_sets_and_doubles_and_take_extremes() {
    check(Growth { modes: 6, ..SHALLOW }, ElementType::F32, SUM);
    check(SHALLOW, ElementType::F64, SUM);
    check(Growth { targets: 3, mixed: true, ..SHALLOW }, ElementType::F32, (3, f64::max));
}

#[test]
fn a_symmetric_tree_takes_one_test_for_each_level() {
    let model = Forest::new(DEEP, &mut Rng::with_seed(7)).onnx(ElementType::F32, 1, SUM.0).load();
    let plan = plan_of(&model, &for_x86("avx2"));
    let kernel = plan.kernels().into_iter().find(|kernel| kernel.kinds == [Kind::Forest]).unwrap();
    let Stage::Routine(routine) = &kernel.stages[0] else { panic!("{plan}") };
    let Routine::Forest(block) = &**routine else { panic!("{plan}") };
    let words = DEEP.sizes.iter().sum::<usize>() * olc_ir::plan::TestRecord::WORDS;
    assert_eq!(plan.buffers[block.tests].elements, words as i64);
}

#[test]
fn the_routine_is_right_on_every_machine() {
    let general = Growth { sizes: &[1, 17, 140], ..Growth::USUAL };
    let symmetric = Growth { sizes: &[2, 9], ..SHALLOW };
    for growth in [general, Growth { targets: 18, mixed: true, ..general }, SHALLOW, symmetric] {
        let mut random = Rng::with_seed(7);
        let model = Forest::new(growth, &mut random).onnx(ElementType::F32, growth.targets, SUM.0);
        let numbers = (0..140 * FEATURES).map(|_| growth.number(&mut random));
        let case = Case::of_onnx(
            &model,
            vec![vec![olc_ir::Tensor::from_floats(DType::F32, &[140, FEATURES], numbers)]],
        );
        let difference = |got: &_, expected: &_| case.difference(got, expected);
        assert_eq!(case.compare(Engine::Interpreter, &every_target(), difference), Ok(()));
    }
}

#[test]
fn a_binary_classifier_may_take_from_one_class_what_it_gives_the_other() {
    let model = |last_weight: f32| {
        Onnx::new(21)
            .input("x", ElementType::F32, "n 1")
            .node("ai.onnx.ml.TreeEnsembleClassifier", "x", "label scores")
            .attribute("classlabels_int64s", [4, 9])
            .attribute("base_values", [0.25, 1.0])
            .attribute("nodes_treeids", [0; 3])
            .attribute("nodes_nodeids", [0, 1, 2])
            .attribute("nodes_modes", ["BRANCH_GT", "LEAF", "LEAF"])
            .attribute("nodes_featureids", [0; 3])
            .attribute("nodes_values", [3.0, 0.0, 0.0])
            .attribute("nodes_truenodeids", [2, 0, 0])
            .attribute("nodes_falsenodeids", [1, 0, 0])
            .attribute("class_treeids", [0; 4])
            .attribute("class_nodeids", [1, 1, 2, 2])
            .attribute("class_ids", [0, 1, 1, 0])
            .attribute("class_weights", [2.0, -2.0, 0.5, last_weight])
            .output("label")
            .output("scores")
    };
    for last_weight in [-0.5, -0.75] {
        let y = run_everywhere(&model(last_weight).load(), &[tensor(&[2, 1], &[3.0_f32, 4.0])], 0.0);
        assert_eq!(y, [vector(&[4_i64, 9]), tensor(&[2, 2], &[2.25, -1.0, 0.25 + last_weight, 1.5])]);
    }
}

/// Two equalities that share their true child, as converters write a set, and then two leaves.
fn chain(falses: &[i64], features: [i64; 4]) -> Onnx {
    Onnx::new(21)
        .input("x", ElementType::F32, "n 1")
        .node("ai.onnx.ml.TreeEnsembleClassifier", "x", "label scores")
        .attribute("classlabels_int64s", [4, 9])
        .attribute("nodes_treeids", [5; 4])
        .attribute("nodes_nodeids", [0, 1, 2, 3])
        .attribute("nodes_modes", ["BRANCH_EQ", "BRANCH_EQ", "LEAF", "LEAF"])
        .attribute("nodes_featureids", features)
        .attribute("nodes_values", [3.0, 8.0, 0.0, 0.0])
        .attribute("nodes_truenodeids", [2, 2, 0, 0])
        .attribute("nodes_falsenodeids", falses.to_vec())
        .attribute("class_treeids", [5, 5])
        .attribute("class_nodeids", [2, 3])
        .attribute("class_ids", [0, 0])
        .attribute("class_weights", [0.75, 0.5])
        .output("label")
        .output("scores")
}

#[test]
fn a_binary_classifier_stores_only_its_second_class() {
    let y =
        run_everywhere(&chain(&[1, 3, 0, 0], [0; 4]).load(), &[tensor(&[3, 1], &[3.0_f32, 8.0, 8.5])], 0.0);
    assert_eq!(y, [vector(&[9_i64, 9, 4]), tensor(&[3, 2], &[0.25_f32, 0.75, 0.25, 0.75, 0.5, 0.5])]);
}

#[test]
fn a_malformed_ensemble_is_explained() {
    assert_refused(&chain(&[1, 1, 0, 0], [0; 4]), "has a cycle: node 1 of tree 5 leads back to itself");
    assert_refused(&chain(&[1, 0, 0, 0], [0; 4]), "has a cycle");
    assert_refused(&chain(&[1, 7, 0, 0], [0; 4]), "lacks node 7 of tree 5, which is a child of node 1");
    assert_refused(&chain(&[1, 3, 0], [0; 4]), "has 3 entries in nodes_falsenodeids, and needs 4");
    assert_refused(&chain(&[1, 3, 0, 0], [0, 1, 0, 0]), "tests feature 1 at node 1 of tree 5");
    assert_refused(&chain(&[1, 3, 0, 0], [-1, 0, 0, 0]), "has -1 in nodes_featureids");
}

#[test]
fn a_table_of_weights_that_is_too_large_is_refused() {
    let growth = Growth { sizes: &[400], targets: 1 << 20, mixed: true, ..Growth::USUAL };
    let model = Forest::new(growth, &mut Rng::with_seed(7)).onnx(ElementType::F32, growth.targets, 1).load();
    let Err(olc::Error::Unsupported(message)) = model.compile(&CompileOptions::new()) else {
        panic!("it is not refused as unsupported")
    };
    assert!(message.contains("(TreeEnsemble) has "), "{message}");
    assert!(message.ends_with("for 1048576 targets, and the limit is 268435456 weights"), "{message}");
}
