//! Has each innermost loop carry its addresses, in place of working them out from its index.
//!
//! A multiplication competes with the loop's multiply-adds for a port, and an address with an index
//! register splits an instruction in two on some processors. Needs index arithmetic to lie in the
//! outermost block that has its operands, as the builder leaves it.

use cranelift_entity::{EntitySet, PrimaryMap};
use olc_ir::Machine;
use olc_ir::kernel::{Binary, Block, Carried, Function, Op, Place, Stmt, Type, Value};

/// With more addresses than this, one index register serves better than an addition for each.
const MAX_POINTERS: usize = 5;
/// The same in a loop with so many loads of vectors, which become operands, and would each be split.
const MAX_POINTERS_FOR_MANY_LOADS: usize = 8;
const MANY_LOADS: usize = 64;
/// The same where an index would take an addition too, so that only the registers limit them.
const MAX_POINTERS_WITH_NO_INDEX: usize = 16;

pub fn carry_pointers(function: &mut Function, machine: &Machine) {
    block(&mut function.body, &mut function.types, machine);
}

/// Returns whether the block holds a loop.
fn block(outer: &mut Block, types: &mut PrimaryMap<Value, Type>, machine: &Machine) -> bool {
    let mut loops = false;
    for mut stmt in std::mem::take(&mut outer.stmts) {
        match &mut stmt {
            Stmt::For { index, start, step, carried, body, .. } => {
                loops = true;
                if !block(body, types, machine) && *step == 1 {
                    Loop { before: &mut outer.stmts, index: *index, start: *start, carried, body, types }
                        .carry(machine);
                }
            }
            Stmt::Repeat { body, .. } => {
                loops = true;
                block(body, types, machine);
            }
            Stmt::If { then, otherwise, .. } => {
                loops |= block(then, types, machine) | block(otherwise, types, machine)
            }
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

#[derive(Default)]
struct Inductions {
    /// Those with no base.
    multiples: Vec<Induction>,
    /// One of those plus a base, which is a pointer or an integer.
    sums: Vec<Induction>,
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
    fn inductions(&self) -> Inductions {
        let mut changing = EntitySet::new();
        self.carried.params.iter().chain([&self.index]).for_each(|&value| _ = changing.insert(value));
        let mut found = Inductions::default();
        for stmt in &self.body.stmts {
            match *stmt {
                Stmt::Let(value, ref op) => {
                    changing.insert(value);
                    let (Op::Binary(_, a, b) | Op::Offset(a, b)) = *op else { continue };
                    let [moving, fixed] = if changing.contains(a) { [a, b] } else { [b, a] };
                    if changing.contains(fixed) {
                        continue;
                    }
                    if matches!(op, Op::Binary(Binary::Mul, ..)) && moving == self.index {
                        found.multiples.push(Induction { value, base: None, stride: fixed });
                    } else if op.as_sum().is_some()
                        && let Some(multiple) =
                            found.multiples.iter().find(|multiple| multiple.value == moving)
                    {
                        found.sums.push(Induction { value, base: Some(fixed), stride: multiple.stride });
                    }
                }
                Stmt::If { ref results, .. } => results.iter().for_each(|&value| _ = changing.insert(value)),
                _ => {}
            }
        }
        found
    }

    fn carry(mut self, machine: &Machine) {
        let Inductions { multiples, sums } = self.inductions();
        let loads = self.body.stmts.iter().filter(
            |stmt| matches!(stmt, Stmt::Let(value, op) if op.reads_memory() && self.types[*value].is_vector()),
        );
        let most = match loads.count() {
            _ if !machine.indexed_offsets => MAX_POINTERS_WITH_NO_INDEX,
            MANY_LOADS.. => MAX_POINTERS_FOR_MANY_LOADS,
            _ => MAX_POINTERS,
        };
        let chosen = if sums.len() <= most { sums } else { multiples };
        if chosen.len() > most || self.body.returns() {
            return;
        }
        for Induction { value, base, stride } in chosen {
            let ty = self.types[value];
            let advance = |from, by| {
                if ty == Type::PTR { Op::Offset(from, by) } else { Op::Binary(Binary::Add, from, by) }
            };
            let skipped = self.ahead_of_loop(Op::Binary(Binary::Mul, self.start, stride), Type::I64);
            let mut first = base.map_or(skipped, |base| self.ahead_of_loop(advance(base, skipped), ty));
            let next = self.types.push(ty);
            let last = self.types.push(ty);
            self.body.stmts.retain(|stmt| !matches!(stmt, Stmt::Let(defined, _) if *defined == value));
            // Where offsets are short, the pointer that is carried is that of the first access.
            let mut value = value;
            if let Some(offset) =
                self.least_offset(value).filter(|&offset| offset != 0 && !machine.indexed_offsets)
            {
                let [forth, back] =
                    [offset, -offset].map(|bytes| self.ahead_of_loop(Op::Const(bytes as u64), Type::I64));
                first = self.ahead_of_loop(Op::Offset(first, forth), ty);
                let moved = self.types.push(ty);
                self.body.stmts.insert(0, Stmt::Let(value, Op::Offset(moved, back)));
                value = moved;
            }
            self.body.stmts.push(Stmt::Let(next, advance(value, stride)));
            self.body.yields.push(next);
            self.carried.inits.push(first);
            self.carried.params.push(value);
            self.carried.results.push(last);
        }
    }

    fn least_offset(&self, pointer: Value) -> Option<i64> {
        let place = |stmt: &Stmt| match *stmt {
            Stmt::Let(_, Op::Load(access) | Op::LoadSplat(access) | Op::LoadChannel(access, _))
            | Stmt::Store(access, _)
            | Stmt::StoreChannels(access, _) => {
                Some(Place { address: access.address, offset: access.offset })
            }
            Stmt::Let(_, Op::LoadBlocks(ref blocks)) | Stmt::StoreBlocks(ref blocks, _) => {
                Some(blocks.places[0])
            }
            Stmt::Prefetch { address, offset, .. } => Some(Place { address, offset }),
            _ => None,
        };
        let own = self.body.stmts.iter().filter_map(place).filter(|place| place.address == pointer);
        own.map(|place| place.offset.into()).min()
    }

    fn ahead_of_loop(&mut self, op: Op, ty: Type) -> Value {
        let value = self.types.push(ty);
        self.before.push(Stmt::Let(value, op));
        value
    }
}
