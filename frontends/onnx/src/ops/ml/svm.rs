//! Support vector machines, as matrix products.

use olc_ir::graph::{Builder, FoldKind, Scope, Term, Value};
use olc_ir::{DType, Expr, Tensor};

use super::coupling::couple;
use super::linear::{project, vector_length};
use super::scores::{Transform, both_classes, classify};
use super::{
    DOMAIN, Operator, add_to_columns, matrix, numbers, require_features, require_length, rows, vector,
};
use crate::ops::common::lookup::List;
use crate::{Error, Node, Result, Typed};

pub(super) const OPERATORS: &[Operator] = operators! {
    DOMAIN;
    "SVMClassifier" => svm_classifier,
    "SVMRegressor" => svm_regressor,
};

/// The greatest `gamma * |v|^2` for which a squared distance is expanded into products. Their
/// rounding errors, which are relative to that term, then change a kernel by about 1e-5 at most.
const MAX_EXPANDED: f64 = 64.0;
/// Up to this many pairs of classes, one product with a matrix of mostly zeros gives all their scores.
const MAX_DENSE_PAIRS: usize = 64;

#[derive(Clone, Copy)]
enum Kernel {
    Linear,
    Polynomial,
    Radial,
    Sigmoid,
}

/// The kernel of each row with each of `count` support vectors.
fn kernels(node: &Node, b: &mut Builder, count: usize) -> Result<Value> {
    let names = [
        ("LINEAR", Kernel::Linear),
        ("POLY", Kernel::Polynomial),
        ("RBF", Kernel::Radial),
        ("SIGMOID", Kernel::Sigmoid),
    ];
    let parameters = numbers(node, "kernel_params")?;
    let [gamma, offset, degree] = [0, 1, 2].map(|n| parameters.get(n).copied().unwrap_or(0.0));
    let kernel = node.choice("kernel_type", &names)?;
    if let Kernel::Radial = kernel {
        return radial(node, b, count, gamma);
    }
    let products = project(node, b, "support_vectors", count)?;
    Ok(b.map(products, |product| match kernel {
        Kernel::Polynomial => power(product * gamma + offset, degree),
        Kernel::Sigmoid => (product * gamma + offset).tanh(),
        _ => product,
    })?)
}

fn power(x: Term, degree: f64) -> Term {
    let whole = (0..=8).find(|&n| f64::from(n) == degree);
    whole.map_or_else(|| x.pow(degree), |n| (0..n).fold(x.like(1.0), |power, _| power * x))
}

fn radial(node: &Node, b: &mut Builder, count: usize, gamma: f64) -> Result<Value> {
    let x = rows(b, node.numeric(0)?, DType::F32)?;
    let vectors = numbers(node, "support_vectors")?;
    let features = vector_length("support_vectors", &vectors, count)?;
    require_features(b, x, features)?;
    // Distances are the same from any origin, and the vectors' mean keeps their squares small.
    let mean = |feature: usize| vectors.iter().skip(feature).step_by(features).sum::<f64>() / count as f64;
    let origin: Vec<f64> = (0..features).map(|feature| f64::from(mean(feature) as f32)).collect();
    let centred = |feature: usize, vector: usize| vectors[vector * features + feature] - origin[feature];
    let square = |vector| (0..features).map(|feature| centred(feature, vector).powi(2)).sum::<f64>();
    let offsets: Vec<f64> = (0..count).map(|vector| -gamma * square(vector)).collect();
    if offsets.iter().any(|offset| offset.abs() > MAX_EXPANDED) {
        let points = matrix(b, [features, count], |feature, vector| vectors[vector * features + feature]);
        return Ok(b.compute(&[b.shape(x).swap_remove(0), count.into()], |scope, index| {
            let k = scope.axes(&[features.into()]);
            let gap = scope.read(x, &[index[0].clone(), k[0].clone()])
                - scope.read(points, &[k[0].clone(), index[1].clone()]);
            (scope.fold(FoldKind::Sum, &k, Vec::new(), &[gap * gap]) * -gamma).exp()
        })?);
    }
    let weights = matrix(b, [features, count], |feature, vector| 2.0 * gamma * centred(feature, vector));
    let origin = vector(b, DType::F32, &origin);
    let offsets = vector(b, DType::F32, &offsets);
    let x = b.zip([x, origin], |[x, origin]| x - origin)?;
    let squares = b.reduce(x, &[1], FoldKind::Sum, |x| x * x)?;
    let products = b.matmul(x, weights)?;
    Ok(b.zip([products, offsets, squares], |[product, offset, square]| {
        (product + offset - square * gamma).exp()
    })?)
}

