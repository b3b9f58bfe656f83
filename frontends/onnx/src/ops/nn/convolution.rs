//! Convolutions: plain and causal.

use olc_ir::Expr;
use olc_ir::graph::{Builder, FoldKind, Term, Value};

use super::window::{Slide, Window, kernel_shape, spatial};
use crate::ops::Operator;
use crate::ops::common::operands::{dims, given_or_zeros, per_channel, positive, require_shape, widen};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "CausalConvWithState" => causal_conv_with_state,
    "Conv" => conv,
};

pub fn conv(node: &Node, graph: &mut Builder) -> Result<Value> {
    let y = convolve(node, graph, node.numeric(0)?, node.input(1)?)?;
    add_bias(graph, y, node.optional(2))
}

/// The convolution of `x` by `w`, which have one type, with the geometry that the attributes of
/// `node` give. Padding adds nothing to the sums.
pub fn convolve(node: &Node, graph: &mut Builder, x: Value, w: Value) -> Result<Value> {
    let Geometry { window, groups } = geometry(node, graph, x, w)?;
    contract(graph, x, w, &window, &groups)
}

pub(super) struct Geometry {
    pub window: Window,
    pub groups: Expr,
}

/// Also checks the shapes of `x` and `w` against it.
pub(super) fn geometry(node: &Node, graph: &mut Builder, x: Value, w: Value) -> Result<Geometry> {
    let kernel = kernel_of(node, graph, x, w)?;
    let groups = positive(node, "group", Some(1))?;
    let input = graph.shape(x);
    let weights = graph.shape(w);
    let surplus = &input[1] - &weights[1] * groups;
    graph.require([-&surplus, surplus, -weights[0].modulo(groups)], |graph| {
        let [input, weights] = [&input, &weights].map(|shape| graph.describe_shape(shape));
        format!("cannot convolve {input} by {weights} with group = {groups}: the channels do not match")
    })?;
    Ok(Geometry { window: Window::new(node, graph, &input[2..], &kernel)?, groups: groups.into() })
}

pub(super) fn kernel_of(node: &Node, graph: &mut Builder, x: Value, w: Value) -> Result<Vec<Expr>> {
    let rank = spatial(graph, x)?.len();
    let kernel = spatial(graph, w)?;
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
    contract_then(graph, [x, w], window, groups, |sum, _| sum)
}

/// The convolution of an input by weights, with `finish` applied to each sum and its index.
pub(super) fn contract_then(
    graph: &mut Builder,
    [x, w]: [Value; 2],
    window: &Window,
    groups: &Expr,
    finish: impl for<'a> FnOnce(Term<'a>, &[Expr]) -> Term<'a>,
) -> Result<Value> {
    let batch = graph.shape(x)[0].clone();
    let weights = graph.shape(w);
    let filters = &weights[0];
    let depth = &weights[1];
    Ok(graph.compute(&[vec![batch, filters.clone()], window.output()].concat(), |scope, index| {
        let over = scope.axes(&[vec![depth.clone()], window.kernel()].concat());
        let group = if *groups == 1 { Expr::ZERO } else { index[1].div_floor(filters.div_floor(groups)) };
        let (positions, guards) = window.place(&index[2..], &over[1..]);
        let pixel = scope.read(x, &[vec![index[0].clone(), group * depth + &over[0]], positions].concat());
        let weight = scope.read(w, &[&index[1..2], &over].concat());
        finish(scope.fold(FoldKind::DOT, &over, guards, &[pixel, weight]), index)
    })?)
}

/// Adds one number to each channel.
pub fn add_bias(graph: &mut Builder, y: Value, bias: Option<Value>) -> Result<Value> {
    let Some(bias) = bias else { return Ok(y) };
    let bias = per_channel(graph, bias, y, "a bias")?;
    Ok(graph.zip([y, bias], |[y, bias]| y + bias)?)
}

/// A depthwise convolution of a sequence that continues an earlier one.
pub struct Causal {
    pub y: Value,
    /// The past state and then the input, as `[batch, channels, positions]`.
    pub history: Value,
    /// How many positions a state holds.
    pub kept: Expr,
}

impl Causal {
    /// `x` and `past` are `[batch, channels, positions]`. The weights and the bias are the node's.
    pub fn new(node: &Node, graph: &mut Builder, x: Value, past: Option<Value>) -> Result<Self> {
        let w = node.input(1)?;
        let [batch, channels, length] = dims(graph, x, "an input")?;
        let [_, _, kernel] = dims(graph, w, "weights")?;
        require_shape(graph, w, &[channels.clone(), Expr::ONE, kernel.at_least(1)], "weights")?;
        let dilation = positive(node, "dilation", Some(1))?;
        let kept = (&kernel - 1) * dilation;
        let state = [batch, channels.clone(), kept.clone()];
        let past = given_or_zeros(graph, past, graph.dtype(x), &state, "a past state")?;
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
        let samples = widen(graph, history)?;
        let w = widen(graph, w)?;
        let bias = node.optional(2).map(|bias| widen(graph, bias)).transpose()?;
        let y = contract(graph, samples, w, &Window(vec![slide]), &channels)?;
        let mut y = add_bias(graph, y, bias)?;
        if node.choice("activation", &[("none", false), ("silu", true), ("swish", true)])? {
            y = graph.map(y, |y| y * y.sigmoid())?;
        }
        Ok(Self { y: graph.cast(y, graph.dtype(x))?, history, kept })
    }

    /// The state after the last position.
    pub fn state(&self, graph: &mut Builder) -> Result<Value> {
        let length = graph.shape(self.y).remove(2);
        Ok(graph.slice(self.history, 2, &length, &self.kept)?)
    }
}

fn causal_conv_with_state(node: &Node, graph: &mut Builder) -> Result<[Value; 2]> {
    let causal = Causal::new(node, graph, node.numeric(0)?, node.optional(3))?;
    Ok([causal.y, causal.state(graph)?])
}
