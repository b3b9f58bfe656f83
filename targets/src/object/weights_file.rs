//! Writes weights to a file of their own, after a header that identifies them.

use std::io::{self, Seek, Write};

use olc_ir::kernel::{Weights, WeightsHeader};
use xxhash_rust::xxh3::Xxh3;

use crate::weights;

/// Fills an empty file. The header is known only once the weights have passed, so it is written last.
pub fn write_weights(weights: &dyn Weights, out: &mut (impl Write + Seek)) -> io::Result<WeightsHeader> {
    out.write_all(&[0; WeightsHeader::WEIGHTS_AT])?;
    let mut hasher = Xxh3::new();
    weights::stream(&weights::observed(weights, |bytes| hasher.update(bytes)), out)?;
    let header = WeightsHeader { size: weights.size(), hash: hasher.digest128() };
    out.rewind()?;
    out.write_all(&header.to_bytes())?;
    Ok(header)
}
