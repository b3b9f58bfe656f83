//! ConvTranspose, as ordinary convolutions whose results are interleaved.
//!
//! Along an axis, the taps of the kernel fall into phases, and each position of the output takes the taps
//! of one phase at most. So a phase is a convolution with a shorter kernel, and phases with equally many
//! taps are one convolution with more filters. Where some phases have a tap more, the others cannot just be
//! padded with a zero, which would make NaN of an infinite input outside its window. See [`Split`].

use olc_ir::expr::{flatten, unflatten};
use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr};

use super::convolution::{add_bias, contract_then, kernel_of};
use super::window::{AutoPad, Slide, Window, per_axis};
use crate::ops::Operator;
use crate::ops::common::operands::{LIMIT, positive, widen};
use crate::{Error, Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { ""; "ConvTranspose" => conv_transpose };

/// The most axes that may have phases of two lengths. Each doubles the number of convolutions.
const MAX_UNEVEN_AXES: usize = 6;

/// With fewer channels in a group than this, a convolution of only some phases would have so few filters that it
/// hardly reuses an input that it loads. Wasting some arithmetic on all phases at once is then the better trade.
const FEW_CHANNELS: i64 = 16;

/// How the work along an axis with long and short phases is shared between two convolutions.
#[derive(Clone, Copy, PartialEq)]
enum Split {
    /// One has the long phases and one the short, which wastes no arithmetic.
    ByPhase,
    /// One has the taps that all phases have. The other has the last tap, and only its long phases are kept.
    ByTap,
}

/// One axis. Phase `p` has the taps `p`, `p + count` and so on. Before the output is cropped, row `r` of
/// that phase lies at `r * stride + p * dilation`.
struct Phases {
    /// The geometry of the convolution that this one transposes, whose input is the result.
    forward: Slide,
    count: i64,
    /// Only every `spacing`th position of the output has a phase.
    spacing: i64,
    /// How much the phase grows from one such position to the next, modulo `count`.
    advance: i64,
}

/// What one convolution does along an axis: `count` phases from `first` on, with `taps` after those `skipped`.
#[derive(Clone)]
struct Span {
    first: Expr,
    count: Expr,
    skipped: Expr,
    taps: Expr,
}

/// Where a position of the output is found along one axis.
struct Place {
    phase: Expr,
    row: Expr,
    /// At least zero if the position has a phase at all.
    guard: Expr,
}

impl Phases {
    fn new(forward: Slide) -> Self {
        // Euclid's algorithm, in which `advance * dilation` stays equal to `spacing`, modulo the stride.
        let mut spacing = forward.stride;
        let mut rest = forward.dilation;
        let mut advance = 0;
        let mut next = 1;
        while rest != 0 {
            advance -= spacing / rest * next;
            spacing %= rest;
            std::mem::swap(&mut advance, &mut next);
            std::mem::swap(&mut spacing, &mut rest);
        }
        let count = forward.stride / spacing;
        Self { forward, count, spacing, advance: advance.rem_euclid(count) }
    }

    /// How many phases have the most taps.
    fn long(&self) -> Expr {
        (&self.forward.kernel - 1).modulo(self.count) + 1
    }

    /// One span, or two unless the short phases are known to be none or to have no taps.
    fn spans(&self, split: Split) -> Vec<Span> {
        let fewer = (&self.forward.kernel - 1).div_floor(self.count);
        let long = Span { first: Expr::ZERO, count: self.long(), skipped: Expr::ZERO, taps: &fewer + 1 };
        let all = Span { count: self.count.into(), taps: fewer.clone(), ..long.clone() };
        match split {
            _ if long.count == self.count || fewer == 0 => vec![long],
            Split::ByPhase => {
                vec![long, Span { first: self.long(), count: -self.long() + self.count, ..all }]
            }
            Split::ByTap => vec![all.clone(), Span { skipped: fewer, taps: Expr::ONE, ..all }],
        }
    }

    /// How many rows the last phase lags behind the first.
    fn lag(&self) -> i64 {
        (self.count - 1) * self.forward.dilation / self.forward.stride
    }

    /// The convolution that gives those rows of a span's phases which survive the cropping.
    fn slide(&self, span: &Span) -> Slide {
        let forward = &self.forward;
        let dilation = forward.dilation / self.spacing;
        let first = forward.before.div_floor(forward.stride) - self.lag();
        let output = (&forward.input + &forward.before).div_ceil(forward.stride) - &first;
        Slide {
            input: forward.output.clone(),
            kernel: span.taps.clone(),
            stride: 1,
            dilation,
            before: (&span.skipped + &span.taps - 1) * dilation - &first,
            after: &output + first - &forward.output,
            output,
            overhangs: true,
        }
    }

    fn place(&self, position: &Expr) -> Place {
        let Slide { stride, dilation, ref before, .. } = self.forward;
        let position = position + before.modulo(stride);
        let mut phase = position.modulo(stride).div_floor(self.spacing);
        if self.advance > 1 {
            phase = (phase * self.advance).modulo(self.count);
        }
        let mut row = position.div_floor(stride);
        if self.lag() > 0 {
            row = row + self.lag() - (&phase * dilation).div_floor(stride);
        }
        Place { phase, row, guard: -position.modulo(self.spacing) }
    }
}

/// The convolutions of one node, one for each way to pick a span of each axis.
struct Parts {
    x: Value,
    w: Value,
    groups: i64,
    /// The channels that each group gives.
    width: Expr,
    axes: Vec<Phases>,
    split: Split,
}

impl Parts {
    /// Each way to pick, with the last axis changing fastest.
    fn picks(&self) -> Result<Vec<Vec<Span>>> {
        let choices: Vec<Vec<Span>> = self.axes.iter().map(|axis| axis.spans(self.split)).collect();
        if choices.iter().filter(|spans| spans.len() > 1).count() > MAX_UNEVEN_AXES {
            return Err(Error::unsupported(format!(
                "has more than {MAX_UNEVEN_AXES} axes along which its stride does not divide its kernel"
            )));
        }
        Ok(choices.iter().fold(vec![Vec::new()], |picks, spans| {
            let extend =
                |pick: Vec<Span>| spans.iter().map(move |span| [&pick, std::slice::from_ref(span)].concat());
            picks.into_iter().flat_map(extend).collect()
        }))
    }

    /// A filter is a group, a phase for each axis and a channel, so that the channels of one pixel stay together.
    fn digits(&self, counts: impl Iterator<Item = Expr>) -> Vec<Expr> {
        [self.groups.into()].into_iter().chain(counts).chain([self.width.clone()]).collect()
    }

    /// One convolution. Given an `earlier` one, it adds to that the filters which have a tap in each of its `spans`.
    fn convolve(&self, graph: &mut Builder, spans: &[Span], earlier: Option<Value>) -> Result<Value> {
        let depth = graph.shape(self.w)[0].div_floor(self.groups);
        let window = Window(self.axes.iter().zip(spans).map(|(axis, span)| axis.slide(span)).collect());
        let digits = self.digits(spans.iter().map(|span| span.count.clone()));
        let shape = [vec![digits.iter().product(), depth.clone()], window.kernel()].concat();
        let filters = graph.compute(&shape, |scope, index| {
            let filter = unflatten(&index[0], &digits);
            let mut source = vec![&filter[0] * &depth + &index[1], filter[spans.len() + 1].clone()];
            let mut guards = Vec::new();
            for (((axis, span), phase), tap) in self.axes.iter().zip(spans).zip(&filter[1..]).zip(&index[2..])
            {
                let tap = (&span.skipped + &span.taps - 1 - tap) * axis.count + &span.first + phase;
                guards.push(&axis.forward.kernel - 1 - &tap);
                source.push(tap);
            }
            scope.when(guards, scope.read(self.w, &source), 0.0)
        })?;
        let kept = graph.compute(&[digits.iter().product()], |scope, index| {
            let phases = self.axes.iter().zip(spans).zip(unflatten(&index[0], &digits).split_off(1));
            let guards = phases
                .filter(|((_, span), _)| span.skipped != 0)
                .map(|((axis, _), phase)| axis.long() - 1 - phase);
            scope.when(guards.collect(), scope.float(1.0, DType::F32), 0.0)
        })?;
        contract_then(graph, [self.x, filters], &window, &self.groups.into(), |sum, index| {
            let scope = sum.scope();
            earlier.map_or(sum, |earlier| {
                scope.read(earlier, index) + scope.read(kept, &index[1..2]).gt(0.0).select(sum, 0.0)
            })
        })
    }

    /// Every phase's rows, as `[batch, filters, rows..]`.
    fn planes(&self, graph: &mut Builder) -> Result<Value> {
        let mut planes = Vec::new();
        for spans in self.picks()? {
            let earlier = planes.pop_if(|_| self.split == Split::ByTap);
            planes.push(self.convolve(graph, &spans, earlier)?);
        }
        Ok(if let [only] = planes[..] { only } else { graph.concat(&planes, 1)? })
    }

    /// Which of the planes has a channel at these places, and the guards under which any has.
    fn filter(&self, channel: &Expr, places: &[Place]) -> (Expr, Vec<Expr>) {
        let mut filter = vec![channel.div_floor(&self.width)];
        let mut counts = Vec::new();
        let mut guards = Vec::new();
        // The phases in the parts before this one, among those of the axes so far.
        let mut earlier = Expr::ZERO;
        for (axis, Place { phase, guard, .. }) in self.axes.iter().zip(places) {
            let spans = axis.spans(self.split);
            let first = &spans[0];
            let last = &spans[spans.len() - 1];
            let total = &last.first + &last.count;
            let is_last =
                if last.first == 0 { Expr::ZERO } else { (phase + 1 - &last.first).at_least(0).at_most(1) };
            let start = &is_last * &last.first;
            earlier = earlier * &total + &start * counts.iter().product::<Expr>();
            counts.push(is_last.choose(&last.count, &first.count));
            filter.push(phase - start);
            guards.extend([guard.clone(), total - 1 - phase]);
        }
        filter.push(channel.modulo(&self.width));
        (earlier * self.groups * &self.width + flatten(&filter, &self.digits(counts.into_iter())), guards)
    }
}

/// The geometry of the convolution that takes the result of a ConvTranspose back to the shape of `input`.
fn transposed_window(node: &Node, input: &[Expr], kernel: &[Expr]) -> Result<Vec<Slide>> {
    let rank = input.len();
    let strides = per_axis(node, "strides", rank, 1)?;
    let dilations = per_axis(node, "dilations", rank, 1)?;
    let pads = per_axis(node, "pads", 2 * rank, 0)?;
    let extra = per_axis(node, "output_padding", rank, 0)?;
    let auto = AutoPad::of(node)?;
    // Some exporters put the batch and the channels in `output_shape` too.
    let stated = match node.ints("output_shape")?.map_or(0, |sizes| sizes.len()) {
        0 => None,
        count if count == rank + 2 => Some(per_axis(node, "output_shape", count, 0)?.split_off(2)),
        _ => Some(per_axis(node, "output_shape", rank, 0)?),
    };
    let slide = |axis: usize| {
        let stride = strides[axis];
        let dilation = dilations[axis];
        let kernel = kernel[axis].clone();
        let full = (&input[axis] - 1) * stride + (&kernel - 1) * dilation + 1 + extra[axis];
        let cropped_to = |size: Expr| (auto.before(&(&full - &size).at_least(0)), size);
        let (before, size) = match (&stated, auto) {
            (Some(sizes), _) => cropped_to(sizes[axis].into()),
            (_, AutoPad::Upper | AutoPad::Lower) => cropped_to(&input[axis] * stride),
            (_, AutoPad::Valid) => (Expr::ZERO, full.clone()),
            (_, AutoPad::Explicit) => (pads[axis].into(), &full - pads[axis] - pads[rank + axis]),
        };
        let after = full - &size - &before;
        let output = input[axis].clone();
        Slide { input: size, kernel, stride, dilation, before, after, output, overhangs: true }
    };
    Ok((0..rank).map(slide).collect())
}

fn conv_transpose(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let w = node.input(1)?;
    let kernel = kernel_of(node, graph, x, w)?;
    let groups = positive(node, "group", Some(1))?;
    let input = graph.shape(x);
    let weights = graph.shape(w);
    let surplus = &input[1] - &weights[0];
    let sizes = kernel.iter().map(|size| size - 1);
    graph.require([-&surplus, surplus, -weights[0].modulo(groups)].into_iter().chain(sizes), |graph| {
        let [input, weights] = [&input, &weights].map(|shape| graph.describe_shape(shape));
        format!("cannot convolve {input} by the transpose of {weights} with group = {groups}")
    })?;
    let axes: Vec<Phases> =
        transposed_window(node, &input[2..], &kernel)?.into_iter().map(Phases::new).collect();
    let phases = axes.iter().try_fold(1i64, |all, axis| all.checked_mul(axis.count));
    ensure!(phases.is_some_and(|phases| phases <= LIMIT), "has strides that are too large");
    let sizes = axes.iter().map(|axis| axis.forward.input.clone());
    let shape: Vec<Expr> = [input[0].clone(), &weights[1] * groups].into_iter().chain(sizes).collect();

    let has_few_channels = (-&weights[1] + FEW_CHANNELS - 1).is_nonnegative();
    let is_fixed = kernel.iter().all(|size| size.as_const().is_some());
    let split = if has_few_channels && is_fixed { Split::ByTap } else { Split::ByPhase };
    let dtype = graph.dtype(x);
    let mut parts = Parts { x, w, groups, width: weights[1].clone(), axes, split };
    // Partial sums are not rounded to a narrow type.
    if split == Split::ByTap && parts.picks()?.len() > 1 {
        parts.x = widen(graph, x)?;
        parts.w = widen(graph, w)?;
    }
    let planes = parts.planes(graph)?;
    let y = graph.compute(&shape, |scope, index| {
        let places: Vec<Place> =
            parts.axes.iter().zip(&index[2..]).map(|(axis, at)| axis.place(at)).collect();
        let (filter, guards) = parts.filter(&index[1], &places);
        let source: Vec<Expr> =
            [index[0].clone(), filter].into_iter().chain(places.into_iter().map(|place| place.row)).collect();
        scope.when(guards, scope.read(planes, &source), 0.0)
    })?;
    let y = graph.cast(y, dtype)?;
    add_bias(graph, y, node.optional(2))
}
