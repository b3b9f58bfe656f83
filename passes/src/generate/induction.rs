//! Has each innermost loop carry its addresses, in place of working them out from its index.
//!
//! A multiplication competes with the loop's multiply-adds for a port, and an address with an index
//! register splits an instruction in two on some processors. Needs index arithmetic to lie in the
//! outermost block that has its operands, as the builder leaves it.

use cranelift_entity::{EntitySet, PrimaryMap};
use olc_ir::kernel::{Binary, Block, Carried, Function, Op, Stmt, Type, Value};

/// With more addresses than this, one index register serves better than an addition for each.
const MAX_POINTERS: usize = 5;

pub fn carry_pointers(function: &mut Function) {
    block(&mut function.body, &mut function.types);
}

/// Returns whether the block holds a loop.
fn block(outer: &mut Block, types: &mut PrimaryMap<Value, Type>) -> bool {
    let mut loops = false;
    for mut stmt in std::mem::take(&mut outer.stmts) {
        match &mut stmt {
            Stmt::For { index, start, step, carried, body, .. } => {
                loops = true;
                if !block(body, types) && *step == 1 {
                    Loop { before: &mut outer.stmts, index: *index, start: *start, carried, body, types }
                        .carry();
                }
            }
            Stmt::Repeat { body, .. } => {
                loops = true;
                block(body, types);
            }
            Stmt::If { then, otherwise, .. } => loops |= block(then, types) | block(otherwise, types),
            _ => {}
        }
        outer.stmts.push(stmt);
    }
    loops
}

/// `value = base + index * stride`, where neither changes in the loop.
struct Induction {
    value: Value,
    base: Option<Value>,
    stride: Value,
}

struct Loop<'a> {
    before: &'a mut Vec<Stmt>,
    index: Value,
    start: Value,
    carried: &'a mut Carried,
    body: &'a mut Block,
    types: &'a mut PrimaryMap<Value, Type>,
}

impl Loop<'_> {
    /// The multiples of the index, and their sums with a base.
    fn inductions(&self) -> [Vec<Induction>; 2] {
        let mut changing = EntitySet::new();
        self.carried.params.iter().chain([&self.index]).for_each(|&value| _ = changing.insert(value));
        let (mut offsets, mut pointers) = (Vec::<Induction>::new(), Vec::new());
        for stmt in &self.body.stmts {
            match *stmt {
                Stmt::Let(value, ref op) => {
                    changing.insert(value);
                    let &Op::Binary(op, a, b) = op else { continue };
                    let (moving, fixed) = if changing.contains(a) { (a, b) } else { (b, a) };
                    let offset = offsets.iter().find(|offset| offset.value == moving);
                    match (op, offset) {
                        _ if changing.contains(fixed) => {}
                        (Binary::Mul, _) if moving == self.index => {
                            offsets.push(Induction { value, base: None, stride: fixed })
                        }
                        (Binary::Add, Some(offset)) => {
                            pointers.push(Induction { value, base: Some(fixed), stride: offset.stride })
                        }
                        _ => {}
                    }
                }
                Stmt::If { ref results, .. } => results.iter().for_each(|&value| _ = changing.insert(value)),
                _ => {}
            }
        }
        [offsets, pointers]
    }

    fn carry(mut self) {
        let [offsets, pointers] = self.inductions();
        let chosen = if pointers.len() <= MAX_POINTERS { pointers } else { offsets };
        if chosen.len() > MAX_POINTERS || self.body.returns() {
            return;
        }
        for Induction { value, base, stride } in chosen {
            let skipped = self.ahead_of_loop(Op::Binary(Binary::Mul, self.start, stride));
            let first =
                base.map_or(skipped, |base| self.ahead_of_loop(Op::Binary(Binary::Add, base, skipped)));
            let [next, last] = [(); 2].map(|()| self.types.push(Type::I64));
            self.body.stmts.retain(|stmt| !matches!(stmt, Stmt::Let(defined, _) if *defined == value));
            self.body.stmts.push(Stmt::Let(next, Op::Binary(Binary::Add, value, stride)));
            self.body.yields.push(next);
            self.carried.inits.push(first);
            self.carried.params.push(value);
            self.carried.results.push(last);
        }
    }

    fn ahead_of_loop(&mut self, op: Op) -> Value {
        let value = self.types.push(Type::I64);
        self.before.push(Stmt::Let(value, op));
        value
    }
}
