//! Fourier transforms, windows and the mel filter bank.

use std::f64::consts::TAU;

use olc_ir::graph::{Builder, Scope, Term, Unary, Value};
use olc_ir::kernel::Libm;
use olc_ir::{DType, Expr};

use crate::ops::Operator;
use crate::ops::common::axes::integer;
use crate::ops::common::operands::{dims, require_shape, type_attribute};
use crate::ops::movement::shape::move_axis;
use crate::ops::reduction::reduce::real_type;
use crate::{Error, Node, Result, normalize_axis};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "BlackmanWindow" => blackman_window,
    "DFT" => dft,
    "HammingWindow" => hamming_window,
    "HannWindow" => hann_window,
    "MelWeightMatrix" => mel_weight_matrix,
    "STFT" => stft,
};

/// The longest transform that is always one product with a table.
const DENSE: i64 = 128;
/// The largest factor that is split off a longer one.
const RADIX: i64 = 32;

fn cos(x: Term) -> Term {
    x.unary(Unary::Math(Libm::Cos))
}

/// A transform of `length` points, whose exponent has the sign `direction`.
#[derive(Clone)]
struct Fourier {
    length: Expr,
    direction: f64,
}

impl Fourier {
    /// What part `from` of a number adds to part `to` when it is multiplied by this `power` of the root of
    /// unity. The real part is 0 and the imaginary part is 1.
    fn factor<'a>(&self, scope: Scope<'a>, power: Expr, from: &Expr, to: &Expr, dtype: DType) -> Term<'a> {
        let [power, length, quarters] = [power.modulo(&self.length), self.length.clone(), from - to]
            .map(|n| scope.index(n).cast(DType::F64));
        let circles = power / length * self.direction + quarters * 0.25;
        // The cosine of a rounded right angle is not 0, and its sign would decide the phase of a real bin.
        let halves = circles * 2.0;
        let is_right_angle = (halves - halves.floor()).eq(0.5);
        is_right_angle.select(circles.like(0.0), cos(circles * TAU)).cast(dtype)
    }

    /// The first `bins` frequencies of `x`, from `[rows, length, 1 or 2]` to `[rows, bins, 2]`.
    ///
    /// A short transform is a product with a table, and a long one with small factors is split into short
    /// ones, as Cooley and Tukey do. Powers of two, large primes and open lengths are left to the primitive.
    fn apply(&self, graph: &mut Builder, x: Value, bins: &Expr) -> Result<Value> {
        let known = self.length.as_const();
        if known.is_some_and(|n| n <= DENSE) {
            return self.multiply(graph, x, bins);
        }
        let factor = |n: i64| (2..=RADIX).rev().find(|radix| n % radix == 0);
        match known.filter(|n| n.count_ones() > 1).and_then(factor) {
            Some(radix) => self.split(graph, x, radix.into(), bins),
            None => Ok(graph.fourier(x, bins, self.direction > 0.0)?),
        }
    }

    fn multiply(&self, graph: &mut Builder, x: Value, bins: &Expr) -> Result<Value> {
        let [rows, _, parts] = dims(graph, x, "a signal")?;
        let dtype = graph.dtype(x);
        let shape = [self.length.clone(), parts.clone(), bins.clone(), 2.into()];
        let table = graph.compute(&shape, |scope, index| {
            self.factor(scope, &index[0] * &index[2], &index[1], &index[3], dtype)
        })?;
        let table = graph.reshape(table, &[&self.length * &parts, bins * 2])?;
        let x = graph.reshape(x, &[rows.clone(), &self.length * &parts])?;
        let y = graph.matmul(x, table)?;
        Ok(graph.reshape(y, &[rows, bins.clone(), 2.into()])?)
    }

    fn split(&self, graph: &mut Builder, x: Value, radix: Expr, bins: &Expr) -> Result<Value> {
        let [rows, _, parts] = dims(graph, x, "a signal")?;
        let dtype = graph.dtype(x);
        let rest = self.length.div_floor(&radix);
        let of_length = |length: &Expr| Self { length: length.clone(), direction: self.direction };
        let x = graph.reshape(x, &[rows.clone(), radix.clone(), rest.clone(), parts.clone()])?;
        let x = graph.transpose(x, &[0, 2, 1, 3])?;
        let x = graph.reshape(x, &[&rows * &rest, radix.clone(), parts])?;
        let coarse = of_length(&radix).apply(graph, x, &radix)?;
        let twiddles = graph
            .compute(&[2.into(), radix.clone(), rest.clone(), 2.into()], |scope, index| {
                self.factor(scope, &index[1] * &index[2], &index[0], &index[3], dtype)
            })?;
        let twiddled =
            graph.compute(&[rows.clone(), radix.clone(), rest.clone(), 2.into()], |scope, index| {
                let [real, imaginary] = [0, 1].map(|part| {
                    scope.read(coarse, &[&index[0] * &rest + &index[2], index[1].clone(), part.into()])
                        * scope.read(twiddles, &[&[part.into()], &index[1..]].concat())
                });
                real + imaginary
            })?;
        let twiddled = graph.reshape(twiddled, &[&rows * &radix, rest.clone(), 2.into()])?;
        let fine = of_length(&rest).apply(graph, twiddled, &bins.div_ceil(&radix))?;
        Ok(graph.compute(&[rows, bins.clone(), 2.into()], |scope, index| {
            let row = &index[0] * &radix + index[1].modulo(&radix);
            scope.read(fine, &[row, index[1].div_floor(&radix), index[2].clone()])
        })?)
    }

    /// Like [`Self::apply`], for a signal whose rows lie along any number of axes.
    fn of_rows(&self, graph: &mut Builder, x: Value, onesided: bool) -> Result<Value> {
        let mut rows = graph.shape(x);
        let signal = rows.split_off(rows.len() - 2);
        graph.require([&signal[1] - 1, Expr::from(2) - &signal[1], &self.length - 1], |graph| {
            format!("needs one or more samples with 1 or 2 parts each, not {}", graph.describe_shape(&signal))
        })?;
        let bins = if onesided { self.length.div_floor(2) + 1 } else { self.length.clone() };
        let x = graph.reshape(x, &[vec![rows.iter().product()], signal].concat())?;
        let y = self.apply(graph, x, &bins)?;
        Ok(graph.reshape(y, &[rows, vec![bins, 2.into()]].concat())?)
    }
}

