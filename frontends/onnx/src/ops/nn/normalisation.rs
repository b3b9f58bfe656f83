//! Normalisations. Those that take statistics do so in at least f32, and centre before they square.

use olc_ir::graph::{Builder, FoldKind, Value};
use olc_ir::{DType, Expr};

use super::pooling::Norm;
use crate::ops::Operator;
use crate::ops::common::operands::{
    divide, in_wide_type, per_channel, positive, require_shape, spatial_axes, type_attribute, wide_type,
    widen,
};
use crate::{Node, Result, normalize_axes};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "BatchNormalization" => batch_normalization,
    "GroupNormalization" => group_normalization,
    "InstanceNormalization" => instance_normalization,
    "LRN" => lrn,
    "LayerNormalization" => layer_normalization,
    "LpNormalization" => lp_normalization,
    "MeanVarianceNormalization" => mean_variance_normalization,
    "RMSNormalization" => rms_normalization,
    "SimplifiedLayerNormalization" => rms_normalization,
};

struct Moments {
    mean: Value,
    /// The mean of the squared deviations from the mean.
    variance: Value,
}

fn moments(graph: &mut Builder, x: Value, axes: &[usize]) -> Result<Moments> {
    let mean = graph.mean(x, axes, |x| x)?;
    let deviations = graph.zip([x, mean], |[x, mean]| x - mean)?;
    Ok(Moments { mean, variance: graph.mean(deviations, axes, |deviation| deviation * deviation)? })
}

/// A normalisation over some axes, followed by a scale and a shift that broadcast to the input.
pub struct Standardise {
    pub axes: Vec<usize>,
    pub epsilon: f64,
    /// Without this, the mean is taken to be zero, which gives the root mean square form.
    pub centre: bool,
    pub scale: Value,
    pub shift: Option<Value>,
}

impl Standardise {
    /// The result, the mean, and the reciprocal of the deviation.
    pub fn apply(&self, graph: &mut Builder, x: Value, dtype: DType) -> Result<[Value; 3]> {
        let shape = graph.shape(x);
        let x = widen(graph, x)?;
        for parameter in self.shift.into_iter().chain([self.scale]) {
            graph.require_broadcast(parameter, &shape)?;
        }
        let Moments { mean, variance } = if self.centre {
            moments(graph, x, &self.axes)?
        } else {
            let squares = graph.mean(x, &self.axes, |x| x * x)?;
            Moments { mean: graph.fill(graph.dtype(x), &graph.shape(squares), 0.0)?, variance: squares }
        };
        let inverse = graph.map(variance, |variance| (variance + self.epsilon).sqrt().recip())?;
        let y = graph.compute(&shape, |scope, index| {
            let x = scope.read(x, index);
            let read = |value| scope.read_broadcast(value, index, &shape).cast(x.dtype());
            let y = if self.centre { x - read(mean) } else { x } * read(inverse) * read(self.scale);
            self.shift.map_or(y, |shift| y + read(shift)).cast(dtype)
        })?;
        Ok([y, mean, inverse])
    }
}

/// Normalises over the axes from `axis` on.
fn trailing(node: &Node, graph: &Builder, centre: bool) -> Result<Standardise> {
    let rank = graph.rank(node.numeric(0)?);
    Ok(Standardise {
        axes: (node.axis_or("axis", -1, rank)?..rank).collect(),
        epsilon: node.float_or("epsilon", 1e-5)?,
        centre,
        scale: node.input(1)?,
        shift: node.optional(2),
    })
}

fn layer_normalization(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    let x = node.numeric(0)?;
    let [y, mean, inverse] = trailing(node, graph, true)?.apply(graph, x, graph.dtype(x))?;
    let stash = type_attribute(node, "stash_type")?;
    Ok(vec![y, graph.cast(mean, stash)?, graph.cast(inverse, stash)?])
}

/// RMSNormalization, and SimplifiedLayerNormalization, which is ONNX Runtime's earlier name for it.
fn rms_normalization(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    let dtype = graph.dtype(node.input(1)?);
    let [y, _, inverse] = trailing(node, graph, false)?.apply(graph, node.numeric(0)?, dtype)?;
    Ok(vec![y, graph.cast(inverse, type_attribute(node, "stash_type")?)?])
}

fn instance_normalization(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let normalisation = Standardise {
        axes: spatial_axes(graph, x)?,
        epsilon: node.float_or("epsilon", 1e-5)?,
        centre: true,
        scale: per_channel(graph, node.input(1)?, x, "a scale")?,
        shift: Some(per_channel(graph, node.input(2)?, x, "a bias")?),
    };
    Ok(normalisation.apply(graph, x, graph.dtype(x))?[0])
}

fn group_normalization(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let groups = Expr::from(positive(node, "num_groups", None)?);
    let shape = graph.shape(x);
    let spatial = spatial_axes(graph, x)?.len();
    let width = divide(graph, &shape[1], &groups, "channels", "groups")?;
    let grouped =
        graph.reshape(x, &[&[shape[0].clone(), groups.clone(), width.clone()], &shape[2..]].concat())?;
    // Before opset 21, the channels of a group share their scale and bias.
    let own = if node.opset() < 21 { Expr::ONE } else { width };
    let mut parameter = |value: Value, what: &str| -> Result<Value> {
        require_shape(graph, value, &[&groups * &own], what)?;
        Ok(graph.reshape(value, &[vec![groups.clone(), own.clone()], vec![Expr::ONE; spatial]].concat())?)
    };
    let normalisation = Standardise {
        axes: (2..spatial + 3).collect(),
        epsilon: node.float_or("epsilon", 1e-5)?,
        centre: true,
        scale: parameter(node.input(1)?, "a scale")?,
        shift: Some(parameter(node.input(2)?, "a bias")?),
    };
    let [y, ..] = normalisation.apply(graph, grouped, graph.dtype(x))?;
    Ok(graph.reshape(y, &shape)?)
}

