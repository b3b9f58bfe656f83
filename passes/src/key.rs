//! The keys of tuning files of version 1: hashes of a text that says what is computed.
//!
//! **The text is frozen.** Users' files hold its hashes, so it uses no IR's printer and no derived name. A new
//! operation gets a new word here. Any other change needs a new version of the file, beside this one.

use std::hash::Hasher;

use cranelift_entity::{EntityRef, SecondaryMap};
use olc_ir::scalar::{Binary, Dag, FoldKind, Op, Place, Scalar, Unary};
use olc_ir::{Atom, Axis, DType, Expr, Func};

/// What a key says of a tensor or a buffer.
pub struct Described {
    pub dtype: DType,
    pub is_constant: bool,
}

/// The key of a [renumbered](crate::renumber) `dag`, which has these `places`.
pub fn of<P: Place + EntityRef>(
    heading: &str,
    dag: &Dag<P>,
    places: impl Iterator<Item = Described>,
) -> String {
    hash(&text(heading, dag, places))
}

/// The 64-bit FNV-1a hash of a text.
pub fn hash(text: &str) -> String {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(text.as_bytes());
    format!("{:016x}", hasher.finish())
}

fn text<P: Place + EntityRef>(
    heading: &str,
    dag: &Dag<P>,
    places: impl Iterator<Item = Described>,
) -> String {
    let mut text = heading.to_owned();
    for (number, Described { dtype, is_constant }) in places.enumerate() {
        text += &format!(", t{number}: {}{}", if is_constant { "constant " } else { "" }, type_name(dtype));
    }
    let formulas = Formulas::new(dag);
    let kind = dag.initial.map_or("compute".into(), |initial| format!("update t{}", initial.index()));
    text += &format!("\n{kind} [{}]\n", formulas.axes(&dag.axes));
    for scalar in dag.scalars.keys().filter(|&scalar| formulas.named[scalar]) {
        text += &format!("  s{} = {}\n", scalar.index(), formulas.formula(scalar));
    }
    for store in &dag.stores {
        let target = element(store.target, &store.index);
        text += &format!("  {target} = {}{}\n", formulas.operand(store.value), guards(&store.guards));
    }
    text
}

/// Writes each scalar that has one use in the place of that use.
struct Formulas<'a, P: Place> {
    dag: &'a Dag<P>,
    named: SecondaryMap<Scalar, bool>,
}

impl<'a, P: Place + EntityRef> Formulas<'a, P> {
    fn new(dag: &'a Dag<P>) -> Self {
        let mut uses = SecondaryMap::<Scalar, u32>::new();
        let operands = dag.ops().flat_map(|(_, op)| op.operands());
        operands.chain(dag.stores.iter().map(|store| store.value)).for_each(|scalar| uses[scalar] += 1);
        let mut named = SecondaryMap::new();
        for (scalar, op) in dag.ops() {
            named[scalar] = matches!(op, Op::Fold(_)) || (uses[scalar] > 1 && !matches!(op, Op::Const(_)));
        }
        for expr in dag.exprs() {
            expr.visit(|atom| {
                if let Atom::Scalar(scalar) = atom {
                    named[*scalar] = true;
                }
            });
        }
        Self { dag, named }
    }

    fn axes(&self, axes: &[Axis]) -> String {
        join(axes.iter().map(|&axis| format!("i{} < {}", axis.index(), polynomial(&self.dag.extents[axis]))))
    }

    fn operand(&self, scalar: Scalar) -> String {
        if self.named[scalar] { format!("s{}", scalar.index()) } else { self.formula(scalar) }
    }

