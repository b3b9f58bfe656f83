//! Tree ensembles, whose attributes are [`read`] into a forest of the graph IR.

mod read;

use olc_ir::DType;
use olc_ir::graph::forest::Leaf;
use olc_ir::graph::{Builder, FoldKind, Value};

use self::read::Ensemble;
use super::scores::{Transform, both_classes, classify};
use super::{DOMAIN, Operator, add_to_columns, numbers, require_length, rows};
use crate::ops::common::lookup::List;
use crate::{Error, Node, Result, Typed};

pub(super) const OPERATORS: &[Operator] = operators! {
    DOMAIN;
    "TreeEnsemble" => ensemble,
    "TreeEnsembleClassifier" => classifier,
    "TreeEnsembleRegressor" => regressor,
};

const MAX_TARGETS: i64 = 1 << 20;

#[derive(Clone, Copy)]
enum Aggregate {
    Average,
    Sum,
    Min,
    Max,
}

fn targets(node: &Node) -> Result<usize> {
    match node.int_or("n_targets", 1)? {
        count @ 1..=MAX_TARGETS => Ok(count as usize),
        count => Err(Error::invalid(format!("has {count} targets, and may have 1 to {MAX_TARGETS}"))),
    }
}

/// What an integer attribute selects from `options`.
fn numbered<T: Copy>(node: &Node, name: &str, default: i64, options: &[T]) -> Result<T> {
    let number = node.int_or(name, default)?;
    options
        .get(number as usize)
        .copied()
        .ok_or_else(|| Error::invalid(format!("has the unknown {name} {number}")))
}

/// The ensemble's `[row, target]` scores for the node's input, in `f64` if that is, and else in `f32`.
fn score(node: &Node, b: &mut Builder, ensemble: Ensemble, aggregate: Aggregate) -> Result<Value> {
    let x = node.numeric(0)?;
    let precise = b.dtype(x) == DType::F64 || (b.dtype(x).is_integer() && node.has("nodes_values_as_tensor"));
    let x = rows(b, x, if precise { DType::F64 } else { DType::F32 })?;
    let Ensemble { forest, names, targets } = ensemble;
    if let Some((branch, name)) = forest.branches.iter().zip(&names).max_by_key(|(branch, _)| branch.feature)
    {
        let width = b.shape(x).swap_remove(1);
        let shape = b.describe(x);
        b.require([width - branch.feature - 1], |_| {
            format!("tests feature {} at {name}, and is given only {shape}", branch.feature)
        })?;
    }
    if let Some(branch) = forest.find_cycle() {
        return Err(Error::invalid(format!("has a cycle: {} leads back to itself", names[branch])));
    }
    let trees = forest.roots.len();
    let kind = match aggregate {
        Aggregate::Average | Aggregate::Sum => FoldKind::Sum,
        Aggregate::Min => FoldKind::Min,
        Aggregate::Max => FoldKind::Max,
    };
    let total = b.forest(x, forest.into(), kind, targets)?;
    Ok(match aggregate {
        Aggregate::Sum => total,
        Aggregate::Average => b.map(total, |sum| sum / trees.max(1) as f64)?,
        // A target that no tree votes for scores zero.
        _ => b.map(total, |x| x.eq(kind.identity(DType::F64).float()).select(x.like(0.0), x))?,
    })
}

fn add_base_values(node: &Node, b: &mut Builder, scores: Value, targets: usize) -> Result<Value> {
    let base = numbers(node, "base_values")?;
    if base.len() > 1 {
        require_length("base_values", base.len(), targets)?;
    }
    add_to_columns(b, scores, &base)
}

fn ensemble(node: &Node, b: &mut Builder) -> Result<Value> {
    let aggregates = [Aggregate::Average, Aggregate::Sum, Aggregate::Min, Aggregate::Max];
    let ensemble = read::by_positions(node, targets(node)?)?;
    let raw = score(node, b, ensemble, numbered(node, "aggregate_function", 1, &aggregates)?)?;
    let scores = numbered(node, "post_transform", 0, &Transform::NAMES)?.1.apply(b, raw)?;
    Ok(b.cast(scores, b.dtype(node.input(0)?))?)
}

fn regressor(node: &Node, b: &mut Builder) -> Result<Value> {
    let aggregates = [
        ("SUM", Aggregate::Sum),
        ("AVERAGE", Aggregate::Average),
        ("MIN", Aggregate::Min),
        ("MAX", Aggregate::Max),
    ];
    let targets = targets(node)?;
    let ensemble = read::by_names(node, "target", targets)?;
    let raw = score(node, b, ensemble, node.choice("aggregate_function", &aggregates)?)?;
    let raw = add_base_values(node, b, raw, targets)?;
    let scores = Transform::of(node)?.apply(b, raw)?;
    Ok(b.cast(scores, DType::F32)?)
}

/// Whether a leaf takes from one of two classes just what it gives to the other, so that one sum serves both.
fn is_mirrored(leaf: &Leaf) -> bool {
    match leaf.votes[..] {
        [] => true,
        [a, b] => a.target != b.target && a.weight == -b.weight,
        _ => false,
    }
}

fn classifier(node: &Node, b: &mut Builder) -> Result<[Typed; 2]> {
    let labels = List::read(node, "classlabels")?;
    let transform = Transform::of(node)?;
    let mut ensemble = read::by_names(node, "class", labels.len())?;
    let voted = ensemble.forest.votes().next().map_or(0, |vote| vote.target);
    let raw = if labels.len() == 2 && ensemble.forest.votes().all(|vote| vote.target == voted) {
        // Converters store only the second class's score, under either number. It is a probability
        // if no weight is negative and no transform is to make one of it, and else a margin.
        ensemble.targets = 1;
        ensemble.forest.leaves.iter_mut().flat_map(|leaf| &mut leaf.votes).for_each(|vote| vote.target = 0);
        let is_probability = transform == Transform::Probit
            || (transform == Transform::None && ensemble.forest.votes().all(|vote| vote.weight >= 0.0));
        let second = score(node, b, ensemble, Aggregate::Sum)?;
        let base = numbers(node, "base_values")?;
        let second = add_to_columns(b, second, base.get(voted).or(base.first()).copied().as_slice())?;
        both_classes(b, second, f64::from(is_probability))?
    } else if labels.len() == 2 && ensemble.forest.leaves.iter().all(is_mirrored) {
        ensemble.targets = 1;
        for leaf in &mut ensemble.forest.leaves {
            leaf.votes.retain(|vote| vote.target == 1);
            leaf.votes.iter_mut().for_each(|vote| vote.target = 0);
        }
        let second = score(node, b, ensemble, Aggregate::Sum)?;
        let raw = both_classes(b, second, 0.0)?;
        add_base_values(node, b, raw, labels.len())?
    } else {
        let raw = score(node, b, ensemble, Aggregate::Sum)?;
        add_base_values(node, b, raw, labels.len())?
    };
    let scores = transform.apply(b, raw)?;
    let scores = b.cast(scores, DType::F32)?;
    classify(b, &labels, raw, scores)
}
