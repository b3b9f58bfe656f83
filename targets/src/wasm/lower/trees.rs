//! Finds the values that can stay on the operand stack, and so need no local.
//!
//! Such a value is used once, by the next statement, and is worked out as a part of that. No operation passes
//! another for it.

use cranelift_entity::{EntitySet, SecondaryMap};
use olc_ir::kernel::{Binary, Block, Dot, Function, Op, Stmt, Unary, Value};
use smallvec::{SmallVec, smallvec};

/// It bounds the recursion that emits a tree.
const MAX_TREE: usize = 32;

pub type Values = SmallVec<[Value; 4]>;

pub struct Trees {
    pub uses: SecondaryMap<Value, u32>,
    stacked: EntitySet<Value>,
}

/// Whether an operation is made again at each use.
pub fn is_constant(op: &Op) -> bool {
    matches!(
        op,
        Op::Const(_)
            | Op::Lanes(_)
            | Op::StackAddress(_)
            | Op::DataAddress(_)
            | Op::WeightsAddress
            | Op::MissingFeature(_)
    )
}

/// What a statement reads, apart from its blocks and the values that end them.
pub fn operands(stmt: &Stmt) -> Values {
    match *stmt {
        Stmt::Let(_, ref op) => op.operands(),
        Stmt::Store(access, value) => smallvec![access.address, value],
        Stmt::StoreBlocks(ref blocks, value) => blocks.addresses().chain([value]).collect(),
        Stmt::StoreChannels(access, ref values) => values.iter().copied().chain([access.address]).collect(),
        Stmt::StorePointer { address, value, .. } => smallvec![address, value],
        Stmt::Prefetch { address, .. } => smallvec![address],
        Stmt::For { start, end, ref carried, .. } => {
            [start, end].iter().chain(&carried.inits).copied().collect()
        }
        Stmt::Repeat { ref carried, .. } => carried.inits[..].into(),
        Stmt::If { cond, .. } => smallvec![cond],
        Stmt::Call { ref args, .. } => args[..].into(),
        Stmt::Callback { address, args } => args.into_iter().chain([address]).collect(),
        Stmt::Parallel { executor, tasks, closure, .. } => smallvec![executor, tasks, closure],
        Stmt::Return(value) => value.into_iter().collect(),
    }
}

/// The operands that a statement's lowering pushes exactly once, in that order.
fn pushed_once(function: &Function, stmt: &Stmt) -> Values {
    let (ty, op) = match stmt {
        Stmt::Let(value, op) => (function.types[*value], op),
        Stmt::Store(..)
        | Stmt::StorePointer { .. }
        | Stmt::If { .. }
        | Stmt::Call { .. }
        | Stmt::Return(_) => {
            return operands(stmt);
        }
        Stmt::StoreBlocks(blocks, _) if blocks.bytes.is_power_of_two() => return operands(stmt),
        _ => return Values::new(),
    };
    let is_scalar_integer = !ty.is_vector() && ty.elem.is_int();
    match *op {
        Op::Unary(Unary::Abs, _)
        | Op::Binary(Binary::Min | Binary::Max | Binary::UMin | Binary::UMax, ..)
            if is_scalar_integer =>
        {
            Values::new()
        }
        Op::Binary(Binary::Min | Binary::Max, a, b) if ty.elem.is_float() => smallvec![b, a],
        Op::Binary(Binary::MulHigh | Binary::UMulHigh, ..) if ty.is_vector() => Values::new(),
        Op::Dot(Dot::U8_I8, sum, a, b) => smallvec![b, a, sum],
        Op::Dot(_, sum, a, b) => smallvec![a, b, sum],
        Op::Select(cond, a, b) => smallvec![a, b, cond],
        _ => op.operands(),
    }
}

impl Trees {
    pub fn of(function: &Function) -> Self {
        let mut trees = Self { uses: SecondaryMap::new(), stacked: EntitySet::new() };
        function.body.walk(&mut |stmt| {
            let again = if let Stmt::Repeat { again, .. } = stmt { Some(*again) } else { None };
            let yields = stmt.blocks().flat_map(|block| block.yields.iter().copied());
            operands(stmt).into_iter().chain(yields).chain(again).for_each(|value| trees.uses[value] += 1);
        });
        trees.find_in(function, &function.body);
        function.body.walk(&mut |stmt| stmt.blocks().for_each(|block| trees.find_in(function, block)));
        trees
    }

    pub fn is_stacked(&self, value: Value) -> bool {
        self.stacked.contains(value)
    }

    fn find_in(&mut self, function: &Function, block: &Block) {
        let has_code = |stmt: &&Stmt| !matches!(stmt, Stmt::Let(_, op) if is_constant(op));
        let mut earlier = block.stmts.iter().filter(has_code).rev().peekable();
        while let Some(root) = earlier.next() {
            // The last operand of the innermost operation is on top, as it is the latest to be worked out.
            let mut wanted = pushed_once(function, root);
            let mut size = 0;
            while let Some(operand) = wanted.pop().filter(|_| size < MAX_TREE) {
                let defines = |stmt: &&Stmt| matches!(stmt, Stmt::Let(value, _) if *value == operand);
                if self.uses[operand] == 1
                    && let Some(definition) = earlier.next_if(defines)
                {
                    self.stacked.insert(operand);
                    wanted.extend(pushed_once(function, definition));
                    size += 1;
                }
            }
        }
    }
}
