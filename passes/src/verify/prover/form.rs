//! The form of a question, which is the same for questions that differ only in their variables' numbers.

use olc_ir::{Atom, Expr};

#[derive(PartialEq, Eq, Hash)]
pub struct Form(Vec<i64>);

/// What a token of a form stands for. A call has its function's number instead, which is not negative.
const SIZE: i64 = -1;
const SIGNED_SYMBOL: i64 = -2;
const AXIS: i64 = -3;
const SCALAR: i64 = -4;
/// The two ends follow it, and then the size that has them.
const RANGE: i64 = -5;

impl Form {
    pub fn of(exprs: &[Expr]) -> Self {
        let mut form = Self(Vec::new());
        let mut leaves = Vec::new();
        exprs.iter().for_each(|expr| form.write(expr, &mut leaves));
        form
    }

    fn write<'a>(&mut self, expr: &'a Expr, leaves: &mut Vec<&'a Atom>) {
        self.0.extend([expr.offset(), expr.terms().len() as i64]);
        for term in expr.terms() {
            self.0.extend([term.coefficient, term.atoms.len() as i64]);
            for atom in &term.atoms {
                let kind = match atom {
                    Atom::Call(func, args) => {
                        self.0.push(*func as i64);
                        self.write(&args.0, leaves);
                        self.write(&args.1, leaves);
                        continue;
                    }
                    Atom::Sym(sym) if sym.signed => SIGNED_SYMBOL,
                    Atom::Sym(sym) if sym.has_range() => {
                        self.0.extend([RANGE, sym.range.least(), sym.range.most().unwrap_or(i64::MAX)]);
                        SIZE
                    }
                    Atom::Sym(_) => SIZE,
                    Atom::Axis(_) => AXIS,
                    Atom::Scalar(_) => SCALAR,
                };
                let number = leaves.iter().position(|&leaf| leaf == atom).unwrap_or_else(|| {
                    leaves.push(atom);
                    leaves.len() - 1
                });
                self.0.extend([kind, number as i64]);
            }
        }
    }
}
