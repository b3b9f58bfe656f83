//! The constant data of a model, which is produced as it is written and never held twice.

use std::io;

pub trait Weights {
    fn size(&self) -> usize;

    /// Writes exactly [`Self::size`] bytes.
    fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()>;
}

impl Weights for Vec<u8> {
    fn size(&self) -> usize {
        self.len()
    }

    fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        out.write_all(self)
    }
}

/// Writes the weights, and fails if their length is not the one that the layout relied on.
pub(crate) fn stream(weights: &dyn Weights, out: &mut dyn io::Write) -> io::Result<()> {
    let mut counter = Counter { out, written: 0 };
    weights.write_to(&mut counter)?;
    let (written, size) = (counter.written, weights.size());
    if written != size {
        return Err(io::Error::other(format!("the weights gave {written} bytes instead of {size}")));
    }
    Ok(())
}

struct Counter<'a> {
    out: &'a mut dyn io::Write,
    written: usize,
}

impl io::Write for Counter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).inspect(|count| self.written += count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
