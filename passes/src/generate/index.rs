//! Emits index expressions as integer code.

use olc_ir::expr::Monomial;
use olc_ir::kernel::{Access, Binary, Builder, Cond, Type, Value};
use olc_ir::{Atom, Axis, DType, Expr, Func, Ranges, Sym};
use rustc_hash::FxHashMap;

/// The most atoms of a call that [`Code::shortened`] leaves as it is.
const LONGEST_CALL: usize = 16;

/// A function being written, with the values of the symbols and loop variables in scope.
pub struct Code {
    pub b: Builder,
    pub ranges: Ranges,
    leaves: FxHashMap<Atom, Value>,
    /// Symbols that lie in memory, and are loaded where they are used.
    stored: FxHashMap<Sym, Access>,
    /// The calls and stored symbols that have been emitted.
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
        Self {
            b,
            ranges: Ranges::default(),
            leaves: FxHashMap::default(),
            stored: FxHashMap::default(),
            calls: FxHashMap::default(),
            variables: Self::lane().as_u32(),
            symbols: u32::MAX,
        }
    }

    pub fn bind(&mut self, sym: Sym, value: Value) {
        if self.leaves.insert(Atom::Sym(sym), value).is_some() {
            self.calls.clear();
        }
    }

    /// Defines a symbol as the `i64` that `cell` holds from now on.
    pub fn bind_to_cell(&mut self, sym: Sym, cell: Access) {
        self.leaves.remove(&Atom::Sym(sym));
        self.stored.insert(sym, cell);
        self.forget();
    }

    /// Has later code load the stored symbols again, so that nothing worked out from them stays alive.
    pub fn forget(&mut self) {
        self.calls.clear();
    }

    pub fn is_bound(&self, sym: Sym) -> bool {
        self.leaves.contains_key(&Atom::Sym(sym)) || self.stored.contains_key(&sym)
    }

    /// A new symbol for a value, which may be a vector of `I32`.
    pub fn symbol(&mut self, value: Value, signed: bool) -> Expr {
        self.symbols -= 1;
        let sym = Sym::new(self.symbols, signed);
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

    /// An equal expression in which each long call has been emitted and named, so that it is worked on just once.
    pub fn shortened(&mut self, expr: &Expr) -> Expr {
        let name = |atom: &Atom| {
            if atom.size() <= LONGEST_CALL {
                return None;
            }
            let value = self.atom(atom);
            Some(match self.ranges.interval(&atom.clone().into()) {
                (0.., high) if high < i64::MAX => self.variable(value, &(high + 1).into()),
                (low, _) => self.symbol(value, low < 0),
            })
        };
        expr.map_factors(name).unwrap_or_else(|| expr.clone())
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
        let mut terms: Vec<Value> = position.terms().iter().map(|term| self.monomial(term, bytes)).collect();
        terms.sort_by_key(|&term| self.b.depth(term));
        let address = terms.into_iter().fold(base, |address, term| self.b.offset(address, term));
        let offset = position.offset().wrapping_mul(bytes);
        match i32::try_from(offset).ok().filter(|offset| offset.unsigned_abs() < 1 << 30) {
            Some(offset) => Access::new(format, address, offset),
            None => Access::new(format, self.b.offset_imm(address, offset), 0),
        }
    }

    /// Whether all of `exprs` are at least zero.
    pub fn all_hold(&mut self, exprs: &[Expr]) -> Value {
        let values = exprs.iter().map(|expr| self.value(expr)).collect();
        let signs = self.combine(Binary::Or, values, 0);
        let zero = self.b.index(0);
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
        let emitted = || self.calls.get(atom).filter(|&&value| self.b.is_in_scope(value));
        if let Some(&value) = self.leaves.get(atom).or_else(emitted) {
            return value;
        }
        let value = match atom {
            Atom::Call(func, args) => self.call(func, args),
            Atom::Sym(sym) => self.b.load(self.stored[sym], 1),
            _ => unreachable!("a variable is used before it is defined"),
        };
        self.calls.insert(atom.clone(), value);
        value
    }

    fn call(&mut self, func: &Func, args: &(Expr, Expr)) -> Value {
        let a = self.value(&args.0);
        let b = self.value(&args.1);
        match func {
            Func::Min => self.b.binary(Binary::Min, a, b),
            Func::Max => self.b.binary(Binary::Max, a, b),
            Func::Broadcast => {
                let one = self.b.compare_imm(Cond::Eq, a, 1);
                self.b.select(one, b, a)
            }
            Func::Div | Func::Mod => self.divide(*func, a, b, self.ranges.interval(&args.0).0 >= 0),
        }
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
        let none = b.compare_imm(Cond::Le, divisor, 0);
        let zero = b.int(Type::I64, 0);
        b.select(none, zero, result)
    }
}
