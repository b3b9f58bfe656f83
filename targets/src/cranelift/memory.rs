//! Translates loads and stores to CLIF, widening and narrowing integers on the way.

use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData, types};
use olc_ir::DType;
use olc_ir::kernel::{Access, Blocks, Elem, Type, Value};

use super::translate::{Translator, clif_type};
use crate::error::{Error, Result};

/// In range, but not known to be aligned.
const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

impl Translator<'_> {
    fn address(&mut self, access: Access) -> Result<(clif::Value, i32)> {
        if access.mask.is_some() || matches!(access.format, DType::F16 | DType::BF16) {
            return Err(Error::not_legal(access));
        }
        Ok((self.get(access.address)?, access.offset))
    }

    pub fn load(&mut self, access: Access, ty: Type) -> Result<clif::Value> {
        let (address, offset) = self.address(access)?;
        let output = clif_type(ty);
        let signed = access.format.is_signed();
        Ok(match (access.format.bytes(), ty.is_vector(), signed) {
            _ if ty.elem.is_narrow() && access.format.bytes() == ty.elem.dtype().bytes() => {
                self.ins().load(output, FLAGS, address, offset)
            }
            (1, true, true) if ty.elem == Elem::I16 => self.ins().sload8x8(FLAGS, address, offset),
            (1, true, false) if ty.elem == Elem::I16 => self.ins().uload8x8(FLAGS, address, offset),
            (1, false, true) => self.ins().sload8(output, FLAGS, address, offset),
            (1, false, false) => self.ins().uload8(output, FLAGS, address, offset),
            (2, false, true) => self.ins().sload16(output, FLAGS, address, offset),
            (2, false, false) => self.ins().uload16(output, FLAGS, address, offset),
            (1, true, _) => {
                let word = self.ins().load(types::I32, FLAGS, address, offset);
                let word = self.ins().scalar_to_vector(types::I32X4, word);
                let bytes = self.cast(word, types::I8X16);
                // One shuffle does the work of two widenings. A pick with its top bit set gives zero.
                if !signed {
                    let picks = self.vector(ty, |lane| 0x8080_8000 | lane as u64);
                    let picks = self.cast(picks, types::I8X16);
                    let spread = self.ins().x86_pshufb(bytes, picks);
                    return Ok(self.cast(spread, output));
                }
                (0..2).fold(bytes, |x, _| self.ins().swiden_low(x))
            }
            (2, true, true) => self.ins().sload16x4(FLAGS, address, offset),
            (2, true, false) => self.ins().uload16x4(FLAGS, address, offset),
            _ => self.ins().load(output, FLAGS, address, offset),
        })
    }

    pub fn store(&mut self, access: Access, value: Value) -> Result<()> {
        let ty = self.function.types[value];
        let lane = ty.elem.dtype().bytes() as u8;
        let (address, offset) = self.address(access)?;
        let value = self.get(value)?;
        match (access.format.bytes() as u8, ty.is_vector()) {
            (1, false) => self.ins().istore8(FLAGS, value, address, offset),
            (2, false) => self.ins().istore16(FLAGS, value, address, offset),
            (bytes, true) if bytes < lane => {
                let low_bytes = (0..16).map(|byte| (byte / bytes * lane + byte % bytes) % 16).collect();
                let output = if bytes * ty.lanes == 4 { types::I32X4 } else { types::I64X2 };
                let packed = self.shuffle_bytes([value, value], low_bytes, output);
                let packed = self.ins().extractlane(packed, 0);
                self.ins().store(FLAGS, packed, address, offset)
            }
            _ => self.ins().store(FLAGS, value, address, offset),
        };
        Ok(())
    }

    /// The place of the one block that a vector has.
    fn block_address(&mut self, blocks: &Blocks) -> Result<(clif::Value, i32)> {
        let [place] = *blocks.places else { return Err(Error::not_legal(blocks)) };
        Ok((self.get(place.address)?, place.offset))
    }

    pub fn load_block(&mut self, blocks: &Blocks, output: clif::Type) -> Result<clif::Value> {
        let (address, offset) = self.block_address(blocks)?;
        // An integer would come by way of a general register.
        let floats = match blocks.bytes {
            4 => types::F32X4,
            8 => types::F64X2,
            _ => return Ok(self.ins().load(output, FLAGS, address, offset)),
        };
        let start = self.ins().load(floats.lane_type(), FLAGS, address, offset);
        let block = self.ins().scalar_to_vector(floats, start);
        Ok(self.cast(block, output))
    }

    pub fn store_block(&mut self, blocks: &Blocks, value: Value) -> Result<()> {
        let (address, offset) = self.block_address(blocks)?;
        let value = self.get(value)?;
        let lanes: &[(clif::Type, u8)] = match blocks.bytes {
            4 => &[(types::F32X4, 0)],
            8 => &[(types::F64X2, 0)],
            12 => &[(types::F64X2, 0), (types::I32X4, 2)],
            _ => {
                self.ins().store(FLAGS, value, address, offset);
                return Ok(());
            }
        };
        for &(ty, lane) in lanes {
            let vector = self.cast(value, ty);
            let part = self.ins().extractlane(vector, lane);
            self.ins().store(FLAGS, part, address, offset + i32::from(lane) * ty.lane_type().bytes() as i32);
        }
        Ok(())
    }
}
