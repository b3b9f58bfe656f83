//! Lowers the loads and stores that give each 128-bit block of a vector a place of its own.

use iced_x86::Mnemonic::*;
use olc_ir::kernel::{Access, Blocks, ByteOp, Value};

use super::Lowering;
use crate::regalloc::Purpose;
use crate::x86::inst::{Arg, Reg, Shape};

/// The bytes in a block.
pub(super) const BLOCK: u8 = ByteOp::BLOCK as u8;

impl Lowering<'_> {
    pub(super) fn load_blocks(&mut self, blocks: &Blocks) -> Reg {
        let places: Vec<Access> = blocks.accesses().collect();
        if self.lie_apart_by(blocks, BLOCK) {
            let memory = self.memory(places[0], self.vector.bytes);
            return self.compute(Vmovups, self.vector, &[memory.into()]);
        } else if self.lie_apart_by(blocks, 0) {
            let memory = self.memory(places[0], BLOCK);
            let broadcast = if self.avx512 { Vbroadcasti32x4 } else { Vbroadcasti128 };
            return self.compute(broadcast, self.vector, &[memory.into()]);
        }
        let insert = if self.avx512 { Vinserti32x4 } else { Vinserti128 };
        let first = self.load_start_of_block(places[0], blocks.bytes).sized(self.vector.bytes);
        (1..).zip(&places[1..]).fold(first, |vector, (position, &place)| {
            let block = match blocks.bytes {
                BLOCK => self.memory(place, BLOCK).into(),
                bytes => self.load_start_of_block(place, bytes).into(),
            };
            self.compute(insert, self.vector, &[vector.into(), block, Arg::Imm(position)])
        })
    }

    fn load_start_of_block(&mut self, place: Access, bytes: u8) -> Reg {
        let mnemonic = match bytes {
            4 => Vmovd,
            8 => Vmovq,
            _ => Vmovups,
        };
        let memory = self.memory(place, bytes);
        self.compute(mnemonic, Shape::XMM, &[memory.into()])
    }

    pub(super) fn store_blocks(&mut self, blocks: &Blocks, value: Value) {
        let places: Vec<Access> = blocks.accesses().collect();
        let x = self.reg(value);
        self.values.epoch += 1;
        if self.lie_apart_by(blocks, BLOCK) {
            let memory = self.memory(places[0], self.vector.bytes);
            return self.push(Purpose::Effect, Vmovups, [memory.into(), x.into()]);
        }
        let extract = if self.avx512 { Vextracti32x4 } else { Vextracti128 };
        for (position, place) in (0..).zip(places) {
            if position > 0 && blocks.bytes == BLOCK {
                let memory = self.memory(place, BLOCK);
                self.push(Purpose::Effect, extract, [memory.into(), x.into(), Arg::Imm(position.into())]);
            } else {
                let block = self.block_of(x, position);
                self.store_start_of_block(place, block, blocks.bytes);
            }
        }
    }

    /// Stores the first `bytes` of a block, a multiple of 4, in the largest pieces that fit.
    pub(super) fn store_start_of_block(&mut self, place: Access, block: Reg, bytes: u8) {
        let mut done = 0;
        while done < bytes {
            let (mnemonic, size) = match bytes - done {
                BLOCK => (Vmovups, BLOCK),
                8.. => (Vmovlps, 8),
                _ => (Vextractps, 4),
            };
            let memory = self.memory(Access { offset: place.offset + i32::from(done), ..place }, size);
            let lane = (size == 4).then_some(Arg::Imm((done / 4).into()));
            self.push(Purpose::Effect, mnemonic, [memory.into(), block.into()].into_iter().chain(lane));
            done += size;
        }
    }

    /// Whether the blocks are whole, and each is known to start `distance` bytes after the one before.
    fn lie_apart_by(&self, blocks: &Blocks, distance: u8) -> bool {
        let places: Vec<_> = blocks
            .places
            .iter()
            .map(|place| self.values.without_constants(place.address, place.offset))
            .collect();
        let follows = |pair: &[(Value, i32)]| {
            let (base, offset) = pair[0];
            offset.checked_add(distance.into()).is_some_and(|next| pair[1] == (base, next))
        };
        blocks.bytes == BLOCK && places.windows(2).all(follows)
    }
}
