//! Convolutions: plain, transposed and causal.

use olc_ir::Expr;
use olc_ir::expr::{flatten, unflatten};
use olc_ir::graph::{Builder, FoldKind, Value};

use super::operands::{LIMIT, dims, given_or_zeros, per_channel, positive, require_shape, widen};
use super::window::{AutoPad, Slide, Window, kernel_shape, per_axis, spatial};
use crate::onnx::ops::Operator;
use crate::onnx::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "CausalConvWithState" => causal_conv_with_state,
    "Conv" => conv,
    "ConvTranspose" => conv_transpose,
};

pub fn conv(node: &Node, graph: &mut Builder) -> Result<Value> {
    let y = convolve(node, graph, node.numeric(0)?, node.input(1)?)?;
    add_bias(graph, y, node.optional(2))
}

/// The convolution of `x` by `w`, which have one type, with the geometry that the attributes of
/// `node` give. Padding adds nothing to the sums.
pub fn convolve(node: &Node, graph: &mut Builder, x: Value, w: Value) -> Result<Value> {
    let (window, groups) = geometry(node, graph, x, w)?;
    contract(graph, x, w, &window, &groups)
}

/// The window and the number of groups, once the shapes of `x` and `w` are checked against them.
pub(super) fn geometry(node: &Node, graph: &mut Builder, x: Value, w: Value) -> Result<(Window, Expr)> {
    let (kernel, groups) = (kernel_of(node, graph, x, w)?, positive(node, "group", Some(1))?);
    let (input, weights) = (graph.shape(x), graph.shape(w));
    let surplus = &input[1] - &weights[1] * groups;
    graph.require([-&surplus, surplus, -weights[0].modulo(groups)], |graph| {
        let [input, weights] = [&input, &weights].map(|shape| graph.describe_shape(shape));
        format!("cannot convolve {input} by {weights} with group = {groups}: the channels do not match")
    })?;
    Ok((Window::new(node, graph, &input[2..], &kernel)?, groups.into()))
}

fn kernel_of(node: &Node, graph: &mut Builder, x: Value, w: Value) -> Result<Vec<Expr>> {
    let (rank, kernel) = (spatial(graph, x)?.len(), spatial(graph, w)?);
    ensure!(
        kernel.len() == rank,
        "cannot convolve {} by {}: the ranks differ",
        graph.describe(x),
        graph.describe(w)
    );
    if node.ints("kernel_shape")?.is_some_and(|sizes| !sizes.is_empty()) {
        let stated = kernel_shape(node, rank)?;
        require_shape(graph, w, &[&graph.shape(w)[..2], &stated].concat(), "weights")?;
        return Ok(stated);
    }
    Ok(kernel)
}

fn contract(graph: &mut Builder, x: Value, w: Value, window: &Window, groups: &Expr) -> Result<Value> {
    let (batch, weights) = (graph.shape(x)[0].clone(), graph.shape(w));
    let (filters, depth) = (&weights[0], &weights[1]);
    Ok(graph.compute(&[vec![batch, filters.clone()], window.output()].concat(), |scope, index| {
        let over = scope.axes(&[vec![depth.clone()], window.kernel()].concat());
        let group = if *groups == 1 { Expr::ZERO } else { index[1].div_floor(filters.div_floor(groups)) };
        let (positions, guards) = window.place(&index[2..], &over[1..]);
        let pixel = scope.read(x, &[vec![index[0].clone(), group * depth + &over[0]], positions].concat());
        let weight = scope.read(w, &[&index[1..2], &over].concat());
        scope.fold(FoldKind::Dot, &over, guards, &[pixel, weight])
    })?)
}

/// Adds one number to each channel.
pub fn add_bias(graph: &mut Builder, y: Value, bias: Option<Value>) -> Result<Value> {
    let Some(bias) = bias else { return Ok(y) };
    let bias = per_channel(graph, bias, y, "a bias")?;
    Ok(graph.zip([y, bias], |[y, bias]| y + bias)?)
}

