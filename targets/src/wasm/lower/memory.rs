//! Lowers loads and stores.

use olc_ir::DType;
use olc_ir::kernel::{Access, Blocks, Elem, Op, Place, Type, Value};
use wasm_encoder::Instruction::{self, *};
use wasm_encoder::MemArg;

use super::{Lowering, shuffle};
use crate::error::{Error, Result};
use crate::wasm::body;

/// An access so many bytes past its operand. It promises no alignment.
pub fn at(offset: u64) -> MemArg {
    body::place(offset, 1)
}

type Accessor = fn(MemArg) -> Instruction<'static>;

impl Lowering<'_> {
    /// Pushes the operand of an access to `pointer + offset`, and returns its immediate.
    ///
    /// An engine adds the immediate without wrapping, and the IR lets the pointer itself lie anywhere, even below
    /// zero. It cannot if the immediate is at most the lowest address that is valid, so any excess is added first.
    pub(super) fn address(&mut self, pointer: Value, offset: i32) -> Result<MemArg> {
        let offset = match self.ops[pointer] {
            Some(&Op::StackAddress(slot)) => offset + self.frame_start(slot),
            _ => self.push(pointer).map(|()| offset)?,
        };
        let immediate = if offset < 0 { 0 } else { offset as u32 % self.setting.lowest_address };
        self.add_constant(offset - immediate as i32);
        Ok(at(immediate.into()))
    }

    pub(super) fn access(&mut self, pointer: Value, offset: i32, load: Accessor) -> Result<()> {
        let place = self.address(pointer, offset)?;
        self.emit(load(place));
        Ok(())
    }

    pub(super) fn load(&mut self, access: Access, ty: Type) -> Result<()> {
        let Access { format, address, offset, .. } = access;
        let is_signed = format.is_signed();
        let load: Accessor = match (ty.lanes, format.bytes()) {
            (1, 1) if is_signed => I32Load8S,
            (1, 1) => I32Load8U,
            (1, 2) if is_signed => I32Load16S,
            (1, 2) => I32Load16U,
            (1, 4) if format == DType::F32 => F32Load,
            (1, 4) => I32Load,
            (1, _) if format == DType::F64 => F64Load,
            (1, _) => I64Load,
            (8, 1) if is_signed => V128Load8x8S,
            (8, 1) => V128Load8x8U,
            (4, 2) if is_signed => V128Load16x4S,
            (4, 2) => V128Load16x4U,
            (4, 1) => V128Load32Zero,
            _ => V128Load,
        };
        self.access(address, offset, load)?;
        match (ty.lanes, format.bytes()) {
            (4, 1) if is_signed => self.emit_all([I16x8ExtendLowI8x16S, I32x4ExtendLowI16x8S]),
            (4, 1) => self.emit_all([I16x8ExtendLowI8x16U, I32x4ExtendLowI16x8U]),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn load_splat(&mut self, access: Access) -> Result<()> {
        let load: Accessor = match access.format.bytes() {
            1 => V128Load8Splat,
            2 => V128Load16Splat,
            4 => V128Load32Splat,
            _ => V128Load64Splat,
        };
        // V8 adds this instruction's immediate to the memory's base. Some versions do so before the loop, and then
        // keep a register or a stack slot for each immediate.
        self.push(access.address)?;
        self.add_constant(access.offset);
        self.apply([], load(at(0)))
    }

    pub(super) fn load_block(&mut self, blocks: &Blocks) -> Result<()> {
        let Place { address, offset } = blocks.places[0];
        let load: Accessor = match blocks.bytes {
            4 => V128Load32Zero,
            8 => V128Load64Zero,
            _ => V128Load,
        };
        self.access(address, offset, load)
    }

    pub(super) fn store(&mut self, access: Access, value: Value) -> Result<()> {
        let ty = self.ty(value);
        let bytes = access.format.bytes();
        let place = self.address(access.address, access.offset)?;
        self.push(value)?;
        if !ty.is_vector() {
            let store: Accessor = match (ty.elem, bytes) {
                (Elem::F32, _) => F32Store,
                (Elem::F64, _) => F64Store,
                (_, 1) => I32Store8,
                (_, 2) => I32Store16,
                (_, 4) => I32Store,
                _ => I64Store,
            };
            self.emit(store(place));
            return Ok(());
        }
        let lane_bytes = ty.elem.dtype().bytes();
        if bytes < lane_bytes {
            self.swizzle(shuffle::low_parts(lane_bytes, bytes));
        }
        self.store_start(place, bytes * usize::from(ty.lanes))
    }

    /// Stores the first bytes of the vector that is on the stack.
    fn store_start(&mut self, memarg: MemArg, bytes: usize) -> Result<()> {
        self.emit(match bytes {
            4 => V128Store32Lane { memarg, lane: 0 },
            8 => V128Store64Lane { memarg, lane: 0 },
            16 => V128Store(memarg),
            _ => return Err(Error::not_legal(bytes)),
        });
        Ok(())
    }

    pub(super) fn store_block(&mut self, blocks: &Blocks, value: Value) -> Result<()> {
        let Place { address, offset } = blocks.places[0];
        let first = self.address(address, offset)?;
        self.push(value)?;
        if blocks.bytes.is_power_of_two() {
            return self.store_start(first, blocks.bytes.into());
        }
        self.store_start(first, 8)?;
        let rest = self.address(address, offset + 8)?;
        self.apply([value], V128Store32Lane { memarg: rest, lane: 2 })
    }
}