/// The scores of a machine that has no support vectors, and so `count` vectors of coefficients.
fn linear(node: &Node, b: &mut Builder, count: usize) -> Result<Value> {
    let products = project(node, b, "coefficients", count)?;
    add_to_columns(b, products, &[first_rho(node)?])
}

fn first_rho(node: &Node) -> Result<f64> {
    numbers(node, "rho")?.first().copied().ok_or_else(|| Error::invalid("has no entry in rho"))
}

fn svm_regressor(node: &Node, b: &mut Builder) -> Result<Value> {
    let count = node.int_or("n_supports", 0)?.max(0) as usize;
    let score = if count == 0 {
        linear(node, b, 1)?
    } else {
        let coefficients = numbers(node, "coefficients")?;
        require_length("coefficients", coefficients.len(), count)?;
        let kernels = kernels(node, b, count)?;
        let weights = matrix(b, [count, 1], |vector, _| coefficients[vector]);
        let sum = b.matmul(kernels, weights)?;
        add_to_columns(b, sum, &[first_rho(node)?])?
    };
    if node.flag_or("one_class", false)? {
        return Ok(b.map(score, |score| score.gt(0.0).select(score.like(1.0), -1.0))?);
    }
    Transform::of(node)?.apply(b, score)
}

/// The contests between each two classes, in the order (0, 1), (0, 2), ..., (1, 2), ...
struct Pairs {
    classes: usize,
    pairs: Vec<[usize; 2]>,
    /// `[class, class]`: the position of their pair, either way round.
    positions: Value,
}

impl Pairs {
    fn new(b: &mut Builder, classes: usize) -> Self {
        let pairs: Vec<_> = (0..classes).flat_map(|i| (i + 1..classes).map(move |j| [i, j])).collect();
        let mut positions = vec![0; classes * classes];
        for (position, &[i, j]) in (0..).zip(&pairs) {
            positions[i * classes + j] = position;
            positions[j * classes + i] = position;
        }
        Self {
            classes,
            pairs,
            positions: b.constant(Tensor::from_ints(DType::I32, &[classes, classes], positions)),
        }
    }

    /// `[row, pair]`, before rho is added. A support vector has a coefficient for each class but its own.
    fn scores(
        &self,
        b: &mut Builder,
        kernels: Value,
        sizes: &[usize],
        coefficients: &[f64],
    ) -> Result<Value> {
        let owners: Vec<usize> =
            sizes.iter().enumerate().flat_map(|(class, &size)| vec![class; size]).collect();
        let place = |own: usize, rival: usize| rival - usize::from(rival > own);
        let coefficient = |vector: usize, place: usize| coefficients[place * owners.len() + vector];
        if self.pairs.len() <= MAX_DENSE_PAIRS {
            let weights =
                matrix(b, [owners.len(), self.pairs.len()], |vector, pair| match self.pairs[pair] {
                    [own, rival] | [rival, own] if own == owners[vector] => {
                        coefficient(vector, place(own, rival))
                    }
                    _ => 0.0,
                });
            return Ok(b.matmul(kernels, weights)?);
        }
        let mut sides = Vec::new();
        let mut start = 0;
        for &size in sizes {
            let own = b.slice(kernels, 1, &start.into(), &size.into())?;
            let weights =
                matrix(b, [size, self.classes - 1], |vector, place| coefficient(start + vector, place));
            sides.push(b.matmul(own, weights)?);
            start += size;
        }
        let sides = b.concat(&sides, 1)?;
        let column = |own: usize, rival: usize| (own * (self.classes - 1) + place(own, rival)) as i64;
        let columns = self.pairs.iter().flat_map(|&[i, j]| [column(i, j), column(j, i)]);
        let columns = b.constant(Tensor::from_ints(DType::I32, &[self.pairs.len(), 2], columns));
        Ok(b.compute(&[b.shape(sides).swap_remove(0), self.pairs.len().into()], |scope, index| {
            let column = |side: i32| scope.read(columns, &[index[1].clone(), side.into()]).as_index();
            scope.read(sides, &[index[0].clone(), column(0)])
                + scope.read(sides, &[index[0].clone(), column(1)])
        })?)
    }

