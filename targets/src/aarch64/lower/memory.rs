//! Lowers loads, stores and prefetches.

use olc_ir::DType;
use olc_ir::kernel::{Access, Blocks, ByteOp, CacheLevel, Place, Type, Value};

use super::Lowering;
use crate::aarch64::forms::memory::*;
use crate::aarch64::forms::{Form, Size, sve, sve_memory};
use crate::regalloc::VReg;

const BLOCK: usize = ByteOp::BLOCK;

impl Lowering<'_> {
    /// Loads so many `bytes` into the start of a vector register, and clears the rest.
    fn load_start(&mut self, bytes: usize, address: Value, offset: i32) -> VReg {
        let form = [LDR_B, LDR_H, LDR_S, LDR_D, LDR_Q][bytes.ilog2() as usize];
        self.access(form, None, address, offset).expect("a load has a result")
    }

    fn store_start(&mut self, vector: VReg, bytes: usize, address: Value, offset: i32) {
        let form = [STR_H, STR_S, STR_D, STR_Q][bytes.ilog2() as usize - 1];
        self.access(form, Some(vector), address, offset);
    }

    /// Adds a contiguous load or store of SVE, which counts its offset in accesses of a whole register.
    fn predicated(&mut self, form: Form, stored: Option<VReg>, access: Access, size: Size) -> Option<VReg> {
        let step = (self.unit.register_bytes / size.bytes() * access.format.bytes()) as i64;
        let fits = |offset: i64| offset % step == 0 && (-8..8).contains(&(offset / step));
        let (base, offset) = self.near(access.address, access.offset, fits);
        let mask = self.governing(access);
        self.push(form, size, &[stored.as_slice(), &[mask, base]].concat(), &[offset / step]).first().copied()
    }

    fn governing(&mut self, access: Access) -> VReg {
        match access.mask {
            Some(mask) => self.reg(mask),
            None => self.all_lanes(),
        }
    }

    pub(super) fn load(&mut self, access: Access, ty: Type) -> VReg {
        use sve_memory::{LD1B, LD1D, LD1H, LD1SB, LD1SH, LD1W};
        let Access { format, address, offset, .. } = access;
        let stored = Size::of(format.bytes());
        let size = self.size(ty);
        let extends_sign = format.is_signed() && !format.is_float() && stored < size;
        let loaded = if ty.is_vector() && self.unit.is_sve {
            let form = if extends_sign {
                [LD1SB, LD1SH][stored as usize]
            } else {
                [LD1B, LD1H, LD1W, LD1D][stored as usize]
            };
            self.predicated(form, None, access, size)
        } else if ty.is_vector() || ty.elem.is_float() {
            let packed = self.load_start(format.bytes() * usize::from(ty.lanes), address, offset);
            Some(if format.is_float() { packed } else { self.extend(packed, stored, size, extends_sign) })
        } else {
            let form = if extends_sign {
                [LDRSB, LDRSH][stored as usize]
            } else {
                [LDRB, LDRH, LDR_W, LDR_X][stored as usize]
            };
            self.access(form, None, address, offset)
        };
        let loaded = loaded.expect("a load has a result");
        if format == DType::F16 { self.widen_half(loaded, ty) } else { loaded }
    }

    pub(super) fn store(&mut self, access: Access, value: Value) {
        use sve_memory::{ST1B, ST1D, ST1H, ST1W};
        let Access { format, address, offset, .. } = access;
        let ty = self.ty(value);
        let stored = Size::of(format.bytes());
        let size = self.size(ty);
        let mut x = self.reg(value);
        if format == DType::F16 {
            x = self.round_to_half(x, ty);
        }
        if ty.is_vector() && self.unit.is_sve {
            self.predicated([ST1B, ST1H, ST1W, ST1D][stored as usize], Some(x), access, size);
        } else if ty.is_vector() || ty.elem.is_float() {
            let packed = if format.is_float() { x } else { self.truncate(x, size, stored) };
            self.store_start(packed, format.bytes() * usize::from(ty.lanes), address, offset);
        } else {
            self.access([STRB, STRH, STR_W, STR_X][stored as usize], Some(x), address, offset);
        }
    }

    pub(super) fn load_splat(&mut self, result: Value, Access { address, offset, .. }: Access) -> VReg {
        use sve_memory::{LD1RB, LD1RD, LD1RH, LD1RW};
        let size = self.size_of(result);
        if self.unit.is_sve {
            let bytes = size.bytes() as i64;
            let fits = |offset: i64| offset % bytes == 0 && (0..64).contains(&(offset / bytes));
            let (base, offset) = self.near(address, offset, fits);
            return self.compute_with([LD1RB, LD1RH, LD1RW, LD1RD][size as usize], size, &[base], offset);
        }
        let is_factor = self.factors.contains(result);
        if !is_factor && self.values.without_constants(address, offset).1 == 0 {
            let base = self.exact(address, offset);
            return self.compute(LD1R, size, &[base]);
        }
        let first = self.load_start(size.bytes(), address, offset);
        if is_factor { first } else { self.splat_lane(first, 0, size) }
    }

    pub(super) fn gather(&mut self, access: Access, indices: Value) -> VReg {
        let inputs = [self.governing(access), self.exact(access.address, access.offset), self.reg(indices)];
        self.compute(sve_memory::GATHER, Size::S, &inputs)
    }

    /// Whether whole blocks lie so many bytes apart.
    fn are_spaced(blocks: &Blocks, step: usize) -> bool {
        let follows = |pair: &[Place]| pair[1] == Place { offset: pair[0].offset + step as i32, ..pair[0] };
        usize::from(blocks.bytes) == BLOCK && blocks.places.len() > 1 && blocks.places.windows(2).all(follows)
    }

    pub(super) fn load_blocks(&mut self, blocks: &Blocks) -> VReg {
        let Place { address, offset } = blocks.places[0];
        if Self::are_spaced(blocks, 0) {
            let fits = |offset: i64| offset % 16 == 0 && (-8..8).contains(&(offset / 16));
            let (base, offset) = self.near(address, offset, fits);
            return self.compute_with(sve_memory::LD1RQB, Size::B, &[base], offset);
        } else if Self::are_spaced(blocks, BLOCK) {
            let whole =
                self.predicated(sve_memory::LD1B, None, Access::new(DType::U8, address, offset), Size::B);
            return whole.expect("a load has a result");
        }
        let first = self.load_start(blocks.bytes.into(), address, offset);
        blocks.places.iter().enumerate().skip(1).fold(first, |vector, (number, place)| {
            let block = self.load_start(blocks.bytes.into(), place.address, place.offset);
            let earlier = self.mask(Size::B, |byte| byte < number * BLOCK);
            self.compute(sve::SPLICE, Size::B, &[vector, earlier, block])
        })
    }

    pub(super) fn store_blocks(&mut self, blocks: &Blocks, value: Value) {
        let vector = self.reg(value);
        for (number, place) in blocks.places.iter().enumerate() {
            let mut done = 0;
            for bytes in [16, 8, 4].into_iter().filter(|&bytes| usize::from(blocks.bytes) & bytes != 0) {
                let part = self.bytes_from(vector, number * BLOCK + done);
                self.store_start(part, bytes, place.address, place.offset + done as i32);
                done += bytes;
            }
        }
    }

    /// A hint that is a few bytes early is as good, and so needs no base of its own.
    pub(super) fn prefetch(&mut self, address: Value, offset: i32, level: CacheLevel) {
        let form = if level == CacheLevel::L1 { PRFM_L1 } else { PRFM_L2 };
        let whole = self.values.without_constants(address, offset).1;
        self.access(form, None, address, offset - whole.rem_euclid(8));
    }
}
