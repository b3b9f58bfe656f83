//! What the allocator looks ahead to: liveness, pressure, next uses and where values flow.

use std::ops::Range;

use smallvec::SmallVec;

use crate::wide::inst::{BlockId, Body, Exit, Operand, Role};
use crate::wide::registers::{VReg, VRegSet};

/// A count for each class.
pub type Pressure = [usize; 3];

#[derive(Default)]
pub struct BlockFacts {
    /// One position for each instruction, and the last for the exit.
    pub positions: Range<usize>,
    /// Without the block's parameters.
    pub live_in: VRegSet,
    /// The most registers that it needs at once, if nothing is spilled.
    pub pressure: Pressure,
    pub predecessors: SmallVec<[BlockId; 2]>,
    /// If it starts a loop, the block that jumps back to it, which is the loop's last.
    pub back_edge: Option<BlockId>,
    /// The headers of the loops around it, innermost first.
    pub loops: SmallVec<[BlockId; 6]>,
}

#[derive(Clone, Default)]
struct ValueFacts {
    defined: usize,
    /// In order, each with the depth of loops around it.
    uses: SmallVec<[(u32, u32); 2]>,
    /// The block parameter that it becomes, perhaps after being updated in place.
    flows_to: Option<VReg>,
}

pub struct Liveness {
    pub blocks: Vec<BlockFacts>,
    /// For each position, the operands, and whether each is dead afterwards.
    pub operands: Vec<SmallVec<[(Operand, bool); 5]>>,
    values: Vec<ValueFacts>,
}

impl Liveness {
    pub fn of(body: &Body) -> Self {
        let blocks = body.blocks.iter().map(|_| BlockFacts::default()).collect();
        let mut this = Self { blocks, operands: Vec::new(), values: vec![ValueFacts::default(); body.vregs] };
        this.find_loops(body);
        this.number(body);

        // The first walk misses what is live around back edges: all that is live into a loop.
        (0..body.blocks.len()).rev().for_each(|id| this.walk_back(body, id));
        for header in 0..body.blocks.len() {
            if let Some(last) = this.blocks[header].back_edge {
                let invariants = this.blocks[header].live_in.clone();
                this.blocks[header..=last].iter_mut().for_each(|block| block.live_in.add_all(&invariants));
            }
        }
        (0..body.blocks.len()).rev().for_each(|id| this.walk_back(body, id));
        this
    }

    fn find_loops(&mut self, body: &Body) {
        for (id, block) in body.blocks.iter().enumerate() {
            for next in block.exit.successors() {
                if next > id {
                    self.blocks[next].predecessors.push(id);
                } else {
                    self.blocks[next].back_edge = Some(id);
                    self.blocks[next..=id].iter_mut().for_each(|inside| inside.loops.push(next));
                }
            }
        }
    }

    fn number(&mut self, body: &Body) {
        for (block, facts) in body.blocks.iter().zip(&mut self.blocks) {
            let start = self.operands.len();
            block.params.iter().for_each(|param| self.values[param.index()].defined = start);
            let passed =
                block.exit.passed().iter().map(|&vreg| Operand { vreg, role: Role::Anywhere }).collect();
            for operands in block.insts.iter().map(|inst| inst.operands()).chain([passed]) {
                let position = self.operands.len();
                for operand in &operands {
                    let value = &mut self.values[operand.vreg.index()];
                    match operand.role.defines() {
                        true => value.defined = position,
                        false => value.uses.push((position as u32, facts.loops.len() as u32)),
                    }
                }
                self.operands.push(operands.into_iter().map(|operand| (operand, false)).collect());
            }
            facts.positions = start..self.operands.len();
        }
    }

