//! The elements of constants.

use super::{Constants, Parser, Printer, Result, join, spell};
use crate::{DType, Number, Tensor};

/// The most elements of a [small](Constants::Small) constant.
const SMALL_ELEMENTS: usize = 16;
/// The most bytes of all the constants in one text. A few characters can ask for any number.
const MAX_BYTES: usize = 1 << 30;

/// Contents for a constant whose text leaves them out. Wide integers may be indices, so they are zero.
fn made_up(dtype: DType, shape: &[usize], seed: u64) -> Tensor {
    let mut random = fastrand::Rng::with_seed(seed);
    let element = || match dtype {
        DType::Bool => Number(random.u64(..2)),
        DType::I8 | DType::U8 => Number(random.u64(..256)),
        // Each is exact in every float type.
        _ if dtype.is_float() => Number::from_float(f64::from(random.i8(..)) / 256.0),
        _ => Number(0),
    };
    Tensor::from_numbers(dtype, shape, std::iter::repeat_with(element))
}

impl Printer {
    /// What follows the type of a constant of `count` elements: ` = ` and those, or nothing if it is too large.
    pub fn contents(&self, count: usize, tensor: impl FnOnce() -> Tensor) -> String {
        if count > SMALL_ELEMENTS && self.constants == Constants::Small {
            return String::new();
        }
        let Tensor { dtype, bytes, .. } = tensor();
        let bits = |element: &[u8]| element.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let elements: Vec<u64> = bytes.chunks(dtype.bytes()).map(bits).collect();
        match elements[..] {
            [first, ..] if elements.iter().all(|&other| other == first) => {
                format!(" = {}", spell(dtype, first))
            }
            _ => format!(" = [{}]", join(elements.iter().map(|&bits| spell(dtype, bits)))),
        }
    }
}

impl Parser<'_> {
    /// The inverse of [`Printer::contents`]. `seed` decides the elements if the text gives none.
    pub fn contents(&mut self, dtype: DType, shape: &[usize], seed: u64) -> Result<Tensor> {
        let bytes = shape.iter().try_fold(dtype.bytes(), |bytes, &size| bytes.checked_mul(size));
        let bytes = bytes.filter(|&bytes| bytes <= MAX_BYTES - self.constant_bytes);
        let bytes =
            bytes.ok_or_else(|| self.error(format!("the constants have more than {MAX_BYTES} bytes")))?;
        self.constant_bytes += bytes;
        if !self.eat("=") {
            return Ok(made_up(dtype, shape, seed));
        }
        let count = bytes / dtype.bytes();
        let start = self.position();
        let element = |this: &mut Self| {
            let literal = this.literal()?;
            if literal.suffix.is_some() {
                return Err(
                    this.error_at(literal.position, "an element has the type of its constant, and no suffix")
                );
            }
            Ok(literal.bits(dtype, this)?.to_le_bytes()[..dtype.bytes()].to_vec())
        };
        let contents =
            if self.sees("[") { self.list("[]", element)?.concat() } else { element(self)?.repeat(count) };
        if contents.len() != bytes {
            let found = contents.len() / dtype.bytes();
            return Err(self.error_at(start, format!("expected {count} elements, found {found}")));
        }
        Ok(Tensor { dtype, shape: shape.to_vec(), bytes: contents.into() })
    }
}
