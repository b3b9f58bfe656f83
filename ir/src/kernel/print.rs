//! The text form of the kernel IR. Constants appear where they are used, and values are numbered in order.

use std::fmt::{self, Debug, Display, Formatter};

use rustc_hash::FxHashMap;

use super::{Access, Block, Carried, Elem, Function, Op, Program, Stmt, Type, Value};

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.elem.dtype())?;
        if self.is_vector() { write!(f, "x{}", self.lanes) } else { Ok(()) }
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&Printer::print(self, None).text)
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (id, bytes) in &self.data {
            writeln!(f, "{id} = {}", describe_data(bytes))?;
        }
        for (position, function) in self.functions.values().enumerate() {
            let gap = if position > 0 || !self.data.is_empty() { "\n" } else { "" };
            write!(f, "{gap}{}", Printer::print(function, Some(self)).text)?;
        }
        Ok(())
    }
}

/// Text in quotes, or else the size of a table.
fn describe_data(bytes: &[u8]) -> String {
    match bytes.strip_suffix(&[0]).map(str::from_utf8) {
        Some(Ok(text)) if !text.contains(char::is_control) => format!("{text:?}"),
        _ => format!("[{} bytes]", bytes.len()),
    }
}

fn literal(bits: u64, elem: Elem) -> String {
    let integer = |number: i64| match number.unsigned_abs() < 1 << 22 {
        true => number.to_string(),
        false => format!("{bits:#x}"),
    };
    match elem {
        Elem::Bool => (bits != 0).to_string(),
        Elem::I32 => integer(i64::from(bits as i32)),
        Elem::I64 => integer(bits as i64),
        Elem::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        Elem::F64 => format!("{:?}", f64::from_bits(bits)),
    }
}

fn mnemonic(kind: impl Debug) -> String {
    format!("{kind:?}").to_lowercase()
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// The first line of a statement of `function`, with the names that the whole function's text uses.
pub(super) fn quote(function: &Function, stmt: &Stmt) -> String {
    let printer = Printer::print(function, None);
    let start = printer.starts[&std::ptr::from_ref(stmt)];
    let line = match stmt {
        Stmt::Let(value, Op::Const(_)) => &printer.names[value],
        _ => printer.text[start..].lines().next().unwrap_or_default(),
    };
    line.trim().to_owned()
}

struct Printer<'a> {
    function: &'a Function,
    /// Gives callees their names.
    program: Option<&'a Program>,
    names: FxHashMap<Value, String>,
    numbered: usize,
    /// Where each statement begins in `text`.
    starts: FxHashMap<*const Stmt, usize>,
    depth: usize,
    text: String,
}

impl<'a> Printer<'a> {
    fn print(function: &'a Function, program: Option<&'a Program>) -> Self {
        let (names, starts, text) = Default::default();
        let mut printer = Self { function, program, names, numbered: 0, starts, depth: 0, text };
        let export = if function.exported { "export " } else { "" };
        let params = printer.define_all(&function.params);
        let result = function.result.map(|ty| format!(" -> {ty}")).unwrap_or_default();
        printer.line(format!("{export}fn {}({params}){result} {{", function.name));
        for (slot, bytes) in &function.stack {
            printer.line(format!("  {slot} = [{bytes} bytes]"));
        }
        printer.block(&function.body);
        printer.line("}".into());
        printer
    }

    fn line(&mut self, line: String) {
        self.text += &format!("{:indent$}{line}\n", "", indent = 2 * self.depth);
    }

    fn define(&mut self, value: Value) -> String {
        let name = format!("v{}", self.numbered);
        self.numbered += 1;
        self.names.insert(value, name.clone());
        format!("{name}: {}", self.function.types[value])
    }

    fn define_all(&mut self, values: &[Value]) -> String {
        list(values.iter().map(|&value| self.define(value)))
    }

    /// What goes before a statement that defines `results`.
    fn assign(&mut self, results: &[Value]) -> String {
        if results.is_empty() { String::new() } else { self.define_all(results) + " = " }
    }

    fn name(&self, value: Value) -> String {
        self.names.get(&value).cloned().unwrap_or_else(|| "undefined".into())
    }

    fn names(&self, values: &[Value]) -> String {
        list(values.iter().map(|&value| self.name(value)))
    }

    fn callee(&self, id: super::FuncId) -> String {
        let function = self.program.and_then(|program| program.functions.get(id));
        function.map_or_else(|| id.to_string(), |function| function.name.clone())
    }

    fn place(&self, address: Value, offset: i32, index: Option<Value>) -> String {
        let offset = match offset {
            0 => String::new(),
            1.. => format!(" + {offset}"),
            _ => format!(" - {}", offset.unsigned_abs()),
        };
        let index = index.map(|index| format!("[{}]", self.name(index))).unwrap_or_default();
        format!("[{}{offset}]{index}", self.name(address))
    }

