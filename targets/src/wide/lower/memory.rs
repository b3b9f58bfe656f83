//! Lowers loads, stores, gathers and prefetches, with their conversions and masks.

use iced_x86::Mnemonic::{self, *};
use olc_ir::DType;
use olc_ir::kernel::{Access, CacheLevel, Type, Value};

use super::Lowering;
use super::float::{TO_NEAREST, Widths};
use crate::error::{Error, Result};
use crate::wide::inst::{Arg, Mem, Purpose, Reg, Shape};

impl Lowering<'_> {
    /// The memory that an access of `lanes` elements covers, and its mask.
    fn place(&mut self, access: Access, lanes: u8) -> Result<(Mem, Option<Reg>)> {
        let bytes = access.format.bytes() as u8;
        if access.format == DType::BF16 || (access.mask.is_some() && !self.avx512 && bytes < 4) {
            return Err(Error::not_legal(access));
        }
        Ok((self.memory(access, bytes * lanes), access.mask.map(|mask| self.reg(mask))))
    }

    pub(super) fn load(&mut self, access: Access, ty: Type) -> Result<Reg> {
        let ((memory, mask), shape) = (self.place(access, ty.lanes)?, self.shape(ty));
        let (scalar, vector) = match access.format {
            DType::I8 => (Movsx, Vpmovsxbd),
            DType::U8 | DType::Bool => (Movzx, Vpmovzxbd),
            DType::I16 => (Movsx, Vpmovsxwd),
            DType::U16 => (Movzx, Vpmovzxwd),
            DType::F16 if !ty.is_vector() => {
                let bits = self.compute(Movzx, Shape::R32, &[memory.into()]);
                let half = self.compute(Vmovd, shape, &[bits.into()]);
                return Ok(self.compute(Vcvtph2ps, shape, &[half.into()]));
            }
            DType::F16 => (Movzx, Vcvtph2ps),
            _ => whole_moves(ty),
        };
        Ok(match mask {
            None => self.compute(if ty.is_vector() { vector } else { scalar }, shape, &[memory.into()]),
            Some(mask) if self.avx512 => {
                let result = self.compute(vector, shape, &[memory.into()]);
                self.guard(mask, true);
                result
            }
            Some(mask) => self.combine(Vmaskmovps, mask, memory),
        })
    }

    pub(super) fn load_splat(&mut self, access: Access, ty: Type) -> Result<Reg> {
        if !ty.is_vector() {
            return self.load(access, ty);
        }
        if access.format.bytes() < 4 {
            return Err(Error::not_legal(access));
        }
        let (memory, _) = self.place(access, 1)?;
        Ok(self.compute(Widths(Vbroadcastss, Vbroadcastsd).of(ty), self.vector, &[memory.into()]))
    }

    pub(super) fn gather(&mut self, access: Access, indices: Value) -> Result<Reg> {
        if access.format.bytes() != 4 {
            return Err(Error::not_legal(access));
        }
        let (base, offset) = self.without_constants(access.address, access.offset);
        let memory = Mem { index: Some((self.reg(indices), 4)), ..self.based(base, offset, 4) };
        let mask = match access.mask {
            Some(mask) => self.reg(mask),
            None => self.full_mask(),
        };
        let (result, scratch) = (self.fresh(self.vector), self.fresh(mask.shape()));
        let args = [Arg::EarlyDef(result), memory.into(), Arg::EarlyDef(scratch), mask.into()];
        self.push(Purpose::Value, Vgatherdps, args);
        Ok(result)
    }

    pub(super) fn store(&mut self, access: Access, value: Value) -> Result<()> {
        let (ty, x) = (self.ty(value), self.reg(value));
        let (memory, mask) = self.place(access, ty.lanes)?;
        let (mnemonic, sources): (_, Vec<Arg>) = match (access.format, access.format.bytes(), mask) {
            (DType::F16, ..) if ty.is_vector() => (Vcvtps2ph, vec![x.into(), TO_NEAREST]),
            (DType::F16, ..) => {
                let half = self.compute(Vcvtps2ph, Shape::XMM, &[x.into(), TO_NEAREST]);
                (Vpextrw, vec![half.into(), Arg::Imm(0)])
            }
            (_, 1 | 2, _) if !ty.is_vector() => (Mov, vec![x.sized(memory.bytes).into()]),
            _ if !ty.is_vector() => (whole_moves(ty).0, vec![x.into()]),
            (_, 1, _) if self.avx512 => (Vpmovdb, vec![x.into()]),
            (_, 2, _) if self.avx512 => (Vpmovdw, vec![x.into()]),
            (_, 1, _) => (Vmovq, vec![self.pack(x, 1).into()]),
            (_, 2, _) => (Vmovups, vec![self.pack(x, 2).into()]),
            (.., Some(mask)) if !self.avx512 => (Vmaskmovps, vec![mask.into(), x.into()]),
            _ => (whole_moves(ty).1, vec![x.into()]),
        };
        self.push(Purpose::Effect, mnemonic, [memory.into()].into_iter().chain(sources));
        if let Some(mask) = mask.filter(|_| self.avx512) {
            self.guard(mask, false);
        }
        self.epoch += 1;
        Ok(())
    }

    /// The low `bytes` of each word of a 256-bit vector, side by side.
    fn pack(&mut self, x: Reg, bytes: u8) -> Reg {
        let low_bytes = self.pool((0..32).map(|byte| (byte / bytes * 4 + byte % bytes) % 16).collect());
        let packed = self.combine(Vpshufb, x, low_bytes);
        let upper = self.block_of(packed, 1);
        self.combine(if bytes == 1 { Vpunpckldq } else { Vpunpcklqdq }, packed.xmm(), upper)
    }

    pub(super) fn prefetch(&mut self, address: Value, offset: i32, level: CacheLevel) {
        let memory = self.memory(Access::new(DType::U8, address, offset), 0);
        let mnemonic = match level {
            CacheLevel::L1 => Prefetcht0,
            CacheLevel::L2 => Prefetcht1,
        };
        self.push(Purpose::Effect, mnemonic, [memory.into()]);
    }
}

/// The instructions that load or store a scalar and a vector without conversion.
fn whole_moves(ty: Type) -> (Mnemonic, Mnemonic) {
    (if ty.elem.is_float() { Widths(Vmovss, Vmovsd).of(ty) } else { Mov }, Widths(Vmovups, Vmovupd).of(ty))
}
