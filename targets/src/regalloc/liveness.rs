//! What the allocator looks ahead to: liveness, pressure, next uses and where values flow.

use std::ops::Range;

use smallvec::SmallVec;

use super::body::{BlockId, Body, Exit, Instruction, Mention, Role};
use super::registers::{Class, VReg, VRegSet};

/// A count for each class.
pub type Pressure = [usize; Class::ALL.len()];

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

/// A [`Mention`], and whether its value is dead after the instruction.
#[derive(Clone, Copy)]
pub struct LiveMention {
    pub vreg: VReg,
    pub role: Role,
    pub dies: bool,
}

/// How far off a value's next use is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Distance {
    /// The loops that end before it.
    loop_exits: usize,
    instructions: usize,
}

#[derive(Clone, Copy)]
struct Use {
    position: u32,
    loop_depth: u32,
}

#[derive(Clone, Default)]
struct ValueFacts {
    defined: usize,
    /// In order.
    uses: SmallVec<[Use; 2]>,
    /// The block parameter that it becomes, perhaps after being updated in place.
    flows_to: Option<VReg>,
}

pub struct Liveness {
    pub blocks: Vec<BlockFacts>,
    /// Those of each position.
    pub mentions: Vec<SmallVec<[LiveMention; 5]>>,
    values: Vec<ValueFacts>,
}

impl Liveness {
    pub fn of<I: Instruction>(body: &Body<I>) -> Self {
        let blocks = body.blocks.iter().map(|_| BlockFacts::default()).collect();
        let mut this = Self { blocks, mentions: Vec::new(), values: vec![ValueFacts::default(); body.vregs] };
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

    fn find_loops<I: Instruction>(&mut self, body: &Body<I>) {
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

    fn number<I: Instruction>(&mut self, body: &Body<I>) {
        for (block, facts) in body.blocks.iter().zip(&mut self.blocks) {
            let start = self.mentions.len();
            block.params.iter().for_each(|param| self.values[param.index()].defined = start);
            let passed =
                block.exit.passed().iter().map(|&vreg| Mention { vreg, role: Role::Anywhere }).collect();
            for mentions in block.insts.iter().map(|inst| inst.mentions()).chain([passed]) {
                let position = self.mentions.len();
                for mention in &mentions {
                    let value = &mut self.values[mention.vreg.index()];
                    match mention.role.defines() {
                        true => value.defined = position,
                        false => value
                            .uses
                            .push(Use { position: position as u32, loop_depth: facts.loops.len() as u32 }),
                    }
                }
                self.mentions.push(
                    mentions
                        .into_iter()
                        .map(|Mention { vreg, role }| LiveMention { vreg, role, dies: false })
                        .collect(),
                );
            }
            facts.positions = start..self.mentions.len();
        }
    }

    fn walk_back<I: Instruction>(&mut self, body: &Body<I>, id: BlockId) {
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
        for mentions in self.mentions[self.blocks[id].positions.clone()].iter_mut().rev() {
            mentions.iter_mut().for_each(|mention| mention.dies = !live.contains(mention.vreg));
            let mut during = Pressure::default();
            for (position, &LiveMention { vreg, role, dies }) in mentions.iter().enumerate() {
                let class = vreg.class() as usize;
                if role.defines() {
                    count[class] -= usize::from(live.set(vreg, false));
                } else {
                    count[class] += usize::from(live.set(vreg, true));
                }
                if role == Role::EarlyDef || (role == Role::Overwritten && !dies) {
                    during[class] += 1;
                } else if role == Role::Overwritten {
                    let updated = mentions[position + 1].vreg;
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

    fn loop_positions(&self, header: BlockId) -> Range<usize> {
        let last = self.blocks[header].back_edge.unwrap_or(header);
        self.blocks[header].positions.start..self.blocks[last].positions.end
    }

    fn uses_within(&self, vreg: VReg, positions: Range<usize>) -> &[Use] {
        let uses = &self.values[vreg.index()].uses;
        let [start, end] =
            [positions.start, positions.end].map(|at| uses.partition_point(|u| (u.position as usize) < at));
        &uses[start..end]
    }

    /// Roughly how often a loop reads a value. It is 0 only if it never does.
    pub fn reads_in_loop(&self, vreg: VReg, header: BlockId) -> u64 {
        /// An inner loop is taken to go round 16 times.
        const ROUNDS_LOG2: u32 = 4;
        const MAX_DEPTH: u32 = 10;
        self.uses_within(vreg, self.loop_positions(header))
            .iter()
            .map(|read| 1 << (ROUNDS_LOG2 * read.loop_depth.min(MAX_DEPTH)))
            .sum()
    }

    pub fn next_use(&self, vreg: VReg, block: BlockId, position: usize) -> Distance {
        let first = |positions| self.uses_within(vreg, positions).first().map(|read| read.position as usize);
        let loops = self.blocks[block].loops.iter().map(|&header| self.loop_positions(header));
        let mut scopes = loops.chain(std::iter::once(0..self.mentions.len())).enumerate();
        let found = scopes.find_map(|(loop_exits, scope)| {
            let is_invariant = self.values[vreg.index()].defined < scope.start;
            let next_round = || Some(first(scope.clone()).filter(|_| is_invariant)? + scope.len());
            Some(Distance {
                loop_exits,
                instructions: first(position..scope.end).or_else(next_round)? - position,
            })
        });
        found.unwrap_or(Distance { loop_exits: usize::MAX, instructions: 0 })
    }

    /// Positions that cover everywhere a value is live, and the edges that pass it as a parameter.
    pub fn extent(&self, vreg: VReg) -> Range<usize> {
        let value = &self.values[vreg.index()];
        let last_use = value.uses.last().map_or(value.defined, |read| read.position as usize);
        let block_at = |position| &self.blocks[self.blocks.partition_point(|b| b.positions.end <= position)];
        let home = block_at(value.defined);
        let mut extent = value.defined..last_use + 1;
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
