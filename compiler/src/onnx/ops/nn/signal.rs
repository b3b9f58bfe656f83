//! Fourier transforms, windows and the mel filter bank.

use std::f64::consts::TAU;

use olc_ir::graph::{Builder, FoldKind, Scope, Term, Unary, Value};
use olc_ir::kernel::Libm;
use olc_ir::{DType, Expr};

use super::operands::{dims, require_shape, type_attribute, wide_type};
use crate::onnx::ops::Operator;
use crate::onnx::ops::axes::integer;
use crate::onnx::ops::shape::move_axis;
use crate::onnx::{Error, Node, Result, normalize_axis};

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
/// The longest transform with no such factor whose table is still worth its memory.
const DENSE_PRIME: i64 = 1024;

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
    /// What part `from` of a number adds to part `to` when it is turned by `turns` of the roots of
    /// unity. The real part is 0 and the imaginary part is 1.
    fn factor<'a>(&self, scope: Scope<'a>, turns: Expr, from: &Expr, to: &Expr, dtype: DType) -> Term<'a> {
        let [turns, length, quarters] = [turns.modulo(&self.length), self.length.clone(), from - to]
            .map(|n| scope.index(n).cast(DType::F64));
        cos((turns / length * self.direction + quarters * 0.25) * TAU).cast(dtype)
    }

    /// The first `bins` frequencies of `x`, from `[rows, length, 1 or 2]` to `[rows, bins, 2]`.
    ///
    /// A long transform of known length is split into short ones, as Cooley and Tukey do.
    fn apply(&self, graph: &mut Builder, x: Value, bins: &Expr) -> Result<Value> {
        let ([rows, _, parts], dtype) = (dims(graph, x, "a signal")?, graph.dtype(x));
        let (length, known) = (&self.length, self.length.as_const());
        let radix = known.filter(|&n| n > DENSE).and_then(|n| (2..=RADIX).rev().find(|radix| n % radix == 0));
        if let Some(radix) = radix {
            return self.split(graph, x, radix.into(), bins);
        }
        let shape = [rows.clone(), bins.clone(), 2.into()];
        if known.is_some_and(|n| n <= DENSE_PRIME) {
            let table = graph
                .compute(&[length.clone(), parts.clone(), bins.clone(), 2.into()], |scope, index| {
                    self.factor(scope, &index[0] * &index[2], &index[1], &index[3], dtype)
                })?;
            let table = graph.reshape(table, &[length * &parts, bins * 2])?;
            let x = graph.reshape(x, &[rows, length * &parts])?;
            let y = graph.matmul(x, table)?;
            return Ok(graph.reshape(y, &shape)?);
        }
        let roots = graph.compute(&[length.clone(), parts.clone(), 2.into()], |scope, index| {
            self.factor(scope, index[0].clone(), &index[1], &index[2], dtype)
        })?;
        Ok(graph.compute(&shape, |scope, index| {
            let over = scope.axes(&[length.clone(), parts]);
            let root = scope
                .read(roots, &[(&over[0] * &index[1]).modulo(length), over[1].clone(), index[2].clone()]);
            scope.fold(
                FoldKind::Sum,
                &over,
                Vec::new(),
                &[scope.read(x, &[&index[..1], &over].concat()) * root],
            )
        })?)
    }

    fn split(&self, graph: &mut Builder, x: Value, radix: Expr, bins: &Expr) -> Result<Value> {
        let ([rows, _, parts], dtype) = (dims(graph, x, "a signal")?, graph.dtype(x));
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
        let turned =
            graph.compute(&[rows.clone(), radix.clone(), rest.clone(), 2.into()], |scope, index| {
                let [real, imaginary] = [0, 1].map(|part| {
                    scope.read(coarse, &[&index[0] * &rest + &index[2], index[1].clone(), part.into()])
                        * scope.read(twiddles, &[&[part.into()], &index[1..]].concat())
                });
                real + imaginary
            })?;
        let turned = graph.reshape(turned, &[&rows * &radix, rest.clone(), 2.into()])?;
        let fine = of_length(&rest).apply(graph, turned, &bins.div_ceil(&radix))?;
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
    let (x, inverse, onesided) =
        (node.numeric(0)?, node.flag_or("inverse", false)?, node.flag_or("onesided", false)?);
    let along = match node.optional(2) {
        Some(along) => integer(graph, along)?.as_const(),
        None => Some(node.int_or("axis", if node.opset() < 20 { 1 } else { -2 })?),
    };
    let Some(along) = along else {
        return Err(Error::unsupported("needs its axis to be known when compiling"));
    };
    let (mut shape, dtype) = (graph.shape(x), graph.dtype(x));
    let (along, last) = (normalize_axis(along, shape.len())?, shape.len() - 1);
    ensure!(along != last, "cannot transform along the axis that holds the real and imaginary parts");
    let (given, real) = (shape.remove(along), inverse && onesided);
    let length = match node.optional(1) {
        Some(length) => integer(graph, length)?,
        None if real => (&given - 1) * 2,
        None => given,
    };
    shape.insert(last - 1, length.clone());
    let signal = graph.compute(&shape, |scope, index| {
        let (mut source, part) = (index.to_vec(), &index[last]);
        let sample = source.remove(last - 1);
        // The upper half of a real signal's spectrum is the conjugate of the lower half, mirrored.
        source.insert(along, if real { sample.at_most(&length - &sample) } else { sample.clone() });
        let guards = vec![&scope.shape(x)[along] - 1 - &source[along]];
        let x = scope.when(guards, scope.read(x, &source).cast(wide_type(dtype)), 0.0);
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
    let (x, step, window) = (node.numeric(0)?, integer(graph, node.input(1)?)?, node.optional(2));
    // PyTorch leaves out the last axis of a real signal.
    let x =
        if graph.rank(x) == 2 { graph.reshape(x, &[graph.shape(x), vec![Expr::ONE]].concat())? } else { x };
    let ([batch, samples, parts], dtype) = (dims(graph, x, "a signal")?, graph.dtype(x));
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
            .cast(wide_type(dtype));
        window.map_or(x, |window| x * scope.read(window, &index[2..3]).cast(x.dtype()))
    })?;
    let y = Fourier { length, direction: -1.0 }.of_rows(graph, frames, node.flag_or("onesided", true)?)?;
    Ok(graph.cast(y, dtype)?)
}

/// The window whose `k`th term is `terms[k]` times the cosine of `k` turns.
fn cosine_window(node: &Node, graph: &mut Builder, terms: &[f64]) -> Result<Value> {
    let (size, dtype) = (integer(graph, node.numeric(0)?)?, type_attribute(node, "output_datatype")?);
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
    let (bands, length) = (integer(graph, node.numeric(0)?)?, integer(graph, node.input(1)?)?);
    let [rate, low, high] = [node.input(2)?, node.input(3)?, node.input(4)?].map(|x| graph.reshape(x, &[]));
    let (scalars, dtype) = ([rate?, low?, high?], type_attribute(node, "output_datatype")?);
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
