//! From a model's raw scores to its outputs: transforms, class labels, and ZipMap.

use std::f64::consts::{PI, SQRT_2};

use olc_ir::Expr;
use olc_ir::graph::{Builder, FoldKind, Labels, Term, Value};

use super::{DOMAIN, Operator, require_features, rows};
use crate::ops::common::lookup::List;
use crate::{Error, Node, Result, Typed};

pub(super) const OPERATORS: &[Operator] = operators! { DOMAIN; "ZipMap" => zip_map };

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transform {
    None,
    Softmax,
    Logistic,
    /// A softmax in which scores of zero take no part.
    SoftmaxZero,
    Probit,
}

impl Transform {
    /// In the order of TreeEnsemble's numbers for them.
    pub const NAMES: [(&str, Self); 5] = [
        ("NONE", Self::None),
        ("SOFTMAX", Self::Softmax),
        ("LOGISTIC", Self::Logistic),
        ("SOFTMAX_ZERO", Self::SoftmaxZero),
        ("PROBIT", Self::Probit),
    ];

    pub fn of(node: &Node) -> Result<Self> {
        node.choice("post_transform", &Self::NAMES)
    }

    /// Transforms each row of a matrix.
    pub fn apply(self, b: &mut Builder, scores: Value) -> Result<Value> {
        Ok(match self {
            Self::None => scores,
            Self::Softmax => b.softmax(scores, &[1])?,
            Self::Logistic => b.map(scores, |x| x.sigmoid())?,
            Self::Probit => b.map(scores, probit)?,
            Self::SoftmaxZero => {
                fn counts(score: Term) -> Term {
                    !score.abs().le(1e-7)
                }
                let kept = b.map(scores, |x| counts(x).select(x, f64::NEG_INFINITY))?;
                let shares = b.softmax(kept, &[1])?;
                b.zip([scores, shares], |[x, share]| counts(x).select(share, 0.0))?
            }
        })
    }
}

/// The normal distribution's quantile, by Winitzki's approximation of the inverse error function.
/// It is good to two parts in a thousand, and ONNX's reference defines the transform by it.
fn probit(p: Term) -> Term {
    const A: f64 = 0.147;
    let x = p * 2.0 - 1.0;
    let log = ((x + 1.0) * (-x + 1.0)).log();
    let half = log * 0.5 + 2.0 / (PI * A);
    let rest = -log / A;
    let root = (half * half + rest).sqrt();
    // Each form is free of cancellation on its own side.
    let size = half.gt(0.0).select(rest / (root + half), root - half).sqrt() * SQRT_2;
    x.lt(0.0).select(-size, size)
}

/// Two columns from the one of the second class. The first class has what is left of `total`.
pub(super) fn both_classes(b: &mut Builder, score: Value, total: f64) -> Result<Value> {
    Ok(b.compute(&[b.shape(score).swap_remove(0), 2.into()], |scope, index| {
        let score = scope.read(score, &[index[0].clone(), Expr::ZERO]);
        scope.when(vec![&index[1] - 1], score, -score + total)
    })?)
}

/// A classifier's outputs: the label of each row's first greatest `merit`, and `scores`.
pub(super) fn classify(b: &mut Builder, labels: &List, merit: Value, scores: Value) -> Result<[Typed; 2]> {
    let best = b.reduce(merit, &[1], FoldKind::Arg { max: true, last: false }, |x| x)?;
    let best = b.reshape(best, &b.shape(merit)[..1])?;
    Ok([labels.gather(b, best)?, Typed { value: scores, elem: b.dtype(scores).into() }])
}

/// The sequence of maps stays a matrix, and the output that holds it lists the keys.
fn zip_map(node: &Node, b: &mut Builder) -> Result<Value> {
    let list = List::read(node, "classlabels")?;
    let scores = node.numeric(0)?;
    let scores = rows(b, scores, b.dtype(scores))?;
    require_features(b, scores, list.len())?;
    let labels = match list {
        List::Numbers(numbers) if numbers.dtype.is_float() => {
            return Err(Error::invalid("needs integers or strings as its labels"));
        }
        List::Numbers(numbers) => Labels::Integers(numbers.ints().collect()),
        List::Strings(strings) => {
            Labels::Strings(strings.iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect())
        }
    };
    // The scores may be an output of their own, which has no labels.
    let labelled = b.map(scores, |score| score)?;
    node.label_columns(labelled, labels);
    Ok(labelled)
}
