//! Assigns registers with `regalloc2`.

use iced_x86::Register::{self, R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBX, RCX, RDI, RDX, RSI};
use olc_ir::Machine;
use regalloc2::{
    Allocation, Block, Edit, Inst as InstId, InstOrEdit, InstRange, MachineEnv, Operand, PReg, PRegSet,
    RegClass, RegallocOptions, VReg,
};
use smallvec::SmallVec;

use super::inst::{Body, Exit, GENERAL, Inst, MASK, VECTOR, general};
use crate::error::{Error, Result};

const CALLER_SAVED: [Register; 9] = [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11];
pub const CALLEE_SAVED: [Register; 5] = [RBX, R12, R13, R14, R15];
pub const SPILL_UNIT: usize = 8;

/// One thing to emit.
pub enum Step<'a> {
    /// With the place of each of its [operands](Inst::operands).
    Inst(&'a Inst, SmallVec<[Allocation; 6]>),
    Move {
        from: Allocation,
        to: Allocation,
    },
}

pub struct Allocated<'a> {
    /// The steps of each block, up to its exit.
    pub blocks: Vec<Vec<Step<'a>>>,
    pub spill_bytes: usize,
    pub used: PRegSet,
}

pub fn allocate<'a>(body: &'a Body, machine: &Machine) -> Result<Allocated<'a>> {
    let graph = Graph::new(body);
    let options = RegallocOptions { validate_ssa: cfg!(debug_assertions), ..Default::default() };
    let output = regalloc2::run(&graph, &environment(machine), &options).map_err(Error::internal)?;

    let steps = |block| {
        let steps = output.block_insts_and_edits(&graph, Block::new(block)).filter_map(|step| match step {
            InstOrEdit::Inst(id) => {
                Some(Step::Inst(graph.insts[id.index()].ok()?, output.inst_allocs(id).into()))
            }
            InstOrEdit::Edit(&Edit::Move { from, to }) => Some(Step::Move { from, to }),
        });
        steps.collect()
    };
    let moved_to = output.edits.iter().map(|(_, Edit::Move { to, .. })| to);
    Ok(Allocated {
        blocks: (0..body.blocks.len()).map(steps).collect(),
        spill_bytes: output.num_spillslots * SPILL_UNIT,
        used: output.allocs.iter().chain(moved_to).filter_map(|place| place.as_reg()).collect(),
    })
}

fn environment(machine: &Machine) -> MachineEnv {
    let numbered = |numbers: std::ops::Range<usize>, class| numbers.map(|n| PReg::new(n, class)).collect();
    MachineEnv {
        preferred_regs_by_class: [
            CALLER_SAVED.into_iter().map(general).collect(),
            numbered(0..machine.vector_registers.into(), VECTOR),
            // `k0` cannot guard an instruction.
            numbered(1..8, MASK),
        ],
        non_preferred_regs_by_class: [
            CALLEE_SAVED.into_iter().map(general).collect(),
            PRegSet::empty(),
            PRegSet::empty(),
        ],
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}

/// A body as the flat lists that `regalloc2` reads.
struct Graph<'a> {
    body: &'a Body,
    insts: Vec<std::result::Result<&'a Inst, &'a Exit>>,
    operands: Vec<Operand>,
    /// Where the operands of each instruction start, and then where the last end.
    operand_starts: Vec<usize>,
    ranges: Vec<InstRange>,
    successors: Vec<SmallVec<[Block; 2]>>,
    predecessors: Vec<SmallVec<[Block; 2]>>,
}

impl<'a> Graph<'a> {
    fn new(body: &'a Body) -> Self {
        let edges = vec![SmallVec::new(); body.blocks.len()];
        let mut graph = Self {
            body,
            insts: Vec::new(),
            operands: Vec::new(),
            operand_starts: vec![0],
            ranges: Vec::new(),
            successors: edges.clone(),
            predecessors: edges,
        };
        for (id, block) in body.blocks.iter().enumerate() {
            let first = InstId::new(graph.insts.len());
            for inst in &block.insts {
                inst.operands(&mut graph.operands);
                graph.push(Ok(inst));
            }
            match block.exit {
                Exit::Jump(to, _) => graph.connect(id, &[to]),
                Exit::Branch { taken, otherwise, .. } => graph.connect(id, &[taken, otherwise]),
                Exit::Return(result) => {
                    graph.operands.extend(result.map(|vreg| Operand::reg_fixed_use(vreg, general(RAX))));
                }
            }
            graph.push(Err(&block.exit));
            graph.ranges.push(InstRange::new(first, InstId::new(graph.insts.len())));
        }
        graph
    }

    fn push(&mut self, inst: std::result::Result<&'a Inst, &'a Exit>) {
        self.insts.push(inst);
        self.operand_starts.push(self.operands.len());
    }

    fn connect(&mut self, from: usize, successors: &[usize]) {
        for &to in successors {
            self.successors[from].push(Block::new(to));
            self.predecessors[to].push(Block::new(from));
        }
    }
}

impl regalloc2::Function for Graph<'_> {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.ranges.len()
    }

    fn num_vregs(&self) -> usize {
        self.body.vregs
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        self.ranges[block.index()]
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.successors[block.index()]
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.predecessors[block.index()]
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.body.blocks[block.index()].params
    }

    fn is_ret(&self, inst: InstId) -> bool {
        matches!(self.insts[inst.index()], Err(Exit::Return(_)))
    }

    fn is_branch(&self, inst: InstId) -> bool {
        matches!(self.insts[inst.index()], Err(Exit::Jump(..) | Exit::Branch { .. }))
    }

    fn branch_blockparams(&self, block: Block, _: InstId, _: usize) -> &[VReg] {
        match &self.body.blocks[block.index()].exit {
            Exit::Jump(_, args) => args,
            _ => &[],
        }
    }

    fn inst_operands(&self, inst: InstId) -> &[Operand] {
        &self.operands[self.operand_starts[inst.index()]..self.operand_starts[inst.index() + 1]]
    }

    fn inst_clobbers(&self, _: InstId) -> PRegSet {
        PRegSet::empty()
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        match class {
            VECTOR => usize::from(self.body.vector_bytes) / SPILL_UNIT,
            GENERAL | MASK => 1,
        }
    }
}