/// One axis of a transposed convolution, split by the output's phase.
///
/// Before it is cropped, the output at `stride * q + phase` takes only the taps at
/// `stride * j + phase` of the dilated kernel, from the input at `q - j`. So each phase is an
/// ordinary convolution with a shorter kernel, and together they are one with more filters.
struct Phases {
    /// The geometry of the convolution that this one transposes, whose input is the result.
    forward: Slide,
    /// Only every `spacing`th phase has any taps.
    spacing: i64,
    /// The convolution that gives all phases.
    slide: Slide,
}

impl Phases {
    fn new(forward: Slide) -> Self {
        let (mut spacing, mut rest) = (forward.stride, forward.dilation);
        while rest != 0 {
            (spacing, rest) = (rest, spacing % rest);
        }
        // Where the stride divides the dilation there is one phase, which keeps the rest of the dilation.
        let dilation = if spacing == forward.stride { forward.dilation / spacing } else { 1 };
        let kernel = (forward.span() - 1).div_floor(forward.stride * dilation) + 1;
        let first = forward.before.div_floor(forward.stride);
        let output = (&forward.input + &forward.before).div_ceil(forward.stride) - &first;
        let before = (&kernel - 1) * dilation - &first;
        let (input, after) = (forward.output.clone(), &output + first - &forward.output);
        let slide = Slide { input, kernel, stride: 1, dilation, before, after, output, overhangs: true };
        Self { forward, spacing, slide }
    }

    fn count(&self) -> Expr {
        (self.forward.stride / self.spacing).into()
    }

    /// The tap of the original kernel that a phase has at `tap`, and the guards under which there is one.
    fn source(&self, phase: &Expr, tap: &Expr) -> (Expr, [Expr; 2]) {
        let Slide { stride, dilation, kernel, .. } = &self.forward;
        let offset = (&self.slide.kernel - 1 - tap) * (stride * self.slide.dilation) + phase * self.spacing;
        let source = offset.div_floor(*dilation);
        (source.clone(), [-offset.modulo(*dilation), kernel - 1 - source])
    }
}

/// The geometry of the convolution that takes the result of a ConvTranspose back to the shape of `input`.
fn transposed_window(node: &Node, input: &[Expr], kernel: &[Expr]) -> Result<Vec<Slide>> {
    let rank = input.len();
    let (strides, dilations) = (per_axis(node, "strides", rank, 1)?, per_axis(node, "dilations", rank, 1)?);
    let (pads, extra) = (per_axis(node, "pads", 2 * rank, 0)?, per_axis(node, "output_padding", rank, 0)?);
    let auto = AutoPad::of(node)?;
    // Some exporters put the batch and the channels in `output_shape` too.
    let stated = match node.ints("output_shape")?.map_or(0, |sizes| sizes.len()) {
        0 => None,
        count if count == rank + 2 => Some(per_axis(node, "output_shape", count, 0)?.split_off(2)),
        _ => Some(per_axis(node, "output_shape", rank, 0)?),
    };
    let slide = |axis: usize| {
        let (stride, dilation, kernel) = (strides[axis], dilations[axis], kernel[axis].clone());
        let full = (&input[axis] - 1) * stride + (&kernel - 1) * dilation + 1 + extra[axis];
        let cropped_to = |size: Expr| (auto.before(&(&full - &size).at_least(0)), size);
        let (before, size) = match (&stated, auto) {
            (Some(sizes), _) => cropped_to(sizes[axis].into()),
            (_, AutoPad::Upper | AutoPad::Lower) => cropped_to(&input[axis] * stride),
            (_, AutoPad::Valid) => (Expr::ZERO, full.clone()),
            (_, AutoPad::Explicit) => (pads[axis].into(), &full - pads[axis] - pads[rank + axis]),
        };
        let (after, output) = (full - &size - &before, input[axis].clone());
        Slide { input: size, kernel, stride, dilation, before, after, output, overhangs: true }
    };
    Ok((0..rank).map(slide).collect())
}

