//! Tree ensembles: seeded forests against a plain walk, and the errors for malformed ones.

use fastrand::Rng;
use olc::{ElementType, Tensor};
use olc_tests::{Onnx, run_everywhere};

use crate::{assert_refused, tensor, vector};

const FEATURES: usize = 3;
const MEMBER: u8 = 6;

/// A position among the branches, or with `true` among the leaves.
type Link = (usize, bool);

struct Branch {
    feature: usize,
    mode: u8,
    numbers: Vec<f64>,
    missing: bool,
    links: [Link; 2],
}

/// How a seeded forest is grown.
#[derive(Clone, Copy)]
struct Growth {
    /// The branches of each tree.
    sizes: &'static [usize],
    modes: u8,
    targets: usize,
    /// Whether one tree votes for several targets.
    mixed: bool,
}

#[derive(Default)]
struct Forest {
    roots: Vec<usize>,
    branches: Vec<Branch>,
    leaves: Vec<(usize, f64)>,
}

/// Few enough that features often equal thresholds. Two of them differ only in `f64`.
fn number(random: &mut Rng) -> f64 {
    let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.1, 0.1_f32.into(), 1e-45];
    if random.u8(..4) == 0 { odd[random.usize(..odd.len())] } else { random.i32(-20..20).into() }
}

impl Forest {
    fn new(growth: Growth, random: &mut Rng) -> Self {
        let mut forest = Self::default();
        for &size in growth.sizes {
            let root = forest.grow(size, growth, random);
            forest.roots.push(root.0);
        }
        forest
    }

    fn grow(&mut self, size: usize, growth: Growth, random: &mut Rng) -> Link {
        if size == 0 {
            let target = if growth.mixed { random.usize(..) } else { self.roots.len() };
            self.leaves.push((target % growth.targets, random.i32(-99..99).into()));
            return (self.leaves.len() - 1, true);
        }
        let part = random.usize(..size);
        let links = [part, size - 1 - part].map(|size| self.grow(size, growth, random));
        let mode = random.u8(..growth.modes);
        let mut numbers: Vec<f64> =
            (0..if mode == MEMBER { 20 } else { 1 }).map(|_| number(random)).collect();
        numbers.retain(|number| mode != MEMBER || !number.is_nan());
        self.branches.push(Branch {
            feature: random.usize(..FEATURES),
            mode,
            numbers,
            missing: random.bool(),
            links,
        });
        (self.branches.len() - 1, false)
    }

    fn leaf(&self, (position, is_leaf): Link, row: &[f64]) -> (usize, f64) {
        if is_leaf {
            return self.leaves[position];
        }
        let branch = &self.branches[position];
        let (x, t) = (row[branch.feature], branch.numbers[0]);
        let results = [x <= t, x < t, x >= t, x > t, x == t, x != t, branch.numbers.contains(&x)];
        let holds = if x.is_nan() { branch.missing } else { results[usize::from(branch.mode)] };
        self.leaf(branch.links[usize::from(!holds)], row)
    }

    fn onnx(&self, dtype: ElementType, targets: usize, aggregate: i64) -> Onnx {
        let each = |field: fn(&Branch) -> usize| {
            Vec::from_iter(self.branches.iter().map(|branch| field(branch) as i64))
        };
        let sets = self.branches.iter().filter(|branch| branch.mode == MEMBER);
        let members = sets.flat_map(|branch| branch.numbers.iter().copied().chain([f64::NAN]));
        Onnx::new(21)
            .opset("ai.onnx.ml", 5)
            .input("x", dtype, &format!("n {FEATURES}"))
            .node("ai.onnx.ml.TreeEnsemble", "x", "y")
            .attribute("n_targets", targets as i64)
            .attribute("aggregate_function", aggregate)
            .attribute("tree_roots", Vec::from_iter(self.roots.iter().map(|&root| root as i64)))
            .attribute("nodes_featureids", each(|branch| branch.feature))
            .attribute("nodes_missing_value_tracks_true", each(|branch| branch.missing.into()))
            .attribute("nodes_truenodeids", each(|branch| branch.links[0].0))
            .attribute("nodes_trueleafs", each(|branch| branch.links[0].1.into()))
            .attribute("nodes_falsenodeids", each(|branch| branch.links[1].0))
            .attribute("nodes_falseleafs", each(|branch| branch.links[1].1.into()))
            .attribute(
                "nodes_modes",
                &vector(&Vec::from_iter(self.branches.iter().map(|branch| branch.mode))),
            )
            .attribute(
                "nodes_splits",
                &vector(&Vec::from_iter(self.branches.iter().map(|branch| branch.numbers[0]))),
            )
            .attribute("membership_values", &vector(&Vec::from_iter(members)))
            .attribute("leaf_targetids", Vec::from_iter(self.leaves.iter().map(|leaf| leaf.0 as i64)))
            .attribute("leaf_weights", &vector(&Vec::from_iter(self.leaves.iter().map(|leaf| leaf.1))))
            .output("y")
    }
}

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
        let x: Vec<f64> = (0..rows * FEATURES).map(|_| held(number(&mut random))).collect();
        let score = |row: &[f64], target: usize| {
            let leaves = forest.roots.iter().map(|&root| forest.leaf((root, false), row));
            leaves.filter(|leaf| leaf.0 == target).map(|leaf| leaf.1).reduce(combine).unwrap_or(0.0)
        };
        let expected =
            x.chunks(FEATURES).flat_map(|row| (0..growth.targets).map(move |target| score(row, target)));
        let y = run_everywhere(&model, &[floats(dtype, FEATURES, &x)], 0.0);
        assert_eq!(y[0], floats(dtype, growth.targets, &Vec::from_iter(expected)), "{rows} rows");
    }
}

const SUM: (i64, fn(f64, f64) -> f64) = (1, |a, b| a + b);
/// Trees of one word of leaves, of several, and of too many to scan.
const SIZES: &[usize] = &[1, 2, 30, 31, 32, 63, 64, 200, 1100];

#[test]
fn comparisons_go_the_specified_way_at_every_threshold() {
    for dtype in [ElementType::F32, ElementType::F64] {
        check(Growth { sizes: SIZES, modes: 4, targets: 1, mixed: false }, dtype, SUM);
    }
}

#[test]
fn sets_may_have_more_categories_than_a_column_has_bits() {
    for dtype in [ElementType::F32, ElementType::F64] {
        check(Growth { sizes: SIZES, modes: 7, targets: 4, mixed: false }, dtype, SUM);
    }
}

#[test]
fn one_tree_may_vote_for_several_targets() {
    for aggregate in [SUM, (2, f64::min), (3, f64::max)] {
        check(Growth { sizes: SIZES, modes: 4, targets: 5, mixed: true }, ElementType::F32, aggregate);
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
