//! The weights of a linear filter, as one kernel or as two that follow each other.

use olc_ir::graph::Value;

use crate::document::Extent;

/// How far a weight may be from the product of a row's and a column's, in proportion to the greatest.
const SEPARABLE_WITHIN: f64 = 1e-14;

/// How far each tap of a window lies to the right of its pixel and below it, row by row.
pub fn offsets(extent: Extent) -> impl Iterator<Item = [i64; 2]> {
    let Extent { width, height } = extent;
    (0..extent.area()).map(move |tap| [tap % width - width / 2, tap / width - height / 2])
}

/// Row by row.
#[derive(Clone, Debug)]
pub enum Weights {
    Known(Vec<f64>),
    /// A vector that a run works out, and its length.
    Given(Value, i64),
}

impl Weights {
    fn count(&self) -> i64 {
        match self {
            Self::Known(weights) => weights.len() as i64,
            Self::Given(_, count) => *count,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Kernel {
    pub extent: Extent,
    pub weights: Weights,
}

#[derive(Clone, Debug)]
pub struct Filter {
    /// One, or one that goes down the columns and then one that goes along the rows.
    pub(super) kernels: Vec<Kernel>,
    /// What their result is multiplied by.
    pub(super) gain: f64,
}

impl Filter {
    pub fn separable(down: Weights, across: Weights) -> Self {
        let mut kernels = vec![
            Kernel { extent: Extent { width: 1, height: down.count() }, weights: down },
            Kernel { extent: Extent { width: across.count(), height: 1 }, weights: across },
        ];
        let lone = |kernel: &Kernel| match &kernel.weights {
            Weights::Known(weights) if weights.len() == 1 => Some(weights[0]),
            _ => None,
        };
        let idle = kernels.iter().position(|kernel| lone(kernel).is_some());
        let gain = idle.and_then(|position| lone(&kernels.remove(position))).unwrap_or(1.0);
        Self { kernels, gain }
    }

    /// A kernel with rows and columns. It is taken apart if it is the product of a column and a row.
    pub fn new(extent: Extent, weights: Weights) -> Self {
        match &weights {
            Weights::Known(known) if let Some([down, across]) = factors(known, extent.width as usize) => {
                Self::separable(Weights::Known(down), Weights::Known(across))
            }
            _ => Self { kernels: vec![Kernel { extent, weights }], gain: 1.0 },
        }
    }

    pub fn times(self, gain: f64) -> Self {
        Self { gain: self.gain * gain, ..self }
    }
}

/// A column and a row whose product is `weights`. The column's sizes add up to 1, so its sums are like pixels.
fn factors(weights: &[f64], width: usize) -> Option<[Vec<f64>; 2]> {
    let pivot = (0..weights.len()).max_by(|&a, &b| weights[a].abs().total_cmp(&weights[b].abs()))?;
    let greatest = weights[pivot];
    let column: Vec<f64> = weights.iter().skip(pivot % width).step_by(width).copied().collect();
    let row = &weights[pivot - pivot % width..][..width];
    let is_product = |(tap, weight): (usize, &f64)| {
        (column[tap / width] * (row[tap % width] / greatest) - weight).abs()
            <= SEPARABLE_WITHIN * greatest.abs()
    };
    let total: f64 = column.iter().map(|weight| weight.abs()).sum();
    weights.iter().enumerate().all(is_product).then(|| {
        [
            column.iter().map(|weight| weight / total).collect(),
            row.iter().map(|weight| weight * total / greatest).collect(),
        ]
    })
}
