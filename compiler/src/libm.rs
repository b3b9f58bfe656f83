//! What a program takes from the C maths library, which is the only one that a model's arithmetic can need.

use std::collections::BTreeSet;

use olc_ir::kernel::{Op, Program, Stmt};

/// The names of the functions that it calls.
pub(crate) fn functions(program: &Program) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for function in program.functions.values() {
        function.body.walk(&mut |stmt| {
            if let Stmt::Let(_, Op::Libm(called, _)) = stmt {
                names.insert(called.symbol());
            }
        });
    }
    names
}