    fn walk_back(&mut self, body: &Body, id: BlockId) {
        let block = &body.blocks[id];
        let mut live = VRegSet::default();
        block.exit.successors().for_each(|next| live.add_all(&self.blocks[next].live_in));
        if let Exit::Jump(next, ref args) = block.exit {
            // Earlier edges win, so a back edge counts for more than the way out of its loop.
            for (arg, &param) in args.iter().zip(&body.blocks[next].params) {
                self.values[arg.index()].flows_to = Some(param);
            }
        }
        let mut count = Pressure::default();
        live.iter().for_each(|vreg| count[vreg.class() as usize] += 1);
        let mut most = count;
        for operands in self.operands[self.blocks[id].positions.clone()].iter_mut().rev() {
            operands.iter_mut().for_each(|(operand, dead)| *dead = !live.contains(operand.vreg));
            let mut during = Pressure::default();
            for (position, &(Operand { vreg, role }, dead)) in operands.iter().enumerate() {
                let class = vreg.class() as usize;
                if role.defines() {
                    count[class] -= usize::from(live.set(vreg, false));
                } else {
                    count[class] += usize::from(live.set(vreg, true));
                }
                if role == Role::EarlyDef || (role == Role::Overwritten && !dead) {
                    during[class] += 1;
                } else if role == Role::Overwritten {
                    let updated = operands[position + 1].0.vreg;
                    self.values[vreg.index()].flows_to = self.values[updated.index()].flows_to;
                }
            }
            most = std::array::from_fn(|class| most[class].max(count[class] + during[class]));
        }
        block.params.iter().for_each(|&param| _ = live.set(param, false));
        self.blocks[id].live_in.add_all(&live);
        self.blocks[id].pressure = most;
    }

    pub fn is_used(&self, vreg: VReg) -> bool {
        !self.values[vreg.index()].uses.is_empty()
    }

    pub fn flows_to(&self, vreg: VReg) -> Option<VReg> {
        self.values[vreg.index()].flows_to
    }

    pub fn loop_positions(&self, header: BlockId) -> Range<usize> {
        let last = self.blocks[header].back_edge.unwrap_or(header);
        self.blocks[header].positions.start..self.blocks[last].positions.end
    }

    fn uses_within(&self, vreg: VReg, positions: Range<usize>) -> &[(u32, u32)] {
        let uses = &self.values[vreg.index()].uses;
        let [start, end] =
            [positions.start, positions.end].map(|at| uses.partition_point(|u| (u.0 as usize) < at));
        &uses[start..end]
    }

    /// Roughly how often a loop reads a value. It is 0 only if it never does.
    pub fn reads_in_loop(&self, vreg: VReg, header: BlockId) -> u64 {
        self.uses_within(vreg, self.loop_positions(header))
            .iter()
            .map(|&(_, depth)| 1 << (4 * depth.min(10)))
            .sum()
    }

    /// How far off the next use is: the loops that end before it, and then the instructions.
    pub fn next_use(&self, vreg: VReg, block: BlockId, position: usize) -> (usize, usize) {
        let first = |positions| self.uses_within(vreg, positions).first().map(|&(at, _)| at as usize);
        let loops = self.blocks[block].loops.iter().map(|&header| self.loop_positions(header));
        let mut scopes = loops.chain(std::iter::once(0..self.operands.len())).enumerate();
        let found = scopes.find_map(|(exits, scope)| {
            let is_invariant = self.values[vreg.index()].defined < scope.start;
            let next_round = || Some(first(scope.clone()).filter(|_| is_invariant)? + scope.len());
            Some((exits, first(position..scope.end).or_else(next_round)? - position))
        });
        found.unwrap_or((usize::MAX, 0))
    }

    /// Positions that cover everywhere a value is live, and the edges that pass it as a parameter.
    pub fn extent(&self, vreg: VReg) -> Range<usize> {
        let value = &self.values[vreg.index()];
        let last_use = value.uses.last().map_or(value.defined, |&(at, _)| at as usize);
        let block_at = |position| &self.blocks[self.blocks.partition_point(|b| b.positions.end <= position)];
        let (home, mut extent) = (block_at(value.defined), value.defined..last_use + 1);
        if home.positions.start == value.defined {
            for &edge in home.predecessors.iter().chain(&home.back_edge) {
                let exit = self.blocks[edge].positions.end;
                extent = extent.start.min(exit - 1)..extent.end.max(exit);
            }
        }
        let loops = block_at(last_use).loops.iter().map(|&header| self.loop_positions(header));
        let repeated = loops.take_while(|positions| positions.start > value.defined).last();
        extent.start..extent.end.max(repeated.map_or(0, |positions| positions.end))
    }
}
