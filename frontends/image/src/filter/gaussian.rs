//! The weights of a Gaussian along one axis. They add up to 1, and their number is odd.

use olc_ir::graph::{Builder, FoldKind};
use olc_ir::{DType, Expr};

use super::kernel::Weights;
use crate::error::Result;
use crate::pixels::PerChannel;

/// A smaller sigma gives the middle tap all the weight, as this one does.
const LEAST_SIGMA: f64 = 1e-3;

/// OpenCV's weights for the sizes up to 9, when it is given no sigma.
const WHOLE: [&[f64]; 5] = [
    &[1.0],
    &[1.0, 2.0, 1.0],
    &[1.0, 4.0, 6.0, 4.0, 1.0],
    &[2.0, 7.0, 14.0, 18.0, 14.0, 7.0, 2.0],
    &[4.0, 13.0, 30.0, 51.0, 60.0, 51.0, 30.0, 13.0, 4.0],
];

fn normalised(weights: &[f64]) -> Weights {
    let total: f64 = weights.iter().sum();
    Weights::Known(weights.iter().map(|weight| weight / total).collect())
}

pub fn gaussian(size: i64, sigma: f64) -> Weights {
    // The last bits of the system's `exp` differ between hosts.
    let weight = |tap: i64| libm::exp(-0.5 * ((tap - size / 2) as f64 / sigma.max(LEAST_SIGMA)).powi(2));
    normalised(&(0..size).map(weight).collect::<Vec<_>>())
}

/// Those that OpenCV picks for a size.
pub fn gaussian_of_size(size: i64) -> Weights {
    match WHOLE.get(size as usize / 2) {
        Some(weights) => normalised(weights),
        None => gaussian(size, 0.3 * ((size - 1) as f64 * 0.5 - 1.0) + 0.8),
    }
}

/// For a sigma that a run gives.
pub fn gaussian_of_run(b: &mut Builder, size: i64, sigma: &PerChannel) -> Result<Weights> {
    let weights = b.compute(&[size.into()], |scope, index| {
        let distance = scope.index(&index[0] - size / 2).cast(DType::F64);
        let sigma = sigma.at(scope, &Expr::ZERO);
        let sigmas = distance / sigma.ge(LEAST_SIGMA).select(sigma, sigma.like(LEAST_SIGMA));
        (sigmas * sigmas * -0.5).exp()
    })?;
    let total = b.reduce(weights, &[0], FoldKind::Sum, |weight| weight)?;
    Ok(Weights::Given(b.zip([weights, total], |[weight, total]| weight / total)?, size))
}