    /// The share of class `i` against `j`, where `shares` has that of each pair's first class. It is 0 against itself.
    fn share<'a>(&self, scope: Scope<'a>, shares: Value, row: &Expr, [i, j]: [&Expr; 2]) -> Term<'a> {
        let first = scope
            .read(shares, &[row.clone(), scope.read(self.positions, &[i.clone(), j.clone()]).as_index()]);
        let i = scope.index(i);
        let j = scope.index(j);
        i.lt(j).select(first, j.lt(i).select(-first + 1.0, 0.0))
    }

    /// How many contests each class wins.
    fn votes(&self, b: &mut Builder, scores: Value) -> Result<Value> {
        let wins = b.map(scores, |score| score.gt(0.0).cast(DType::F32))?;
        if self.pairs.len() <= MAX_DENSE_PAIRS {
            // A class starts with its contests as the second of a pair, and loses one to each first that wins.
            let sign = |pair: usize, class| {
                f64::from(self.pairs[pair][0] == class) - f64::from(self.pairs[pair][1] == class)
            };
            let signs = matrix(b, [self.pairs.len(), self.classes], sign);
            let changes = b.matmul(wins, signs)?;
            return add_to_columns(
                b,
                changes,
                &(0..self.classes).map(|class| class as f64).collect::<Vec<_>>(),
            );
        }
        Ok(b.compute(&[b.shape(scores).swap_remove(0), self.classes.into()], |scope, index| {
            let rival = scope.axes(&[self.classes.into()]);
            scope.fold(
                FoldKind::Sum,
                &rival,
                Vec::new(),
                &[self.share(scope, wins, &index[0], [&index[1], &rival[0]])],
            )
        })?)
    }

    /// Each class's probability, from Platt's sigmoid of each pair's score.
    fn probabilities(&self, node: &Node, b: &mut Builder, scores: Value) -> Result<Value> {
        let mut parameter = |name| -> Result<Value> {
            let values = numbers(node, name)?;
            require_length(name, values.len(), self.pairs.len())?;
            Ok(vector(b, DType::F32, &values))
        };
        let operands = [scores, parameter("prob_a")?, parameter("prob_b")?];
        let firsts = b.zip(operands, |[score, a, b]| (-(score * a + b)).sigmoid().clamp(1e-7, 1.0 - 1e-7))?;
        let shape = [b.shape(scores).swap_remove(0), self.classes.into(), self.classes.into()];
        let wins =
            b.compute(&shape, |scope, index| self.share(scope, firsts, &index[0], [&index[1], &index[2]]))?;
        couple(b, wins, self.classes)
    }
}

fn svm_classifier(node: &Node, b: &mut Builder) -> Result<[Typed; 2]> {
    let labels = List::read(node, "classlabels")?;
    let transform = Transform::of(node)?;
    let classes = labels.len();
    let sizes = node.ints("vectors_per_class")?.unwrap_or_default();
    if sizes.iter().all(|&size| size == 0) {
        let raw = linear(node, b, classes)?;
        let scores = transform.apply(b, raw)?;
        return classify(b, &labels, raw, scores);
    }
    require_length("vectors_per_class", sizes.len(), classes)?;
    if classes < 2 || sizes.iter().any(|&size| i32::try_from(size).is_err() || size < 0) {
        return Err(Error::invalid(format!("cannot have {sizes:?} support vectors for its classes")));
    }
    let sizes: Vec<usize> = sizes.iter().map(|&size| size as usize).collect();
    let count = sizes.iter().sum::<usize>();
    let coefficients = numbers(node, "coefficients")?;
    let rho = numbers(node, "rho")?;
    require_length("coefficients", coefficients.len(), count.saturating_mul(classes - 1))?;
    require_length("rho", rho.len(), classes * (classes - 1) / 2)?;
    let pairs = Pairs::new(b, classes);
    let kernels = kernels(node, b, count)?;
    let raw = pairs.scores(b, kernels, &sizes, &coefficients)?;
    let raw = add_to_columns(b, raw, &rho)?;
    let scores = match numbers(node, "prob_a")?[..] {
        [] if classes == 2 => both_classes(b, raw, 0.0)?,
        [] => raw,
        _ => pairs.probabilities(node, b, raw)?,
    };
    let votes = pairs.votes(b, raw)?;
    let scores = transform.apply(b, scores)?;
    classify(b, &labels, votes, scores)
}