    fn access(&self, verb: &str, access: &Access, index: Option<Value>) -> String {
        let mask = access.mask.map(|mask| format!(" if {}", self.name(mask))).unwrap_or_default();
        format!("{verb}.{} {}{mask}", access.format, self.place(access.address, access.offset, index))
    }

    fn op(&self, op: &Op, elem: Elem) -> String {
        let operands = self.names(&op.operands());
        match op {
            Op::Const(bits) => literal(*bits, elem),
            Op::Lanes(lanes) => format!("[{}]", list(lanes.iter().map(|&bits| literal(bits, elem)))),
            Op::Unary(kind, _) => format!("{} {operands}", mnemonic(kind)),
            Op::Binary(kind, ..) => format!("{} {operands}", mnemonic(kind)),
            Op::Compare(cond, ..) => format!("{} {operands}", mnemonic(cond)),
            Op::Dot(kind, ..) => format!("dot.{} {operands}", mnemonic(kind)),
            Op::Libm(function, _) => format!("libm.{} {operands}", function.symbol()),
            Op::Fma(..) => format!("fma {operands}"),
            Op::Select(..) => format!("select {operands}"),
            Op::Convert(_) => format!("convert {operands}"),
            Op::Bitcast(_) => format!("bitcast {operands}"),
            Op::Splat(_) => format!("splat {operands}"),
            Op::Extract(_, lane) => format!("extract {operands}, lane {lane}"),
            Op::Insert(_, _, lane) => format!("insert {operands}, lane {lane}"),
            Op::Shuffle(_, _, lanes) => format!("shuffle {operands}, {lanes:?}"),
            Op::Permute(..) => format!("permute {operands}"),
            Op::MaskBits(_) => format!("mask_bits {operands}"),
            Op::FirstLanes(_) => format!("first_lanes {operands}"),
            Op::Load(access) => self.access("load", access, None),
            Op::LoadSplat(access) => self.access("load_splat", access, None),
            Op::Gather(access, index) => self.access("gather", access, Some(*index)),
            Op::StackAddress(slot) => format!("address {slot}"),
            Op::DataAddress(data) => format!("address {data}"),
            Op::WeightsAddress => "address weights".into(),
            Op::MissingFeature(variant) => format!("missing_feature {variant}"),
        }
    }

    fn carried(&mut self, carried: &Carried) -> String {
        let pairs = carried.params.iter().zip(&carried.inits);
        let pairs =
            list(pairs.map(|(&param, &init)| format!("{} = {}", self.define(param), self.name(init))));
        if pairs.is_empty() { pairs } else { format!(" carry({pairs})") }
    }

    fn block(&mut self, block: &Block) {
        self.depth += 1;
        block.stmts.iter().for_each(|stmt| self.stmt(stmt));
        if !block.yields.is_empty() {
            self.line(format!("yield {}", self.names(&block.yields)));
        }
        self.depth -= 1;
    }

    fn stmt(&mut self, stmt: &Stmt) {
        self.starts.insert(stmt, self.text.len());
        let last_line = match stmt {
            Stmt::Let(value, op) => {
                let text = self.op(op, self.function.types[*value].elem);
                if let Op::Const(_) = op {
                    self.names.insert(*value, text);
                    return;
                }
                format!("{} = {text}", self.define(*value))
            }
            Stmt::Store(access, value) => {
                format!("{} <- {}", self.access("store", access, None), self.name(*value))
            }
            Stmt::Prefetch { address, offset, level } => {
                format!("prefetch.{} {}", mnemonic(level), self.place(*address, *offset, None))
            }
            Stmt::For { index, start, end, step, carried, body } => {
                let results = self.assign(&carried.results);
                self.define(*index);
                let range = format!("{} in {}..{}", self.name(*index), self.name(*start), self.name(*end));
                let step = if *step == 1 { String::new() } else { format!(" step {step}") };
                let carried = self.carried(carried);
                self.line(format!("{results}for {range}{step}{carried} {{"));
                self.block(body);
                "}".into()
            }
            Stmt::Repeat { carried, body, again } => {
                let (results, carried) = (self.assign(&carried.results), self.carried(carried));
                self.line(format!("{results}repeat{carried} {{"));
                self.block(body);
                format!("}} while {}", self.name(*again))
            }
            Stmt::If { cond, then, otherwise, results } => {
                let results = self.assign(results);
                self.line(format!("{results}if {} {{", self.name(*cond)));
                self.block(then);
                if *otherwise != Block::default() {
                    self.line("} else {".into());
                    self.block(otherwise);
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
            Stmt::Parallel { executor, tasks, task, closure } => {
                let [executor, tasks, closure] = [executor, tasks, closure].map(|&value| self.name(value));
                format!("parallel {}({closure}) times {tasks} on {executor}", self.callee(*task))
            }
            Stmt::Return(None) => "return".into(),
            Stmt::Return(Some(value)) => format!("return {}", self.name(*value)),
        };
        self.line(last_line);
    }
}
