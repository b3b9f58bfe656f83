//! Turns a pointer and an offset into a base register and an offset that an instruction can hold.

use std::collections::VecDeque;

use olc_ir::kernel::{Op, Value};

use super::Lowering;
use crate::aarch64::forms::syntax::Piece;
use crate::aarch64::forms::{Form, Size};
use crate::aarch64::immediates;
use crate::regalloc::{BlockId, VReg};

/// More would crowd the registers in a long block.
const MOST_ANCHORS: usize = 16;

/// A register that points so many bytes past another.
#[derive(Clone, Copy)]
struct Anchor {
    reg: VReg,
    base: VReg,
    offset: i64,
}

/// Those that the latest accesses of one block have made, and the next may share.
#[derive(Default)]
pub struct Anchors {
    block: BlockId,
    latest: VecDeque<Anchor>,
}

impl Lowering<'_> {
    /// A base, and an offset from it that `fits`, as zero must.
    pub(super) fn near(&mut self, address: Value, offset: i32, fits: impl Fn(i64) -> bool) -> (VReg, i64) {
        let (base, offset) = self.values.without_constants(address, offset);
        let base = self.reg(base);
        let offset = i64::from(offset);
        if fits(offset) {
            return (base, offset);
        }
        let block = self.body.blocks.len() - 1;
        if std::mem::replace(&mut self.anchors.block, block) != block {
            self.anchors.latest.clear();
        }
        let reaches = |anchor: &&Anchor| anchor.base == base && fits(offset - anchor.offset);
        if let Some(anchor) = self.anchors.latest.iter().find(reaches) {
            return (anchor.reg, offset - anchor.offset);
        }
        let reg = self.add_constant(base, offset, Size::D);
        self.anchors.latest.push_front(Anchor { reg, base, offset });
        self.anchors.latest.truncate(MOST_ANCHORS);
        (reg, 0)
    }

    /// The address itself, for an instruction that has no offset.
    pub(super) fn exact(&mut self, address: Value, offset: i32) -> VReg {
        self.near(address, offset, |offset| offset == 0).0
    }

    /// Adds a load, a store of `stored`, or a prefetch, whose form has an `<addr>`. Returns what it loads.
    pub(super) fn access(
        &mut self,
        form: Form,
        stored: Option<VReg>,
        address: Value,
        offset: i32,
    ) -> Option<VReg> {
        let size = |piece| if let Piece::Address { bytes, .. } = piece { Some(bytes) } else { None };
        let bytes = form.pieces().find_map(size).expect("the form has an address");
        let (sum, rest) = self.values.without_constants(address, offset);
        let (registers, number) =
            match self.foldable(sum).and_then(Op::as_sum).filter(|_| rest == 0 && sum == address) {
                Some([base, index]) => {
                    let scaled = self.shifted(index).filter(|&(_, count)| count == i64::from(bytes.ilog2()));
                    let (index, count) = scaled.unwrap_or((index, 0));
                    (vec![self.reg(base), self.reg(index)], count)
                }
                None => {
                    let (base, offset) =
                        self.near(address, offset, |offset| immediates::is_offset(offset, bytes));
                    (vec![base], offset)
                }
            };
        self.push(form, Size::D, &[stored.as_slice(), &registers].concat(), &[number]).first().copied()
    }
}
