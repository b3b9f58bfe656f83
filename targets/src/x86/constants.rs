//! Gives constants the vector and mask registers that a loop leaves spare.
//!
//! Lowering reads a constant from memory at each use, which never causes a spill. In a polynomial that
//! is a load for every term, and those compete with the loads of the data.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use iced_x86::Mnemonic::{Kmovd, Kmovq, Kmovw, Vbroadcastsd, Vbroadcastss, Vmovups};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::inst::{Arg, Base, Block, Body, Exit, Index, Inst, Mem, Reg, Shape};
use crate::regalloc::{Class, Liveness, Purpose, RegisterFile, VReg};

/// Loads before each loop the constants that it uses most, from the inside out, while registers are spare.
pub fn hoist(body: &mut Body, registers: &RegisterFile) {
    for shape in [Shape::vector(body.vector_bytes), Shape::mask(16), Shape::mask(32), Shape::mask(64)] {
        hoist_shape(body, shape, registers.of(shape.class).count());
    }
}

fn hoist_shape(body: &mut Body, shape: Shape, registers: usize) {
    let pool = Pool { bytes: &body.pool, shape };
    let Shape { class, bytes } = shape;
    if body.blocks.iter().flat_map(|block| &block.insts).all(|inst| pool.read_by(inst).is_none()) {
        return;
    }
    let facts = Liveness::of(body).blocks;
    let mut pressures: Vec<usize> = facts.iter().map(|block| block.pressure[class as usize]).collect();
    for (header, facts) in facts.iter().enumerate().rev() {
        let Some(last) = facts.back_edge else { continue };
        let spare = registers.saturating_sub(pressures[header..=last].iter().copied().max().unwrap_or(0));
        let mut held = FxHashMap::default();
        for source in pool.most_read(&body.blocks[header..=last]).into_iter().take(spare) {
            let reg = Reg { vreg: VReg::new(body.vregs, class), bytes };
            body.vregs += 1;
            body.blocks[facts.predecessors[0]].insts.push(load(reg, source));
            held.insert(pool.lanes(source), reg);
        }
        pressures[header..=last].iter_mut().for_each(|pressure| *pressure += held.len());

        let mut renamed = FxHashMap::default();
        for block in &mut body.blocks[header..=last] {
            block.insts.retain_mut(|inst| {
                let read = pool.read_by(inst);
                match read.and_then(|(source, read)| Some((*held.get(&pool.lanes(source))?, read))) {
                    None => {}
                    Some((reg, Read::MachineArg(position))) => inst.args[position] = reg.into(),
                    Some((reg, Read::Into(own))) => {
                        renamed.insert(own, reg.vreg);
                        return false;
                    }
                }
                true
            });
        }
        // What a loop yields is also passed on by the block after its last.
        body.blocks[header..=last + 1].iter_mut().for_each(|block| rename_uses(block, &renamed));
    }
}

/// Has a block read other vectors in place of some.
fn rename_uses(block: &mut Block, renamed: &FxHashMap<VReg, VReg>) {
    let rename = |vreg: &mut VReg| *vreg = renamed.get(vreg).copied().unwrap_or(*vreg);
    for inst in &mut block.insts {
        for arg in &mut inst.args {
            match arg {
                Arg::Use(reg)
                | Arg::Anywhere(reg)
                | Arg::Update { from: reg, .. }
                | Arg::Mem(Mem { index: Some(Index { reg, .. }), .. }) => rename(&mut reg.vreg),
                _ => {}
            }
        }
        if let Some(mask) = &mut inst.mask {
            rename(&mut mask.register.vreg);
        }
    }
    if let Exit::Jump(_, args) = &mut block.exit {
        args.iter_mut().for_each(rename);
    }
}

/// Fills a register with a mask, a whole vector, or with copies of one lane.
fn load(reg: Reg, source: Mem) -> Inst {
    let mnemonic = match source.bytes {
        _ if reg.vreg.class() == Class::Mask => reg.shape().mask_move(),
        4 => Vbroadcastss,
        8 => Vbroadcastsd,
        _ => Vmovups,
    };
    let args = smallvec![Arg::Def(reg), Mem { broadcast: false, ..source }.into()];
    Inst { mnemonic, args, mask: None, purpose: Purpose::Value }
}

/// How an instruction reads a constant.
enum Read {
    /// It does nothing but load it.
    Into(VReg),
    /// As the argument at this position.
    MachineArg(usize),
}

struct Pool<'a> {
    bytes: &'a [u8],
    /// That of the registers to fill.
    shape: Shape,
}

impl Pool<'_> {
    /// The bytes of the vector. One constant may be in the pool both whole and as a lane.
    fn lanes(&self, source: Mem) -> Vec<u8> {
        self.bytes[source.offset as usize..][..source.bytes.into()]
            .repeat((self.shape.bytes / source.bytes).into())
    }

    /// The constant of this shape that an instruction reads, if any.
    fn read_by(&self, inst: &Inst) -> Option<(Mem, Read)> {
        let (position, source) = inst.args.iter().enumerate().find_map(|(position, arg)| match *arg {
            Arg::Mem(source @ Mem { base: Base::Pool, .. }) => Some((position, source)),
            _ => None,
        })?;
        match (inst.mnemonic, inst.args[0], inst.mask) {
            (Vbroadcastss | Vbroadcastsd | Vmovups | Kmovw | Kmovd | Kmovq, Arg::Def(reg), None)
                if reg.shape() == self.shape =>
            {
                Some((source, Read::Into(reg.vreg)))
            }
            _ if self.shape.class == Class::Mask => None,
            _ => (source.broadcast || source.bytes == self.shape.bytes)
                .then_some((source, Read::MachineArg(position))),
        }
    }

    /// The distinct constants of some blocks, those that are best kept first.
    fn most_read(&self, blocks: &[Block]) -> Vec<Mem> {
        let mut found = BTreeMap::new();
        for (source, read) in
            blocks.iter().flat_map(|block| &block.insts).filter_map(|inst| self.read_by(inst))
        {
            // An operand costs a load, and a load of its own costs an instruction too.
            let cost = if matches!(read, Read::Into(_)) { 2 } else { 1 };
            found.entry(self.lanes(source)).or_insert((source, 0)).1 += cost;
        }
        let mut found: Vec<(Mem, u32)> = found.into_values().collect();
        found.sort_by_key(|&(_, cost)| Reverse(cost));
        found.into_iter().map(|(source, _)| source).collect()
    }
}
