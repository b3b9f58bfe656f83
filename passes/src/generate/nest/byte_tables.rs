//! Emits the look-up of a vector of bytes in a table with an entry for each.
//!
//! A shuffle picks from one block of the table, and gives zero for a negative pick. So with a pick that falls by a
//! block's length at each step, a byte collects the changes from block to block as far as its own, and none after.

use olc_ir::DType;
use olc_ir::kernel::{Binary, ByteOp, Elem, Type, Value};
use olc_ir::plan::Buffer;
use olc_ir::scalar::{self, Scalar};

use super::blocks::moved;
use super::tile::{Point, Tile};
use crate::generate::arithmetic;
use crate::plan::vectors::byte_tables::{self, ENTRIES};
use crate::plan::vectors::channels::BLOCK;

/// The entries that picks reach before they are negative.
const HALF: usize = ENTRIES / 2;
/// With fewer words in a vector, it is quicker to load each lane's entry.
const LEAST_WORDS: u8 = 16;

impl Tile<'_, '_> {
    pub fn look_up_bytes(
        &mut self,
        point: &mut Point,
        read: Scalar,
        table: Buffer,
        ty: Type,
    ) -> Option<Value> {
        let pays = ty.is_vector() && (ty.elem.is_narrow() || ty.lanes >= LEAST_WORDS);
        let key = byte_tables::key(self.cx.infos, self.body, read).filter(|_| pays)?;
        let keys = self.value(point, key, true);
        let entries = self.access(table, &0.into());
        let machine = self.cx.machine;
        let b = &mut self.cx.code.b;
        let keys = b.reinterpret(keys, Elem::I8);
        let bytes = b.ty(keys);
        let step = b.int(bytes, BLOCK as i64);
        let mut found = b.int(bytes, 0);
        for first in [0, HALF] {
            let mut picks = b.binary_imm(Binary::Xor, keys, i64::from(first as i8));
            let mut previous = b.int(bytes, 0);
            for start in (first..first + HALF).step_by(BLOCK) {
                let places = vec![moved(entries, start as i64); usize::from(bytes.lanes) / BLOCK];
                let block = b.load_blocks(&places, BLOCK as u8, bytes);
                let changes = b.binary(Binary::Xor, block, previous);
                let picked = b.bytes(ByteOp::LookUp, changes, picks);
                found = b.binary(Binary::Xor, found, picked);
                picks = arithmetic::binary(b, machine, scalar::Binary::SubSat, DType::I8, picks, step);
                previous = block;
            }
        }
        let found = b.reinterpret(found, ty.elem);
        Some(if ty.elem == Elem::I8 { found } else { b.binary_imm(Binary::And, found, u8::MAX.into()) })
    }
}