fn conv_transpose(node: &Node, graph: &mut Builder) -> Result<Value> {
    let (x, w) = (node.numeric(0)?, node.input(1)?);
    let (kernel, groups) = (kernel_of(node, graph, x, w)?, positive(node, "group", Some(1))?);
    let (input, weights) = (graph.shape(x), graph.shape(w));
    let surplus = &input[1] - &weights[0];
    let sizes = kernel.iter().map(|size| size - 1);
    graph.require([-&surplus, surplus, -weights[0].modulo(groups)].into_iter().chain(sizes), |graph| {
        let [input, weights] = [&input, &weights].map(|shape| graph.describe_shape(shape));
        format!("cannot convolve {input} by the transpose of {weights} with group = {groups}")
    })?;
    let axes: Vec<Phases> =
        transposed_window(node, &input[2..], &kernel)?.into_iter().map(Phases::new).collect();
    let window = Window(axes.iter().map(|axis| axis.slide.clone()).collect());
    let counts: Vec<Expr> = axes.iter().map(Phases::count).collect();
    let (depth, width) = (weights[0].div_floor(groups), &weights[1]);
    let phases = counts.iter().try_fold(1i64, |all, count| all.checked_mul(count.as_const()?));
    ensure!(phases.is_some_and(|phases| phases <= LIMIT), "has strides that are too large");
    // A filter is a group, a phase and a channel, so that the channels of one pixel stay together.
    let digits = [&[groups.into()], &counts[..], &weights[1..2]].concat();

    let shape = [vec![digits.iter().product(), depth.clone()], window.kernel()].concat();
    let filters = graph.compute(&shape, |scope, index| {
        let filter = unflatten(&index[0], &digits);
        let mut source = vec![&filter[0] * &depth + &index[1], filter[axes.len() + 1].clone()];
        let mut guards = Vec::new();
        for ((axis, phase), tap) in axes.iter().zip(&filter[1..]).zip(&index[2..]) {
            let (tap, exists) = axis.source(phase, tap);
            source.push(tap);
            guards.extend(exists);
        }
        scope.when(guards, scope.read(w, &source), 0.0)
    })?;
    let planes = contract(graph, x, filters, &window, &groups.into())?;

    let sizes = axes.iter().map(|axis| axis.forward.input.clone());
    let shape: Vec<Expr> = [input[0].clone(), width * groups].into_iter().chain(sizes).collect();
    let y = graph.compute(&shape, |scope, index| {
        let mut filter = vec![index[1].div_floor(width)];
        let (mut positions, mut guards) = (Vec::new(), Vec::new());
        for (Phases { forward, spacing, .. }, position) in axes.iter().zip(&index[2..]) {
            let position = position + forward.before.modulo(forward.stride);
            filter.push(position.modulo(forward.stride).div_floor(*spacing));
            positions.push(position.div_floor(forward.stride));
            guards.push(-position.modulo(*spacing));
        }
        filter.push(index[1].modulo(width));
        let source = [vec![index[0].clone(), flatten(&filter, &digits)], positions].concat();
        scope.when(guards, scope.read(planes, &source), 0.0)
    })?;
    add_bias(graph, y, node.optional(2))
}

fn causal_conv_with_state(node: &Node, graph: &mut Builder) -> Result<Vec<Value>> {
    let (x, w) = (node.numeric(0)?, node.input(1)?);
    let [batch, channels, length] = dims(graph, x, "an input")?;
    let [_, _, kernel] = dims(graph, w, "weights")?;
    require_shape(graph, w, &[channels.clone(), Expr::ONE, kernel.at_least(1)], "weights")?;
    let dilation = positive(node, "dilation", Some(1))?;
    let kept = (&kernel - 1) * dilation;
    let state = [batch, channels.clone(), kept.clone()];
    let past = given_or_zeros(graph, node.optional(3), graph.dtype(x), &state, "a past state")?;
    let history = graph.concat(&[past, x], 2)?;
    let slide = Slide {
        input: &kept + &length,
        kernel,
        stride: 1,
        dilation,
        before: Expr::ZERO,
        after: Expr::ZERO,
        output: length.clone(),
        overhangs: false,
    };
    let (samples, w) = (widen(graph, history)?, widen(graph, w)?);
    let bias = node.optional(2).map(|bias| widen(graph, bias)).transpose()?;
    let y = contract(graph, samples, w, &Window(vec![slide]), &channels)?;
    let mut y = add_bias(graph, y, bias)?;
    if node.choice("activation", &[("none", false), ("silu", true), ("swish", true)])? {
        y = graph.map(y, |y| y * y.sigmoid())?;
    }
    Ok(vec![graph.cast(y, graph.dtype(x))?, graph.slice(history, 2, &length, &kept)?])
}
