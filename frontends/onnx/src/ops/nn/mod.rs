//! The layers of neural networks.

pub mod activation;
pub mod attention;
pub mod convolution;
mod detection;
pub mod normalisation;
pub mod pooling;
mod resize;
mod sampling;
mod signal;
mod softmax;
mod suppression;
mod transposed;
mod window;

use super::Operator;

/// The table of each file of the family.
pub(super) const TABLES: &[&[Operator]] = &[
    attention::OPERATORS,
    attention::flex::OPERATORS,
    convolution::OPERATORS,
    detection::OPERATORS,
    normalisation::OPERATORS,
    pooling::OPERATORS,
    resize::OPERATORS,
    sampling::MICROSOFT,
    sampling::OPERATORS,
    signal::OPERATORS,
    softmax::OPERATORS,
    suppression::OPERATORS,
    transposed::OPERATORS,
];
