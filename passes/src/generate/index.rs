//! Emits index expressions as integer code.

use olc_ir::expr::Monomial;
use olc_ir::kernel::{Access, Binary, Builder, Cond, Type, Value};
use olc_ir::{Atom, Axis, DType, Expr, Func, Ranges, Sym};
use rustc_hash::FxHashMap;

/// A function being written, with the values of the symbols and loop variables in scope.
pub struct Code {
    pub b: Builder,
    pub ranges: Ranges,
    leaves: FxHashMap<Atom, Value>,
    /// Calls already emitted. The builder hoists them, so each is in scope wherever its leaves are.
    calls: FxHashMap<Atom, Value>,
    variables: u32,
    symbols: u32,
}

impl Code {
    /// The lane of a vector. Like every loop variable, it is numbered above the axes of any compute.
    pub fn lane() -> Axis {
        Axis::from_u32(128)
    }

    pub fn new(b: Builder) -> Self {
        let (leaves, calls, ranges) = Default::default();
        Self { b, ranges, leaves, calls, variables: Self::lane().as_u32(), symbols: u32::MAX }
    }

    pub fn bind(&mut self, sym: Sym, value: Value) {
        if self.leaves.insert(Atom::Sym(sym), value).is_some() {
            self.calls.clear();
        }
    }

    pub fn is_bound(&self, sym: Sym) -> bool {
        self.leaves.contains_key(&Atom::Sym(sym))
    }

    /// A new symbol for a value, which may be a vector of `I32`.
    pub fn symbol(&mut self, value: Value, signed: bool) -> Expr {
        self.symbols -= 1;
        let sym = Sym { id: self.symbols, signed };
        self.bind(sym, value);
        sym.into()
    }

    /// A new variable for a value that lies in `0..limit`.
    pub fn variable(&mut self, value: Value, limit: &Expr) -> Expr {
        self.variables += 1;
        let axis = Axis::from_u32(self.variables);
        self.ranges.set_extent(axis, limit);
        self.leaves.insert(Atom::Axis(axis), value);
        axis.into()
    }

    pub fn leaf(&self, atom: &Atom) -> Option<Value> {
        self.leaves.get(atom).copied()
    }

    pub fn value(&mut self, expr: &Expr) -> Value {
        let terms = expr.terms().iter().map(|term| self.monomial(term, 1)).collect();
        let sum = self.combine(Binary::Add, terms, 0);
        self.b.binary_imm(Binary::Add, sum, expr.offset())
    }

    /// The element at `position` of the buffer that starts at `base`.
    pub fn access(&mut self, base: Value, position: &Expr, format: DType) -> Access {
        let bytes = format.bytes() as i64;
        let terms = position.terms().iter().map(|term| self.monomial(term, bytes));
        let parts = [base].into_iter().chain(terms).collect();
        let (address, offset) = (self.combine(Binary::Add, parts, 0), position.offset().wrapping_mul(bytes));
        match i32::try_from(offset).ok().filter(|offset| offset.unsigned_abs() < 1 << 30) {
            Some(offset) => Access::new(format, address, offset),
            None => Access::new(format, self.b.binary_imm(Binary::Add, address, offset), 0),
        }
    }

    /// Whether all of `exprs` are at least zero.
    pub fn all_hold(&mut self, exprs: &[Expr]) -> Value {
        let values = exprs.iter().map(|expr| self.value(expr)).collect();
        let (signs, zero) = (self.combine(Binary::Or, values, 0), self.b.index(0));
        self.b.compare(Cond::Le, zero, signs)
    }

    /// Combines the outermost values first, so that as much as possible leaves the loops.
    fn combine(&mut self, op: Binary, mut values: Vec<Value>, identity: i64) -> Value {
        values.sort_by_key(|&value| self.b.depth(value));
        values.into_iter().reduce(|a, b| self.b.binary(op, a, b)).unwrap_or_else(|| self.b.index(identity))
    }

    fn monomial(&mut self, term: &Monomial, scale: i64) -> Value {
        let mut factors: Vec<Value> = term.atoms.iter().map(|atom| self.atom(atom)).collect();
        factors.sort_by_key(|&value| self.b.depth(value));
        factors[0] = self.b.binary_imm(Binary::Mul, factors[0], term.coefficient.wrapping_mul(scale));
        self.combine(Binary::Mul, factors, 1)
    }

    fn atom(&mut self, atom: &Atom) -> Value {
        let Atom::Call(func, args) = atom else { return self.leaves[atom] };
        if let Some(&value) = self.calls.get(atom) {
            return value;
        }
        let (a, b) = (self.value(&args.0), self.value(&args.1));
        let value = match func {
            Func::Min => self.b.binary(Binary::Min, a, b),
            Func::Max => self.b.binary(Binary::Max, a, b),
            Func::Broadcast => {
                let one = self.b.compare_imm(Cond::Eq, a, 1);
                self.b.select(one, b, a)
            }
            Func::Div | Func::Mod => self.divide(*func, a, b, self.ranges.interval(&args.0).0 >= 0),
        };
        *self.calls.entry(atom.clone()).or_insert(value)
    }

    fn divide(&mut self, func: Func, dividend: Value, divisor: Value, natural: bool) -> Value {
        let b = &mut self.b;
        let known = b.as_int(divisor);
        if let Some(power) = known.filter(|&by| by > 0 && by.count_ones() == 1) {
            return match func {
                Func::Div => b.binary_imm(Binary::Shr, dividend, power.trailing_zeros().into()),
                _ => b.binary_imm(Binary::And, dividend, power - 1),
            };
        }
        let safe = b.binary_imm(Binary::Max, divisor, 1);
        let mut quotient = b.binary(Binary::Div, dividend, safe);
        let remainder = |b: &mut Builder, quotient: Value| {
            let whole = b.mul(quotient, safe);
            b.sub(dividend, whole)
        };
        if !natural {
            let rest = remainder(b, quotient);
            let borrow = b.binary_imm(Binary::Shr, rest, 63);
            quotient = b.add(quotient, borrow);
        }
        let result = if func == Func::Div { quotient } else { remainder(b, quotient) };
        let (none, zero) = (b.compare_imm(Cond::Le, divisor, 0), b.int(Type::I64, 0));
        b.select(none, zero, result)
    }
}
