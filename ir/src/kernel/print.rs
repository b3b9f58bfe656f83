//! Prints the kernel IR. Constants appear where they are used, and values are numbered in order.

use std::fmt::{self, Display, Formatter};

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::syntax::expected_operand;
use super::{
    Access, Block, Blocks, Carried, Elem, FuncId, Function, Op, Program, Saturate, Stmt, Type, Value,
};
use crate::text::{Keyword, Spelling, join, quote_bytes, quote_unless_word, spell};

/// From this magnitude on, an integer is more likely to be a pattern of bits.
const LEAST_HEXADECIMAL: u64 = 1 << 22;

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&Printer::print(self, None).text)
    }
}

/// The text that [`Program::parse`] reads.
impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (id, bytes) in &self.data {
            writeln!(f, "{id} = {}", quote_bytes(bytes))?;
        }
        for (position, function) in self.functions.values().enumerate() {
            let gap = if position > 0 || !self.data.is_empty() { "\n" } else { "" };
            write!(f, "{gap}{}", Printer::print(function, Some(self)).text)?;
        }
        Ok(())
    }
}

fn lane(bits: u64, elem: Elem) -> String {
    let text = spell(elem.dtype(), bits);
    let is_pattern = text.parse::<i64>().is_ok_and(|number| number.unsigned_abs() >= LEAST_HEXADECIMAL);
    if is_pattern { format!("{bits:#x}") } else { text }
}

/// A constant, with a suffix unless its place tells its type.
fn literal(bits: u64, ty: Type, expected: Option<Type>) -> String {
    if ty == Type::PTR && bits == 0 {
        return "null".into();
    }
    let text = lane(bits, ty.elem);
    if Type::of_literal(Spelling::of(&text), expected) == ty { text } else { format!("{text}_{ty}") }
}

/// The first line of a statement of `function`, with the names that the whole function's text uses.
pub(super) fn quote(function: &Function, stmt: &Stmt) -> String {
    if let Stmt::Let(value, Op::Const(bits)) = *stmt {
        return literal(bits, function.types[value], None);
    }
    let printer = Printer::print(function, None);
    let start = printer.starts[&std::ptr::from_ref(stmt)];
    printer.text[start..].lines().next().unwrap_or_default().trim().to_owned()
}

#[derive(Clone, Copy, Default)]
enum Name {
    #[default]
    Undefined,
    Numbered(usize),
    Constant(u64),
}

struct Printer<'a> {
    function: &'a Function,
    /// Gives callees their names.
    program: Option<&'a Program>,
    names: SecondaryMap<Value, Name>,
    numbered: usize,
    /// Where each statement begins in `text`.
    starts: FxHashMap<*const Stmt, usize>,
    depth: usize,
    text: String,
}

impl<'a> Printer<'a> {
    fn print(function: &'a Function, program: Option<&'a Program>) -> Self {
        let mut printer = Self {
            function,
            program,
            names: SecondaryMap::new(),
            numbered: 0,
            starts: FxHashMap::default(),
            depth: 0,
            text: String::new(),
        };
        let export = if function.exported { "export " } else { "" };
        let params = printer.define_all(&function.params);
        let details = [
            function.result.map(|ty| format!(" -> {ty}")),
            (function.vector_bits != 0).then(|| format!(" vectors {}", function.vector_bits)),
            (function.variant != 0).then(|| format!(" variant {}", function.variant)),
        ];
        let details: String = details.into_iter().flatten().collect();
        printer.line(format!("{export}fn {}({params}){details} {{", quote_unless_word(&function.name)));
        for (slot, bytes) in &function.stack {
            printer.line(format!("  {slot} = [{bytes} bytes]"));
        }
        printer.block(&function.body, &[]);
        printer.line("}".into());
        printer
    }

    fn line(&mut self, line: String) {
        self.text += &format!("{:indent$}{line}\n", "", indent = 2 * self.depth);
    }

    fn define(&mut self, value: Value) -> String {
        self.names[value] = Name::Numbered(self.numbered);
        self.numbered += 1;
        format!("{}: {}", self.name(value), self.function.types[value])
    }

    fn define_all(&mut self, values: &[Value]) -> String {
        join(values.iter().map(|&value| self.define(value)))
    }

    /// What goes before a statement that defines `results`.
    fn assign(&mut self, results: &[Value]) -> String {
        if results.is_empty() { String::new() } else { self.define_all(results) + " = " }
    }