    fn formula(&self, scalar: Scalar) -> String {
        let dtype = self.dag.dtype(scalar);
        let call = |name: &str, arguments: &[Scalar]| {
            format!("{name}({})", join(arguments.iter().map(|&argument| self.operand(argument))))
        };
        match self.dag.op(scalar) {
            Op::Const(number) if dtype == DType::F64 => format!("{:?}", number.float()),
            Op::Const(number) if dtype.is_float() => format!("{:?}", number.float() as f32),
            Op::Const(number) => number.int().to_string(),
            Op::Index(expr) => format!("index({})", polynomial(expr)),
            Op::Read(place, index) => element(*place, index),
            Op::Unary(op, a) => call(&unary_name(*op), &[*a]),
            Op::Binary(op, a, b) => call(binary_name(*op), &[*a, *b]),
            Op::Select(cond, a, b) => call("select", &[*cond, *a, *b]),
            Op::Cast(a) => call(type_name(dtype), &[*a]),
            Op::Bitcast(a) => call(&format!("bits_as_{}", type_name(dtype)), &[*a]),
            Op::Word(bytes) => call(&format!("word_{}", type_name(dtype)), bytes),
            Op::TextLength(a) => call("text_length", &[*a]),
            Op::TextHash(a) => call("text_hash", &[*a]),
            Op::TextByte(a) => call("text_byte", &[*a]),
            Op::CompareText(a, b) => call("compare_text", &[*a, *b]),
            Op::When { guards: own, then, otherwise } => {
                format!("({}{} else {})", self.operand(*then), guards(own), self.operand(*otherwise))
            }
            Op::Checked { index, limit, .. } => {
                format!("checked({} < {})", self.operand(*index), polynomial(limit))
            }
            Op::Fold(fold) => call(
                &format!("{}[{}{}]", fold_name(fold.kind), self.axes(&fold.axes), guards(&fold.guards)),
                &fold.terms,
            ),
            Op::State(axis) => format!("state(i{})", axis.index()),
        }
    }
}

fn join(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn element<P: Place + EntityRef>(place: P, index: &P::Index) -> String {
    let positions = P::exprs(std::borrow::Borrow::borrow(index));
    format!("t{}[{}]", place.index(), join(positions.iter().map(polynomial)))
}

fn guards(guards: &[Expr]) -> String {
    guards.iter().map(|guard| format!(" if {} >= 0", polynomial(guard))).collect()
}

fn polynomial(expr: &Expr) -> String {
    let mut text = String::new();
    let mut add_term = |coefficient: i64, atoms: &[Atom]| {
        text += match (coefficient < 0, text.is_empty()) {
            (true, true) => "-",
            (true, false) => " - ",
            (false, true) => "",
            (false, false) => " + ",
        };
        let magnitude = coefficient.unsigned_abs();
        let number = (magnitude != 1 || atoms.is_empty()).then(|| magnitude.to_string());
        text += &number.into_iter().chain(atoms.iter().map(atom)).collect::<Vec<_>>().join("*");
    };
    expr.terms().iter().for_each(|term| add_term(term.coefficient, &term.atoms));
    if expr.offset() != 0 || expr.terms().is_empty() {
        add_term(expr.offset(), &[]);
    }
    text
}

fn atom(atom: &Atom) -> String {
    let operand = |expr: &Expr| match expr.as_const().is_some() || expr.as_atom().is_some() {
        true => polynomial(expr),
        false => format!("({})", polynomial(expr)),
    };
    match atom {
        Atom::Sym(sym) => format!("n{}", sym.id),
        Atom::Axis(axis) => format!("i{}", axis.index()),
        Atom::Scalar(scalar) => format!("s{}", scalar.index()),
        Atom::Call(Func::Div, args) => format!("({}/{})", operand(&args.0), operand(&args.1)),
        Atom::Call(Func::Mod, args) => format!("({}%{})", operand(&args.0), operand(&args.1)),
        Atom::Call(Func::Min, args) => format!("min({}, {})", polynomial(&args.0), polynomial(&args.1)),
        Atom::Call(Func::Max, args) => format!("max({}, {})", polynomial(&args.0), polynomial(&args.1)),
        Atom::Call(Func::Broadcast, args) => {
            format!("broadcast({}, {})", polynomial(&args.0), polynomial(&args.1))
        }
    }
}

fn type_name(item: DType) -> &'static str {
    match item {
        DType::Bool => "bool",
        DType::I8 => "i8",
        DType::U8 => "u8",
        DType::I16 => "i16",
        DType::U16 => "u16",
        DType::I32 => "i32",
        DType::U32 => "u32",
        DType::I64 => "i64",
        DType::U64 => "u64",
        DType::F16 => "f16",
        DType::BF16 => "bf16",
        DType::F32 => "f32",
        DType::F64 => "f64",
    }
}