fn batch_normalization(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    let input = node.numeric(0)?;
    let epsilon = node.float_or("epsilon", 1e-5)?;
    let training = node.flag_or("training_mode", false)?;
    ensure!(training || !(1..5).any(|n| node.wants(n)), "gives statistics only with \"training_mode\" = 1");
    // A vector is a batch with one channel.
    let shape = graph.shape(input);
    let x = if shape.len() == 1 { graph.reshape(input, &[shape[0].clone(), Expr::ONE])? } else { input };
    let axes = [vec![0], spatial_axes(graph, x)?].concat();
    let wide = wide_type(graph.dtype(x));
    let per_element = node.int_or("spatial", 1)? == 0;
    let mut parameter = |position: usize, what: &str| {
        let value = graph.cast(node.input(position)?, wide)?;
        if per_element {
            Ok(graph.reshape(value, &graph.shape(x)[1..])?)
        } else {
            per_channel(graph, value, x, what)
        }
    };
    let gain = parameter(1, "a scale")?;
    let bias = parameter(2, "a bias")?;
    let mut mean = parameter(3, "a mean")?;
    let mut variance = parameter(4, "a variance")?;
    let mut running = Vec::new();
    if training {
        let momentum = node.float_or("momentum", 0.9)?;
        let samples = widen(graph, x)?;
        let current = moments(graph, samples, &axes)?;
        for (position, old, new) in [(3, mean, current.mean), (4, variance, current.variance)] {
            let given = node.input(position)?;
            let dtype = graph.dtype(given);
            let mixed =
                graph.zip([old, new], |[old, new]| (old * momentum + new * (1.0 - momentum)).cast(dtype))?;
            running.push(graph.reshape(mixed, &graph.shape(given))?);
        }
        Moments { mean, variance } = current;
    }
    let scale = graph.zip([gain, variance], |[gain, variance]| gain / (variance + epsilon).sqrt())?;
    let shift = graph.zip([bias, mean, scale], |[bias, mean, scale]| bias - mean * scale)?;
    let y =
        graph.zip([x, scale, shift], |[x, scale, shift]| (x.cast(wide) * scale + shift).cast(x.dtype()))?;
    Ok([vec![graph.reshape(y, &shape)?], running].concat())
}

fn mean_variance_normalization(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let epsilon = node.float_or("epsilon", 1e-9)?;
    let rank = graph.rank(x);
    // The experimental operator, before opset 9, has two flags in place of axes.
    let is_experimental = node.opset() < 9;
    let across_channels = is_experimental && node.flag_or("across_channels", false)?;
    let only_centres = is_experimental && !node.flag_or("normalize_variance", true)?;
    let axes = match node.ints("axes")? {
        None if is_experimental => (0..rank.min(4)).filter(|&axis| across_channels || axis != 1).collect(),
        None => normalize_axes(&[0, 2, 3], rank)?,
        Some([]) => (0..rank).collect(),
        Some(axes) => normalize_axes(axes, rank)?,
    };
    in_wide_type(graph, x, |graph, x| {
        if only_centres {
            let mean = graph.mean(x, &axes, |x| x)?;
            return Ok(graph.zip([x, mean], |[x, mean]| x - mean)?);
        }
        let Moments { mean, variance } = moments(graph, x, &axes)?;
        let deviation = graph.map(variance, |variance| variance.sqrt() + epsilon)?;
        Ok(graph.zip([x, mean, deviation], |[x, mean, deviation]| (x - mean) / deviation)?)
    })
}

fn lp_normalization(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let norm = Norm::of(node)?;
    let axis = node.axis_or("axis", -1, graph.rank(x))?;
    in_wide_type(graph, x, |graph, x| {
        let sums = graph.reduce(x, &[axis], FoldKind::Sum, |x| norm.power(x))?;
        let lengths = graph.map(sums, |sum| norm.root(sum))?;
        Ok(graph.zip([x, lengths], |[x, length]| length.ne(0.0).select(x / length, 0.0))?)
    })
}

fn lrn(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let size = positive(node, "size", None)?;
    let alpha = node.float_or("alpha", 1e-4)?;
    let beta = node.float_or("beta", 0.75)?;
    let bias = node.float_or("bias", 1.0)?;
    spatial_axes(graph, x)?;
    in_wide_type(graph, x, |graph, x| {
        let squares = graph.compute(&graph.shape(x), |scope, index| {
            let taps = scope.axes(&[size.into()]);
            let mut source = index.to_vec();
            source[1] = &index[1] + &taps[0] - (size - 1) / 2;
            let neighbour = scope.read(x, &source);
            scope.fold(FoldKind::Sum, &taps, scope.inside(x, &source), &[neighbour * neighbour])
        })?;
        Ok(graph.zip([x, squares], |[x, sum]| x * (sum * (alpha / size as f64) + bias).pow(-beta))?)
    })
}