fn dft(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let inverse = node.flag_or("inverse", false)?;
    let onesided = node.flag_or("onesided", false)?;
    let along = match node.optional(2) {
        Some(along) => integer(graph, along)?.as_const(),
        None => Some(node.int_or("axis", if node.opset() < 20 { 1 } else { -2 })?),
    };
    let Some(along) = along else {
        return Err(Error::unsupported("needs its axis to be known when compiling"));
    };
    let mut shape = graph.shape(x);
    let dtype = graph.dtype(x);
    let along = normalize_axis(along, shape.len())?;
    let last = shape.len() - 1;
    ensure!(along != last, "cannot transform along the axis that holds the real and imaginary parts");
    let given = shape.remove(along);
    let real = inverse && onesided;
    let length = match node.optional(1) {
        Some(length) => integer(graph, length)?,
        None if real => (&given - 1) * 2,
        None => given,
    };
    shape.insert(last - 1, length.clone());
    let signal = graph.compute(&shape, |scope, index| {
        let mut source = index.to_vec();
        let part = &index[last];
        let sample = source.remove(last - 1);
        // The upper half of a real signal's spectrum is the conjugate of the lower half, mirrored.
        source.insert(along, if real { sample.at_most(&length - &sample) } else { sample.clone() });
        let guards = vec![&scope.shape(x)[along] - 1 - &source[along]];
        let x = scope.when(guards, scope.read(x, &source).cast(real_type(dtype)), 0.0);
        if real { scope.when(vec![part - 1, sample * 2 - &length - 1], -x, x) } else { x }
    })?;
    let transform = Fourier { length: length.clone(), direction: if inverse { 1.0 } else { -1.0 } };
    let y = transform.of_rows(graph, signal, onesided && !inverse)?;
    let y = if real { graph.slice(y, last, &Expr::ZERO, &Expr::ONE)? } else { y };
    let y = graph
        .map(y, |y| if inverse { y / y.scope().index(length).cast(y.dtype()) } else { y }.cast(dtype))?;
    move_axis(graph, y, last - 1, along)
}