fn unary_name(item: Unary) -> String {
    let name = match item {
        Unary::Neg => "neg",
        Unary::Abs => "abs",
        Unary::Not => "not",
        Unary::Sqrt => "sqrt",
        Unary::Floor => "floor",
        Unary::Ceil => "ceil",
        Unary::Trunc => "trunc",
        Unary::RoundEven => "roundeven",
        Unary::ExpOfNonpositive => "expofnonpositive",
        Unary::Sigmoid => "sigmoid",
        Unary::Gelu => "gelu",
        // C fixes these names.
        Unary::Math(function) => return function.symbol(),
    };
    name.into()
}

fn binary_name(item: Binary) -> &'static str {
    match item {
        Binary::Add => "add",
        Binary::Sub => "sub",
        Binary::Mul => "mul",
        Binary::Div => "div",
        Binary::Rem => "rem",
        Binary::Min => "min",
        Binary::Max => "max",
        Binary::Pow => "pow",
        Binary::And => "and",
        Binary::Or => "or",
        Binary::Xor => "xor",
        Binary::Shl => "shl",
        Binary::Shr => "shr",
        Binary::AddSat => "add_sat",
        Binary::SubSat => "sub_sat",
        Binary::Average => "average",
        Binary::MulHigh => "mul_high",
        Binary::MulHighRound => "mul_high_round",
        Binary::Eq => "eq",
        Binary::Lt => "lt",
        Binary::Le => "le",
    }
}

fn fold_name(item: FoldKind) -> &'static str {
    match item {
        FoldKind::Sum => "sum",
        FoldKind::Product => "product",
        FoldKind::Max => "max",
        FoldKind::Min => "min",
        FoldKind::FastMax => "peak",
        FoldKind::Iterate => "iterate",
        FoldKind::Arg { max: true, last: false } => "argmax",
        FoldKind::Arg { max: false, last: false } => "argmin",
        FoldKind::Arg { max: true, last: true } => "last_argmax",
        FoldKind::Arg { max: false, last: true } => "last_argmin",
        // The types of the terms tell the forms apart.
        FoldKind::Dot(_) => "dot",
        FoldKind::Attention { zero_if_nan: false } => "attention",
        FoldKind::Attention { zero_if_nan: true } => "attention_or_zero",
    }
}

#[test]
fn the_hash_is_fnv_1a() {
    assert_eq!(hash("foobar"), "85944171f73967e8");
}

#[test]
fn the_text_is_that_of_version_1() {
    let graph = olc_ir::graph::Graph::parse(
        "input \"x\" t0: u8[n]
t1: f32[n] = compute [i0 < n]
  s0 = sum[i1 < 3 if i0 + i1 >= 1](round_even(f32(sub(t0[min(i0 + i1, n) / 2], 7_u8))))
  t1[i0] = (mul(s0, 1e-7) if i0 % 2 >= 1 else -inf)",
    );
    let places = [DType::U8, DType::F32].map(|dtype| Described { dtype, is_constant: dtype == DType::U8 });
    let expected = "kernel, t0: constant u8, t1: f32
compute [i0 < n0]
  s5 = sum[i1 < 3 if i0 + i1 - 1 >= 0](roundeven(f32(sub(t0[(min(n0, i0 + i1)/2)], 7))))
  t1[i0] = (mul(s5, 1e-7) if (i0%2) - 1 >= 0 else -inf)
";
    assert_eq!(text("kernel", graph.unwrap().nodes[0].compute().unwrap(), places.into_iter()), expected);
}
