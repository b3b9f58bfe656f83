//! Passes a model's weights on as they are produced.

use std::cell::RefCell;
use std::io;

use olc_ir::kernel::Weights;

/// Writes the weights, and fails if their length is not the one that the layout relied on.
pub(crate) fn stream(weights: &dyn Weights, out: &mut dyn io::Write) -> io::Result<()> {
    let mut written = 0;
    let size = weights.size();
    observed(weights, |bytes| written += bytes.len()).write_to(out)?;
    if written != size {
        return Err(io::Error::other(format!("the weights gave {written} bytes instead of {size}")));
    }
    Ok(())
}

/// The same weights, which show `see` each piece once it is written.
pub fn observed(weights: &dyn Weights, see: impl FnMut(&[u8])) -> impl Weights {
    Observed { weights, see: RefCell::new(see) }
}

struct Observed<'a, F> {
    weights: &'a dyn Weights,
    see: RefCell<F>,
}

impl<F: FnMut(&[u8])> Weights for Observed<'_, F> {
    fn size(&self) -> usize {
        self.weights.size()
    }

    fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        self.weights.write_to(&mut Tap { out, see: &mut *self.see.borrow_mut() })
    }
}

struct Tap<'a> {
    out: &'a mut dyn io::Write,
    see: &'a mut dyn FnMut(&[u8]),
}

impl io::Write for Tap<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).inspect(|&count| (self.see)(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