fn stft(node: &Node, graph: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let step = integer(graph, node.input(1)?)?;
    let window = node.optional(2);
    // PyTorch leaves out the last axis of a real signal.
    let x =
        if graph.rank(x) == 2 { graph.reshape(x, &[graph.shape(x), vec![Expr::ONE]].concat())? } else { x };
    let [batch, samples, parts] = dims(graph, x, "a signal")?;
    let dtype = graph.dtype(x);
    let length = match (node.optional(3), window) {
        (Some(length), _) => integer(graph, length)?,
        (_, Some(window)) => graph.count(window),
        _ => samples.clone(),
    };
    if let Some(window) = window {
        require_shape(graph, window, std::slice::from_ref(&length), "a window")?;
    }
    graph.require([&step - 1, &samples - &length], |graph| {
        let [length, step, samples] = [&length, &step, &samples].map(|n| graph.describe(n));
        format!("cannot take frames of {length} in steps of {step} from {samples} samples")
    })?;
    let step = step.at_least(1).at_most(1i64 << 40);
    let shape = [batch, (samples - &length).div_floor(&step) + 1, length.clone(), parts];
    let frames = graph.compute(&shape, |scope, index| {
        let x = scope
            .read(x, &[index[0].clone(), &index[1] * step + &index[2], index[3].clone()])
            .cast(real_type(dtype));
        window.map_or(x, |window| x * scope.read(window, &index[2..3]).cast(x.dtype()))
    })?;
    let y = Fourier { length, direction: -1.0 }.of_rows(graph, frames, node.flag_or("onesided", true)?)?;
    Ok(graph.cast(y, dtype)?)
}

/// The window whose `k`th term is `terms[k]` times the cosine of `k` turns.
fn cosine_window(node: &Node, graph: &mut Builder, terms: &[f64]) -> Result<Value> {
    let size = integer(graph, node.numeric(0)?)?;
    let dtype = type_attribute(node, "output_datatype")?;
    let period = if node.flag_or("periodic", true)? { size.clone() } else { &size - 1 };
    Ok(graph.compute(&[size], |scope, index| {
        let angle = scope.index(&index[0]).cast(DType::F64) * TAU / scope.index(period).cast(DType::F64);
        (1..terms.len())
            .fold(angle.like(terms[0]), |sum, k| sum + cos(angle * k as f64) * terms[k])
            .cast(dtype)
    })?)
}

fn hann_window(node: &Node, graph: &mut Builder) -> Result<Value> {
    cosine_window(node, graph, &[0.5, -0.5])
}

fn hamming_window(node: &Node, graph: &mut Builder) -> Result<Value> {
    if node.opset() < 29 {
        return cosine_window(node, graph, &[25.0 / 46.0, -21.0 / 46.0]);
    }
    cosine_window(node, graph, &[node.float_or("alpha", 0.54)?, -node.float_or("beta", 0.46)?])
}

fn blackman_window(node: &Node, graph: &mut Builder) -> Result<Value> {
    cosine_window(node, graph, &[0.42, -0.5, 0.08])
}

fn mel_weight_matrix(node: &Node, graph: &mut Builder) -> Result<Value> {
    let bands = integer(graph, node.numeric(0)?)?;
    let length = integer(graph, node.input(1)?)?;
    let [rate, low, high] = [node.input(2)?, node.input(3)?, node.input(4)?].map(|x| graph.reshape(x, &[]));
    let scalars = [rate?, low?, high?];
    let dtype = type_attribute(node, "output_datatype")?;
    // The frequency bins of points that lie evenly on the mel scale, which is the log of 1 + hertz / 700.
    let points = graph.compute(&[&bands + 2], |scope, index| {
        let [rate, low, high] = scalars.map(|x| scope.read(x, &[]).cast(DType::F64));
        let [low, high] = [low, high].map(|hertz| (hertz / 700.0 + 1.0).log());
        let [point, count, bins] =
            [index[0].clone(), &bands + 2, &length + 1].map(|n| scope.index(n).cast(DType::F64));
        (((low + point * (high - low) / count).exp() - 1.0) * 700.0 * bins / rate).floor()
    })?;
    Ok(graph.compute(&[length.div_floor(2) + 1, bands], |scope, index| {
        let [low, peak, high] = [0, 1, 2].map(|n| scope.read(points, &[&index[1] + n]));
        let bin = scope.index(&index[0]).cast(DType::F64);
        let slope = bin.lt(peak).select((bin - low) / (peak - low), (high - bin) / (high - peak));
        bin.ne(peak).select(slope.max(0.0), 1.0).cast(dtype)
    })?)
}
