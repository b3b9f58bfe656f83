//! Accesses to channels that lie side by side, which shuffles take apart and put together.

use olc_ir::plan::{Body, Store};
use olc_ir::{Axis, DType, Expr, Machine};

use crate::lanes;

/// The bytes of the blocks within which any machine shuffles bytes cheaply.
pub const BLOCK: usize = olc_ir::kernel::ByteOp::BLOCK;

/// Whether lanes that lie `stride` apart take one channel of each of a row of pixels, forwards or backwards.
pub fn is_interleaved(stride: &Expr) -> bool {
    lanes::is_channels(stride) || lanes::is_channels(&-stride)
}

/// Whether shuffles suit lanes of small elements that lie `stride` apart: a row that is reversed, or one channel of
/// every pixel or of every other.
pub fn is_near(stride: &Expr, dtype: DType) -> bool {
    let skips_pixels =
        dtype.bytes() == 1 && stride.div_exact(&2.into()).is_some_and(|half| is_interleaved(&half));
    *stride == -1 || is_interleaved(stride) || skips_pixels
}

/// Whether the bytes of an element are those of its lane, or an integer that is extended to fill it.
pub fn is_shuffled(dtype: DType) -> bool {
    !matches!(dtype, DType::F16 | DType::BF16)
}

/// The axis of channels that `address` steps through one by one.
pub fn axis_of(body: &Body, address: &Expr) -> Option<Axis> {
    let steps_by_one = |axis: Axis| address.stride(axis).is_some_and(|stride| stride == 1 || stride == -1);
    body.axes.iter().copied().rfind(|&axis| lanes::is_channels(&body.extents[axis]) && steps_by_one(axis))
}

/// Whether `store` and its like write every channel of the pixels along `axis`.
pub fn fills_pixels(body: &Body, store: &Store, axis: Axis) -> bool {
    let is_alike =
        |other: &&Store| other.target == store.target && other.index.terms() == store.index.terms();
    let stores = Expr::from(body.stores.iter().filter(is_alike).count());
    let channels = axis_of(body, &store.index).filter(|&own| own != axis);
    let written = channels.iter().fold(stores, |all, &own| all * &body.extents[own]);
    lanes::is_channels(&written)
        && store.index.stride(axis) == Some(written)
        && is_shuffled(body.dtype(store.value))
}

/// How many vectors of integers are narrowed into one for a store of `dtype`. A machine with registers for masks
/// narrows words as it stores them.
pub fn packed_together(machine: &Machine, lane_bytes: usize, dtype: DType) -> usize {
    let is_packed = lane_bytes == lanes::HALF || (lane_bytes == lanes::WORD && !machine.mask_registers);
    if is_packed && !dtype.is_float() { (lane_bytes / dtype.bytes()).max(1) } else { 1 }
}