    fn operand(&self, value: Value, expected: Option<Type>) -> String {
        match self.names[value] {
            Name::Undefined => "undefined".into(),
            Name::Numbered(number) => format!("v{number}"),
            Name::Constant(bits) => literal(bits, self.function.types[value], expected),
        }
    }

    fn name(&self, value: Value) -> String {
        self.operand(value, None)
    }

    fn names(&self, values: &[Value]) -> String {
        join(values.iter().map(|&value| self.name(value)))
    }

    fn callee(&self, id: FuncId) -> String {
        let function = self.program.and_then(|program| program.functions.get(id));
        function.map_or_else(|| id.to_string(), |function| quote_unless_word(&function.name))
    }

    fn place(&self, address: Value, offset: i32) -> String {
        let offset = match offset {
            0 => String::new(),
            1.. => format!(" + {offset}"),
            _ => format!(" - {}", offset.unsigned_abs()),
        };
        format!("[{}{offset}]", self.name(address))
    }

    fn access(&self, verb: &str, access: &Access, index: Option<Value>) -> String {
        let index = index.map(|index| format!("[{}]", self.name(index))).unwrap_or_default();
        let mask = access.mask.map(|mask| format!(" if {}", self.name(mask))).unwrap_or_default();
        format!("{verb}.{} {}{index}{mask}", access.format, self.place(access.address, access.offset))
    }

    fn blocks(&self, verb: &str, blocks: &Blocks) -> String {
        let places = join(blocks.places.iter().map(|place| self.place(place.address, place.offset)));
        format!("{verb} {places} bytes {}", blocks.bytes)
    }

    fn op(&self, op: &Op, ty: Type) -> String {
        let listed = |name: &str| {
            let operands = op.operands();
            let types: Vec<Type> = operands.iter().map(|&operand| self.function.types[operand]).collect();
            let show =
                |(position, &operand)| self.operand(operand, expected_operand(name, ty, &types[..position]));
            format!("{name} {}", join(operands.iter().enumerate().map(show)))
        };
        match op {
            Op::Const(bits) => literal(*bits, ty, Some(ty)),
            Op::Lanes(lanes) => format!("[{}]", join(lanes.iter().map(|&bits| lane(bits, ty.elem)))),
            Op::Unary(kind, _) => listed(kind.keyword()),
            Op::Binary(kind, ..) => listed(kind.keyword()),
            Op::Compare(cond, ..) => listed(cond.keyword()),
            Op::Dot(dot, ..) => listed(&format!("dot.{}.{}.{}", dot.left, dot.right, dot.sum)),
            Op::Matrix(dot, ..) => listed(&format!("matrix.{}.{}.{}", dot.left, dot.right, dot.sum)),
            Op::Bytes(kind, ..) => listed(&format!("bytes.{}", kind.keyword())),
            Op::Libm(function, _) => listed(&format!("libm.{}", function.keyword())),
            Op::Fma(..) => listed("fma"),
            Op::Select(..) => listed("select"),
            Op::Convert(_) => listed("convert"),
            Op::PackBytes(Saturate::Unsigned, _) => listed("pack_bytes"),
            Op::PackBytes(Saturate::Signed, _) => listed("pack_signed_bytes"),
            Op::Narrow(saturate, ..) => listed(&format!("narrow.{}", saturate.keyword())),
            Op::Widen { high, signed, .. } => {
                let sign = if *signed { "" } else { "u" };
                let half = if *high { "high" } else { "low" };
                listed(&format!("{sign}widen_{half}"))
            }
            Op::Bitcast(_) => listed("bitcast"),
            Op::Splat(_) => listed("splat"),
            Op::Extract(_, lane) => format!("{} lane {lane}", listed("extract")),
            Op::Insert(_, _, lane) => format!("{} lane {lane}", listed("insert")),
            Op::Shuffle(_, _, lanes) => format!("{} lanes {lanes:?}", listed("shuffle")),
            Op::Permute(..) => listed("permute"),
            Op::MaskBits(_) => listed("mask_bits"),
            Op::FirstLanes(_) => listed("first_lanes"),
            Op::Offset(..) => listed("offset"),
            Op::PointerToInt(_) => listed("ptr_to_int"),
            Op::IntToPointer(_) => listed("int_to_ptr"),
            Op::LoadPointer { address, offset } => format!("load.ptr {}", self.place(*address, *offset)),
            Op::Load(access) => self.access("load", access, None),
            Op::LoadSplat(access) => self.access("load_splat", access, None),
            Op::LoadChannel(access, channel) => {
                format!(
                    "{} channel {} of {}",
                    self.access("load_channel", access, None),
                    channel.index,
                    channel.count
                )
            }
            Op::LoadBlocks(blocks) => self.blocks("load_blocks", blocks),
            Op::Gather(access, index) => self.access("gather", access, Some(*index)),
            Op::StackAddress(slot) => format!("address {slot}"),
            Op::DataAddress(data) => format!("address {data}"),
            Op::WeightsAddress => "address weights".into(),
            Op::MissingFeature(variant) => format!("missing_feature {variant}"),
        }
    }

