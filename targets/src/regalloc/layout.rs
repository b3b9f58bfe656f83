//! Decides which blocks are emitted, and which jumps they need.

use super::allocation::Allocated;
use super::body::{BlockId, Body, Exit, Instruction};

/// A block, and how control leaves it unless it returns or falls into the next.
pub struct Placed<Condition> {
    pub block: BlockId,
    pub branch: Option<Branch<Condition>>,
    /// It follows the branch.
    pub jump: Option<BlockId>,
}

pub struct Branch<Condition> {
    pub condition: Condition,
    /// Whether it is taken when the condition does not hold.
    pub is_negated: bool,
    pub to: BlockId,
}

impl<I: Instruction> Allocated<'_, I> {
    /// The blocks in order, less those that only jump.
    pub fn layout(&self, body: &Body<I>) -> Vec<Placed<I::Condition>> {
        // Every cycle holds a branch, so following empty blocks comes to an end.
        let destination = |mut id: BlockId| {
            while let ([], &Exit::Jump(next, _)) = (&self.blocks[id][..], &body.blocks[id].exit) {
                id = next;
            }
            id
        };
        let order: Vec<BlockId> = (0..body.blocks.len()).filter(|&id| destination(id) == id).collect();
        let place = |(position, &block): (usize, &BlockId)| {
            let next = order.get(position + 1).copied();
            let (branch, last) = match body.blocks[block].exit {
                Exit::Return(_) => (None, None),
                Exit::Jump(to, _) => (None, Some(destination(to))),
                Exit::Branch { condition, taken, otherwise } => {
                    let is_negated = next == Some(destination(taken));
                    let [to, last] =
                        if is_negated { [otherwise, taken] } else { [taken, otherwise] }.map(destination);
                    (Some(Branch { condition, is_negated, to }), Some(last))
                }
            };
            Placed { block, branch, jump: last.filter(|_| last != next) }
        };
        order.iter().enumerate().map(place).collect()
    }
}
