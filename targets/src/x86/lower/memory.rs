//! Lowers loads, stores, gathers and prefetches, with their conversions and masks.

use iced_x86::Mnemonic::{self, *};
use olc_ir::DType;
use olc_ir::kernel::{Access, CacheLevel, Elem, Op, Type, Value};

use super::Lowering;
use super::blocks::BLOCK;
use super::float::{TO_NEAREST, Widths};
use crate::error::{Error, Result};
use crate::regalloc::Purpose;
use crate::x86::inst::{Arg, Index, Mem, Reg, Shape};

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
        let (memory, mask) = self.place(access, ty.lanes)?;
        let shape = self.shape(ty);
        let Moves { scalar, vector } = match access.format {
            format if ty.elem.is_narrow() && format.bytes() == ty.elem.dtype().bytes() => {
                whole_moves(ty, mask)
            }
            DType::I8 if ty.elem == Elem::I16 => Moves { scalar: Movsx, vector: Vpmovsxbw },
            DType::U8 | DType::Bool if ty.elem == Elem::I16 => Moves { scalar: Movzx, vector: Vpmovzxbw },
            DType::I8 => Moves { scalar: Movsx, vector: Vpmovsxbd },
            DType::U8 | DType::Bool => Moves { scalar: Movzx, vector: Vpmovzxbd },
            DType::I16 => Moves { scalar: Movsx, vector: Vpmovsxwd },
            DType::U16 => Moves { scalar: Movzx, vector: Vpmovzxwd },
            DType::F16 if !ty.is_vector() => {
                let bits = self.compute(Movzx, Shape::R32, &[memory.into()]);
                let half = self.compute(Vmovd, shape, &[bits.into()]);
                return Ok(self.compute(Vcvtph2ps, shape, &[half.into()]));
            }
            DType::F16 => Moves { scalar: Movzx, vector: Vcvtph2ps },
            _ => whole_moves(ty, mask),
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
        if !ty.is_vector() || access.format.bytes() != ty.elem.dtype().bytes() {
            return Err(Error::not_legal(access));
        }
        let (memory, _) = self.place(access, 1)?;
        let mnemonic = self.lane_form(ty, [Vpbroadcastb, Vpbroadcastw, Vbroadcastss, Vbroadcastsd]);
        Ok(self.compute(mnemonic, self.vector, &[memory.into()]))
    }

    pub(super) fn gather(&mut self, access: Access, indices: Value) -> Result<Reg> {
        if access.format.bytes() != 4 {
            return Err(Error::not_legal(access));
        }
        let (base, offset) = self.values.without_constants(access.address, access.offset);
        let memory =
            Mem { index: Some(Index { reg: self.reg(indices), scale: 4 }), ..self.based(base, offset, 4) };
        let mask = match access.mask {
            Some(mask) => self.reg(mask),
            None => self.full_mask(),
        };
        let result = self.fresh(self.vector);
        let scratch = self.fresh(mask.shape());
        let args = [Arg::EarlyDef(result), memory.into(), Arg::EarlyDef(scratch), mask.into()];
        self.push(Purpose::Value, Vgatherdps, args);
        Ok(result)
    }

    pub(super) fn store(&mut self, access: Access, value: Value) -> Result<()> {
        let ty = self.ty(value);
        let x = self.reg(value);
        if let Some(lanes) =
            self.first_lanes_of(access).filter(|_| !self.avx512 && access.format.bytes() >= 4)
        {
            self.store_start(access, x, lanes * access.format.bytes() as u8);
            return Ok(());
        }
        let (memory, mask) = self.place(access, ty.lanes)?;
        let (mnemonic, sources): (_, Vec<Arg>) = match (access.format, access.format.bytes(), mask) {
            (DType::F16, ..) if ty.is_vector() => (Vcvtps2ph, vec![x.into(), TO_NEAREST]),
            (DType::F16, ..) => {
                let half = self.compute(Vcvtps2ph, Shape::XMM, &[x.into(), TO_NEAREST]);
                (Vpextrw, vec![half.into(), Arg::Imm(0)])
            }
            (_, 1 | 2, _) if !ty.is_vector() => (Mov, vec![x.sized(memory.bytes).into()]),
            _ if !ty.is_vector() => (whole_moves(ty, mask).scalar, vec![x.into()]),
            (_, bytes, _) if bytes < ty.elem.dtype().bytes() => match (self.avx512, ty.elem, bytes) {
                (true, Elem::I16, _) => (Vpmovwb, vec![x.into()]),
                (true, _, 1) => (Vpmovdb, vec![x.into()]),
                (true, ..) => (Vpmovdw, vec![x.into()]),
                (false, ..) => {
                    let packed = self.pack(x, ty, bytes as u8);
                    (if memory.bytes == 8 { Vmovq } else { Vmovups }, vec![packed.into()])
                }
            },
            (.., Some(mask)) if !self.avx512 => (Vmaskmovps, vec![mask.into(), x.into()]),
            _ => (whole_moves(ty, mask).vector, vec![x.into()]),
        };
        self.push(Purpose::Effect, mnemonic, [memory.into()].into_iter().chain(sources));
        if let Some(mask) = mask.filter(|_| self.avx512) {
            self.guard(mask, false);
        }
        self.values.epoch += 1;
        Ok(())
    }

    /// How many lanes an access has, if its mask is a fixed number of the first ones.
    fn first_lanes_of(&self, access: Access) -> Option<u8> {
        let Op::Lanes(lanes) = self.values[access.mask?].op? else { return None };
        let count = lanes.iter().take_while(|&&lane| lane != 0).count();
        lanes[count..].iter().all(|&lane| lane == 0).then_some(count as u8)
    }

    /// Stores the first `bytes` of `x` block by block. A masked store takes AMD's processors a dozen cycles.
    fn store_start(&mut self, access: Access, x: Reg, bytes: u8) {
        for done in (0..bytes).step_by(BLOCK.into()) {
            let block = self.block_of(x, done / BLOCK);
            let rest = Access { offset: access.offset + i32::from(done), ..access };
            self.store_start_of_block(rest, block, BLOCK.min(bytes - done));
        }
        self.values.epoch += 1;
    }

    /// The low `bytes` of each lane of a 256-bit vector, side by side.
    fn pack(&mut self, x: Reg, ty: Type, bytes: u8) -> Reg {
        let lane = self.lane_bytes(ty);
        let low_bytes = self.pool((0..32).map(|byte| (byte / bytes * lane + byte % bytes) % BLOCK).collect());
        let packed = self.combine(Vpshufb, x, low_bytes);
        let upper = self.block_of(packed, 1);
        self.combine(if bytes * ty.lanes == 8 { Vpunpckldq } else { Vpunpcklqdq }, packed.xmm(), upper)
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

/// The instructions that load or store one format.
struct Moves {
    scalar: Mnemonic,
    vector: Mnemonic,
}

/// Those that need no conversion.
fn whole_moves(ty: Type, mask: Option<Reg>) -> Moves {
    let scalar = if ty.elem.is_float() { Widths(Vmovss, Vmovsd).of(ty) } else { Mov };
    let vector = match (ty.elem, mask) {
        (Elem::I8, Some(_)) => Vmovdqu8,
        (Elem::I16, Some(_)) => Vmovdqu16,
        _ => Widths(Vmovups, Vmovupd).of(ty),
    };
    Moves { scalar, vector }
}