    fn carried(&mut self, carried: &Carried) -> String {
        let pair = |(&param, &init): (&Value, &Value)| {
            format!("{} = {}", self.define(param), self.operand(init, Some(self.function.types[param])))
        };
        let pairs = join(carried.params.iter().zip(&carried.inits).map(pair));
        if pairs.is_empty() { pairs } else { format!(" carry({pairs})") }
    }

    /// `results` are those of the statement that owns the block.
    fn block(&mut self, block: &Block, results: &[Value]) {
        self.depth += 1;
        block.stmts.iter().for_each(|stmt| self.stmt(stmt));
        if !block.yields.is_empty() {
            let expected = |position: usize| results.get(position).map(|&result| self.function.types[result]);
            let yields = block
                .yields
                .iter()
                .enumerate()
                .map(|(position, &value)| self.operand(value, expected(position)));
            self.line(format!("yield {}", join(yields)));
        }
        self.depth -= 1;
    }

    fn stmt(&mut self, stmt: &Stmt) {
        self.starts.insert(stmt, self.text.len());
        let last_line = match stmt {
            Stmt::Let(value, Op::Const(bits)) => {
                self.names[*value] = Name::Constant(*bits);
                return;
            }
            Stmt::Let(value, op) => {
                let text = self.op(op, self.function.types[*value]);
                format!("{} = {text}", self.define(*value))
            }
            Stmt::Store(access, value) => {
                format!("{} <- {}", self.access("store", access, None), self.name(*value))
            }
            Stmt::StoreBlocks(blocks, value) => {
                format!("{} <- {}", self.blocks("store_blocks", blocks), self.name(*value))
            }
            Stmt::StoreChannels(access, values) => {
                format!("{} <- {}", self.access("store_channels", access, None), self.names(values))
            }
            Stmt::StorePointer { address, offset, value } => {
                format!("store.ptr {} <- {}", self.place(*address, *offset), self.name(*value))
            }
            Stmt::Prefetch { address, offset, level } => {
                format!("prefetch.{} {}", level.keyword(), self.place(*address, *offset))
            }
            Stmt::For { index, start, end, step, carried, body } => {
                let results = self.assign(&carried.results);
                self.define(*index);
                let range = format!("{} in {}..{}", self.name(*index), self.name(*start), self.name(*end));
                let step = if *step == 1 { String::new() } else { format!(" step {step}") };
                let carry = self.carried(carried);
                self.line(format!("{results}for {range}{step}{carry} {{"));
                self.block(body, &carried.results);
                "}".into()
            }
            Stmt::Repeat { carried, body, again } => {
                let results = self.assign(&carried.results);
                let carry = self.carried(carried);
                self.line(format!("{results}repeat{carry} {{"));
                self.block(body, &carried.results);
                format!("}} while {}", self.name(*again))
            }
            Stmt::If { cond, then, otherwise, results } => {
                let assigned = self.assign(results);
                self.line(format!("{assigned}if {} {{", self.name(*cond)));
                self.block(then, results);
                let is_constant = |stmt: &Stmt| matches!(stmt, Stmt::Let(_, Op::Const(_)));
                if !otherwise.yields.is_empty() || !otherwise.stmts.iter().all(is_constant) {
                    self.line("} else {".into());
                    self.block(otherwise, results);
                }
                "}".into()
            }
            Stmt::Call { callee, args, result } => {
                format!(
                    "{}call {}({})",
                    self.assign(result.as_slice()),
                    self.callee(*callee),
                    self.names(args)
                )
            }
            Stmt::Callback { address, args } => {
                format!("call *{}({})", self.name(*address), self.names(args))
            }
            Stmt::Parallel { executor, tasks, task, closure } => {
                let [executor, tasks, closure] = [executor, tasks, closure].map(|&value| self.name(value));
                format!("parallel {}({closure}) times {tasks} on {executor}", self.callee(*task))
            }
            Stmt::Return(None) => "return".into(),
            Stmt::Return(Some(value)) => format!("return {}", self.operand(*value, self.function.result)),
        };
        self.line(last_line);
    }
}
