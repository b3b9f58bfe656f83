//! What sorting, suppression and the Fourier transform mean.

use std::cmp::Ordering;
use std::f64::consts::TAU;

use crate::graph::Binary;
use crate::{DType, Tensor};

pub fn sort(keys: &Tensor, axis: usize, descending: bool, shape: &[usize]) -> Tensor {
    let length = keys.shape[axis];
    let stride: usize = shape[axis + 1..].iter().product();
    let holds = |op: Binary, a: usize, b: usize| op.apply(keys.dtype, keys.get(a), keys.get(b)).0 != 0;
    let order = |a: usize, b: usize| match (holds(Binary::Lt, a, b), holds(Binary::Lt, b, a)) {
        (true, _) => Ordering::Less,
        (_, true) => Ordering::Greater,
        _ => holds(Binary::Eq, b, b).cmp(&holds(Binary::Eq, a, a)),
    };
    let mut picked = vec![0; shape.iter().product()];
    for outer in 0..shape[..axis].iter().product() {
        for inner in 0..stride {
            let key = |position: usize| (outer * length + position) * stride + inner;
            let mut positions: Vec<usize> = (0..length).collect();
            positions
                .sort_by(|&a, &b| if descending { order(key(b), key(a)) } else { order(key(a), key(b)) });
            for (place, &position) in positions[..shape[axis]].iter().enumerate() {
                picked[(outer * shape[axis] + place) * stride + inner] = position as i64;
            }
        }
    }
    Tensor::from_ints(DType::I64, shape, picked)
}

/// The operands of a [`Suppress`](crate::graph::Suppress).
pub struct Suppression {
    pub boxes: Tensor,
    pub centred: bool,
    pub scores: Tensor,
    pub most_overlap: f64,
    pub least_score: Option<f64>,
}

/// A box's two ends along each axis.
type Spans = [[f32; 2]; 2];

impl Suppression {
    pub fn run(&self, shape: &[usize]) -> Tensor {
        let length = self.scores.shape[2];
        let order = sort(&self.scores, 2, true, &self.scores.shape);
        let list = |row: usize| {
            let spans = |position: usize| self.spans(row / shape[1] * length + position);
            let mut kept: Vec<usize> = Vec::new();
            for place in 0..length {
                let position = order.get(row * length + place).int() as usize;
                let score = self.scores.get(row * length + position).float();
                if kept.len() + 1 < shape[2]
                    && self.least_score.is_none_or(|least| score > least)
                    && !kept.iter().any(|&rival| self.overlap(spans(position), spans(rival)))
                {
                    kept.push(position);
                }
            }
            kept.insert(0, kept.len());
            kept.resize(shape[2], 0);
            kept.into_iter().map(|number| number as i64)
        };
        Tensor::from_ints(DType::I64, shape, (0..shape[0] * shape[1]).flat_map(list))
    }

    fn spans(&self, number: usize) -> Spans {
        [0, 1].map(|axis| {
            let [a, b] = [axis, axis + 2].map(|field| self.boxes.get(4 * number + field).float() as f32);
            match self.centred {
                true => [a - b * 0.5, a + b * 0.5],
                false if a < b => [a, b],
                false => [b, a],
            }
        })
    }

    /// Whether two boxes overlap by too much.
    fn overlap(&self, a: Spans, b: Spans) -> bool {
        let area = |spans: Spans| spans.iter().map(|[low, high]| high - low).product::<f32>();
        let shared = [0, 1].map(|axis| [a[axis][0].max(b[axis][0]), a[axis][1].min(b[axis][1])]);
        shared.iter().all(|[low, high]| low < high)
            && f64::from(area(shared) / (area(a) + area(b) - area(shared))) > self.most_overlap
    }
}

pub fn fourier(signal: &Tensor, inverse: bool, shape: &[usize]) -> Tensor {
    let [_, length, parts] = signal.shape[..] else { unreachable!("a signal has rows, samples and parts") };
    let circle = if inverse { TAU } else { -TAU };
    let angles = (0..length).map(|n| circle * n as f64 / length as f64);
    let roots: Vec<[f64; 2]> = angles.map(|angle| [libm::cos(angle), libm::sin(angle)]).collect();
    let samples: Vec<f64> = signal.floats().collect();
    let bin = |row: &[f64], frequency: usize| {
        let mut sum = [0.0; 2];
        let mut phase = 0;
        for sample in row.chunks(parts) {
            let [cos, sin] = roots[phase];
            let imaginary = sample.get(1).copied().unwrap_or(0.0);
            sum[0] += sample[0] * cos - imaginary * sin;
            sum[1] += sample[0] * sin + imaginary * cos;
            phase = (phase + frequency) % length;
        }
        sum
    };
    let rows = samples.chunks(length * parts);
    let spectra = rows.flat_map(|row| (0..shape[1]).flat_map(move |frequency| bin(row, frequency)));
    Tensor::from_floats(signal.dtype, shape, spectra)
}
