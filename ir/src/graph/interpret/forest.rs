//! What a forest means: each row walks down each tree, and the votes of the leaves that it reaches are combined.

use crate::graph::FoldKind;
use crate::graph::forest::{Branch, Forest, Leaf, Link, Test};
use crate::{DType, Number, Tensor};

fn holds(branch: &Branch, feature: f64) -> bool {
    match &branch.test {
        _ if feature.is_nan() => branch.missing,
        Test::AtMost(number) => feature <= *number,
        Test::Below(number) => feature < *number,
        Test::AtLeast(number) => feature >= *number,
        Test::Above(number) => feature > *number,
        Test::Among(members) => members.contains(&feature),
        Test::Unlike(number) => feature != *number,
    }
}

fn walk<'a>(forest: &'a Forest, mut link: Link, row: &[f64]) -> &'a Leaf {
    loop {
        let branch = match link {
            Link::Leaf(leaf) => return &forest.leaves[leaf],
            Link::Branch(branch) => &forest.branches[branch],
        };
        link = if holds(branch, row[branch.feature]) { branch.if_true } else { branch.if_false };
    }
}

/// The `[rows, targets]` of [`Op::Forest`](crate::graph::Op::Forest). Totals are rounded once, at the end.
pub fn tally(forest: &Forest, features: &Tensor, kind: FoldKind, targets: usize) -> Tensor {
    let [rows, width] = features.shape[..] else { unreachable!("features are a matrix") };
    let numbers: Vec<f64> = features.floats().collect();
    let totals = |row: usize| {
        let row = &numbers[row * width..][..width];
        let mut totals = vec![kind.identity(DType::F64); targets];
        for vote in forest.roots.iter().flat_map(|&root| &walk(forest, root, row).votes) {
            let total = &mut totals[vote.target];
            *total = kind.combiner().apply(DType::F64, *total, Number::from_float(vote.weight));
        }
        totals.into_iter().map(Number::float)
    };
    Tensor::from_floats(features.dtype, &[rows, targets], (0..rows).flat_map(totals))
}
