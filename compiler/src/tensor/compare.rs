//! Decides whether a result is close enough to the expected one.

use super::Tensor;
use crate::ElementType;

/// How far floats may be off. Everything else must be equal, unless it is an image.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Tolerance {
    /// Each element may be off by `atol + rtol * |expected|`.
    pub rtol: f64,
    pub atol: f64,
    /// If set, the only bound: `|error| / |expected|` over the whole tensor.
    pub norm: Option<f64>,
    /// Whether integers may be off by 1, as pixels that are rounded from floats can be.
    #[serde(skip)]
    pub is_image: bool,
}

impl Default for Tolerance {
    /// That of ONNX's own test runner.
    fn default() -> Self {
        Self { rtol: 1e-3, atol: 1e-7, norm: None, is_image: false }
    }
}

impl Tolerance {
    /// How `got` differs from `expected`, if by more than this allows.
    pub fn mismatch(&self, got: &Tensor, expected: &Tensor) -> Option<String> {
        if got.dtype() != expected.dtype() || got.shape() != expected.shape() {
            return Some(format!("{}, expected {}", got.signature(), expected.signature()));
        }
        let dtype = got.dtype();
        let (got, expected) = match (got.widened(), expected.widened()) {
            (Ok(got), Ok(expected)) => (got, expected),
            (Err(error), _) | (_, Err(error)) => return Some(error.to_string()),
        };
        let got = &*got;
        let expected = &*expected;
        let all = 0..got.len();
        if dtype == ElementType::STRING {
            return differing(got, expected, all.filter(|&at| got.strings[at] != expected.strings[at]));
        } else if !dtype.is_float() {
            let distance = |at| got.number(at).int().abs_diff(expected.number(at).int());
            return differing(got, expected, all.filter(|&at| distance(at) > u64::from(self.is_image)));
        }
        let pairs = || all.clone().map(|at| (got.number(at).float(), expected.number(at).float()));
        let same = |(a, b): (f64, f64)| a == b || (a.is_nan() && b.is_nan());
        if let Some(bound) = self.norm {
            let error: f64 = pairs().filter(|&pair| !same(pair)).map(|(a, b)| (a - b).powi(2)).sum();
            let size: f64 = pairs().filter(|(_, b)| b.is_finite()).map(|(_, b)| b * b).sum();
            let relative = error.sqrt() / size.sqrt().max(1e-30);
            return (relative.is_nan() || relative > bound)
                .then(|| format!("relative error {relative:.2e}, above {bound:.0e}"));
        }
        let rtol = self.rtol.max(2.0 * last_place(dtype));
        let close = |(a, b): (f64, f64)| b.is_finite() && (a - b).abs() <= self.atol + rtol * b.abs();
        let wrong = pairs().enumerate().filter(|&(_, pair)| !same(pair) && !close(pair));
        differing(got, expected, wrong.map(|(at, _)| at))
    }
}

/// The relative size of one unit in the last place of a 16-bit float, and 0 for other types.
pub(crate) fn last_place(dtype: ElementType) -> f64 {
    match dtype {
        ElementType::F16 => half::f16::EPSILON.into(),
        ElementType::BF16 => half::bf16::EPSILON.into(),
        _ => 0.0,
    }
}

fn differing(got: &Tensor, expected: &Tensor, mut wrong: impl Iterator<Item = usize>) -> Option<String> {
    let first = wrong.next()?;
    let mut index = got.shape().to_vec();
    index.iter_mut().rev().fold(first, |rest, size| rest / std::mem::replace(size, rest % *size));
    Some(format!(
        "{} of {} values differ, first at {index:?}: {}, expected {}",
        1 + wrong.count(),
        got.len(),
        got.element_text(first),
        expected.element_text(first)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floats(values: [f32; 4]) -> Tensor {
        Tensor::new(&[2, 2], &values).unwrap()
    }

    #[test]
    fn floats_match_within_the_tolerance_and_nan_matches_only_nan() {
        let expected = floats([1.0, f32::NAN, f32::INFINITY, 0.0]);
        for tolerance in [Tolerance::default(), Tolerance { norm: Some(1e-3), ..Tolerance::default() }] {
            let differs = |values| tolerance.mismatch(&floats(values), &expected).is_some();
            assert!(!differs([1.0005, f32::NAN, f32::INFINITY, 0.0]));
            assert!(differs([1.002, f32::NAN, f32::INFINITY, 0.0]));
            assert!(differs([1.0, 0.0, f32::INFINITY, 0.0]));
            assert!(differs([1.0, f32::NAN, f32::MAX, 0.0]));
            assert!(differs([1.0, f32::NAN, f32::INFINITY, f32::NAN]));
        }
    }

    #[test]
    fn pixels_may_be_off_by_one() {
        let pixel = |value: u8| Tensor::new(&[1], &[value]).unwrap();
        let tolerance = Tolerance { is_image: true, ..Tolerance::default() };
        let differs = [0, 1, 2, 255].map(|value| tolerance.mismatch(&pixel(value), &pixel(0)).is_some());
        assert_eq!(differs, [false, false, true, true]);
    }

    #[test]
    fn integers_must_be_equal_beyond_what_a_float_holds() {
        let tensor = |last| Tensor::new(&[2, 2], &[0, 1, last, 3_i64]).unwrap();
        assert_eq!(
            Tolerance::default().mismatch(&tensor(i64::MAX - 1), &tensor(i64::MAX)).unwrap(),
            "1 of 4 values differ, first at [1, 0]: 9223372036854775806, expected 9223372036854775807"
        );
    }
}
