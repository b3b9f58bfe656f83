//! The geometry of a window that slides over the spatial axes, as convolutions and pools have.

use olc_ir::Expr;
use olc_ir::graph::{Builder, Value};

use crate::ops::common::operands::LIMIT;
use crate::{Node, Result};

/// A window's movement along one axis.
#[derive(Clone)]
pub struct Slide {
    pub input: Expr,
    pub kernel: Expr,
    pub stride: i64,
    pub dilation: i64,
    pub before: Expr,
    pub after: Expr,
    pub output: Expr,
    /// Whether a window may reach past the end of the input.
    pub overhangs: bool,
}

impl Slide {
    pub fn position(&self, output: &Expr, tap: &Expr) -> Expr {
        output * self.stride + tap * self.dilation - &self.before
    }

    /// How many taps of the window at `output` lie in `low..high`.
    pub fn taps_within(&self, output: &Expr, low: &Expr, high: &Expr) -> Expr {
        let start = self.position(output, &Expr::ZERO);
        let first = (low - &start).div_ceil(self.dilation).at_least(0);
        let end = (high - &start).div_ceil(self.dilation).at_most(&self.kernel);
        (end - first).at_least(0)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum AutoPad {
    Explicit,
    Valid,
    Upper,
    Lower,
}

impl AutoPad {
    pub fn of(node: &Node) -> Result<Self> {
        let names = [
            ("NOTSET", Self::Explicit),
            ("VALID", Self::Valid),
            ("SAME_UPPER", Self::Upper),
            ("SAME_LOWER", Self::Lower),
            ("", Self::Explicit),
        ];
        node.choice("auto_pad", &names)
    }

    /// The share of `total` that goes before the input.
    pub fn before(self, total: &Expr) -> Expr {
        if self == Self::Upper { total.div_floor(2) } else { total - total.div_floor(2) }
    }
}

/// An attribute that has `count` numbers of at least `least`, which is also their default.
pub fn per_axis(node: &Node, name: &str, count: usize, least: i64) -> Result<Vec<i64>> {
    let values = node.ints(name)?.filter(|values| !values.is_empty());
    let values = values.map_or_else(|| vec![least; count], |values| values.to_vec());
    ensure!(values.len() == count, "needs {count} numbers in \"{name}\", not {values:?}");
    ensure!(
        values.iter().all(|value| (least..=LIMIT).contains(value)),
        "needs \"{name}\" between {least} and {LIMIT}, not {values:?}"
    );
    Ok(values)
}

/// The sizes after the batch and the channels.
pub fn spatial(graph: &Builder, x: Value) -> Result<Vec<Expr>> {
    ensure!(graph.rank(x) >= 3, "needs a batch, channels and spatial axes, not {}", graph.describe(x));
    Ok(graph.shape(x).split_off(2))
}

/// The `kernel_shape` of an operator that has no weights to take it from.
pub fn kernel_shape(node: &Node, rank: usize) -> Result<Vec<Expr>> {
    ensure!(node.ints("kernel_shape")?.is_some(), "needs the attribute \"kernel_shape\"");
    Ok(per_axis(node, "kernel_shape", rank, 1)?.into_iter().map(Expr::from).collect())
}

#[derive(Clone)]
pub struct Window(pub Vec<Slide>);

impl Window {
    /// Reads `strides`, `dilations`, `pads`, `auto_pad` and `ceil_mode`.
    pub fn new(node: &Node, graph: &mut Builder, input: &[Expr], kernel: &[Expr]) -> Result<Self> {
        let rank = input.len();
        let strides = per_axis(node, "strides", rank, 1)?;
        let dilations = per_axis(node, "dilations", rank, 1)?;
        let auto = AutoPad::of(node)?;
        let pads = per_axis(node, "pads", 2 * rank, 0)?;
        let ceil = node.flag_or("ceil_mode", false)?;
        let slide = |axis: usize| {
            let input = &input[axis];
            let stride = strides[axis];
            let dilation = dilations[axis];
            let span = (&kernel[axis] - 1) * dilation + 1;
            let (before, after) = match auto {
                AutoPad::Explicit => (pads[axis].into(), pads[rank + axis].into()),
                AutoPad::Valid => (Expr::ZERO, Expr::ZERO),
                _ => {
                    let total = (&span - 1 - (input - 1).modulo(stride)).at_least(0);
                    (auto.before(&total), &total - auto.before(&total))
                }
            };
            let room = input + &before + &after - &span;
            let output = match auto {
                AutoPad::Upper | AutoPad::Lower => input.div_ceil(stride),
                // A last window that would start in the padding is dropped.
                _ if ceil && stride > 1 => {
                    let spare = &after - &span;
                    (input + &before + (&spare + stride).at_most(0).at_least(spare)).div_ceil(stride)
                }
                _ => room.div_floor(stride) + 1,
            };
            let overhangs = after != 0 || (ceil && stride > 1);
            let input = input.clone();
            let kernel = kernel[axis].clone();
            Slide { input, kernel, stride, dilation, before, after, output, overhangs }
        };
        let window = Self((0..rank).map(slide).collect());
        // An empty input may give an empty result, but no other may.
        let fits =
            window.0.iter().flat_map(|slide| [&slide.output - slide.input.at_most(1), &slide.kernel - 1]);
        graph.require(fits, |graph| {
            let [kernel, input] = [kernel, input].map(|sizes| graph.describe_shape(sizes));
            format!("cannot fit a window of {kernel} in the spatial sizes {input} with their padding")
        })?;
        Ok(window)
    }

    pub fn kernel(&self) -> Vec<Expr> {
        self.0.iter().map(|slide| slide.kernel.clone()).collect()
    }

    pub fn output(&self) -> Vec<Expr> {
        self.0.iter().map(|slide| slide.output.clone()).collect()
    }

    /// Where a tap of the window at `output` falls, and the guards under which that is not padding.
    pub fn place(&self, output: &[Expr], taps: &[Expr]) -> (Vec<Expr>, Vec<Expr>) {
        let mut positions = Vec::new();
        let mut guards = Vec::new();
        for ((slide, output), tap) in self.0.iter().zip(output).zip(taps) {
            let position = slide.position(output, tap);
            guards.push(position.clone());
            guards.extend(slide.overhangs.then(|| &slide.input - 1 - &position));
            positions.push(position);
        }
        (positions, guards)
    }
}
