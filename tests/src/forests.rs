//! Seeded forests, whose weights are whole numbers, so that their sums are exact in any order.

use fastrand::Rng;
use olc::{Element, ElementType, Tensor};

use crate::Onnx;

pub const FEATURES: usize = 3;
const MEMBER: u8 = 6;

/// A position among the branches, or with `true` among the leaves.
type Link = (usize, bool);

#[derive(Clone)]
struct Question {
    feature: usize,
    mode: u8,
    numbers: Vec<f64>,
    missing: bool,
}

struct Branch {
    question: Question,
    links: [Link; 2],
}

/// How a seeded forest is grown.
#[derive(Clone, Copy)]
pub struct Growth {
    /// The branches of each tree, or its levels if it is symmetric.
    pub sizes: &'static [usize],
    pub symmetric: bool,
    /// How many of TreeEnsemble's modes it uses. The first four are the comparisons of order.
    pub modes: u8,
    pub targets: usize,
    /// Whether one tree votes for several targets.
    pub mixed: bool,
    /// The greatest magnitude of a threshold or a feature that is a whole number.
    pub spread: i32,
}

impl Growth {
    /// Trees of one word of leaves, of several, at the limits of a look-up, and of too many to scan.
    pub const USUAL: Self = Self {
        sizes: &[1, 2, 30, 31, 32, 63, 64, 127, 128, 200, 400, 1100],
        symmetric: false,
        modes: 4,
        targets: 1,
        mixed: false,
        spread: 20,
    };

    /// Few enough that features often equal thresholds. Two of them differ only in `f64`.
    pub fn number(self, random: &mut Rng) -> f64 {
        let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.1, 0.1_f32.into(), 1e-45];
        if random.u8(..4) == 0 {
            odd[random.usize(..odd.len())]
        } else {
            random.i32(-self.spread..self.spread).into()
        }
    }

    fn question(self, random: &mut Rng) -> Question {
        let mode = random.u8(..self.modes);
        let mut numbers: Vec<f64> =
            (0..if mode == MEMBER { 20 } else { 1 }).map(|_| self.number(random)).collect();
        numbers.retain(|number| mode != MEMBER || !number.is_nan());
        Question { feature: random.usize(..FEATURES), mode, numbers, missing: random.bool() }
    }
}

#[derive(Default)]
pub struct Forest {
    roots: Vec<usize>,
    branches: Vec<Branch>,
    leaves: Vec<(usize, f64)>,
}

impl Forest {
    pub fn new(growth: Growth, random: &mut Rng) -> Self {
        let mut forest = Self::default();
        for &size in growth.sizes {
            let root = if growth.symmetric {
                let levels: Vec<Question> = (0..size).map(|_| growth.question(random)).collect();
                forest.grow_levels(&levels, growth, random)
            } else {
                forest.grow(size, growth, random)
            };
            forest.roots.push(root.0);
        }
        forest
    }

    fn grow(&mut self, size: usize, growth: Growth, random: &mut Rng) -> Link {
        if size == 0 {
            return self.add_leaf(growth, random);
        }
        let part = random.usize(..size);
        let links = [part, size - 1 - part].map(|size| self.grow(size, growth, random));
        self.branches.push(Branch { question: growth.question(random), links });
        (self.branches.len() - 1, false)
    }

    fn grow_levels(&mut self, levels: &[Question], growth: Growth, random: &mut Rng) -> Link {
        let Some((question, rest)) = levels.split_first() else { return self.add_leaf(growth, random) };
        let links = [(); 2].map(|()| self.grow_levels(rest, growth, random));
        self.branches.push(Branch { question: question.clone(), links });
        (self.branches.len() - 1, false)
    }

    fn add_leaf(&mut self, growth: Growth, random: &mut Rng) -> Link {
        let target = if growth.mixed { random.usize(..) } else { self.roots.len() };
        self.leaves.push((target % growth.targets, random.i32(-99..99).into()));
        (self.leaves.len() - 1, true)
    }

    /// The weights that the trees give `row` for one target, by a plain walk.
    pub fn votes(&self, row: &[f64], target: usize) -> impl Iterator<Item = f64> {
        let leaves = self.roots.iter().map(|&root| self.leaf((root, false), row));
        leaves.filter(move |leaf| leaf.0 == target).map(|leaf| leaf.1)
    }

    fn leaf(&self, (position, is_leaf): Link, row: &[f64]) -> (usize, f64) {
        if is_leaf {
            return self.leaves[position];
        }
        let Branch { question, links } = &self.branches[position];
        let x = row[question.feature];
        let t = question.numbers[0];
        let results = [x <= t, x < t, x >= t, x > t, x == t, x != t, question.numbers.contains(&x)];
        let holds = if x.is_nan() { question.missing } else { results[usize::from(question.mode)] };
        self.leaf(links[usize::from(!holds)], row)
    }

    /// A model from `x` to `y`.
    pub fn onnx(&self, dtype: ElementType, targets: usize, aggregate: i64) -> Onnx {
        let each = |field: fn(&Branch) -> usize| {
            Vec::from_iter(self.branches.iter().map(|branch| field(branch) as i64))
        };
        let sets = self.branches.iter().filter(|branch| branch.question.mode == MEMBER);
        let members = sets.flat_map(|branch| branch.question.numbers.iter().copied().chain([f64::NAN]));
        Onnx::new(21)
            .opset("ai.onnx.ml", 5)
            .input("x", dtype, &format!("n {FEATURES}"))
            .node("ai.onnx.ml.TreeEnsemble", "x", "y")
            .attribute("n_targets", targets as i64)
            .attribute("aggregate_function", aggregate)
            .attribute("tree_roots", Vec::from_iter(self.roots.iter().map(|&root| root as i64)))
            .attribute("nodes_featureids", each(|branch| branch.question.feature))
            .attribute("nodes_missing_value_tracks_true", each(|branch| branch.question.missing.into()))
            .attribute("nodes_truenodeids", each(|branch| branch.links[0].0))
            .attribute("nodes_trueleafs", each(|branch| branch.links[0].1.into()))
            .attribute("nodes_falsenodeids", each(|branch| branch.links[1].0))
            .attribute("nodes_falseleafs", each(|branch| branch.links[1].1.into()))
            .attribute(
                "nodes_modes",
                &vector(&Vec::from_iter(self.branches.iter().map(|branch| branch.question.mode))),
            )
            .attribute(
                "nodes_splits",
                &vector(&Vec::from_iter(self.branches.iter().map(|branch| branch.question.numbers[0]))),
            )
            .attribute("membership_values", &vector(&Vec::from_iter(members)))
            .attribute("leaf_targetids", Vec::from_iter(self.leaves.iter().map(|leaf| leaf.0 as i64)))
            .attribute("leaf_weights", &vector(&Vec::from_iter(self.leaves.iter().map(|leaf| leaf.1))))
            .output("y")
    }
}

fn vector<T: Element>(elements: &[T]) -> Tensor {
    Tensor::new(&[elements.len()], elements).unwrap()
}
