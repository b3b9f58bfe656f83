//! The part of the entry point that speaks the C interface: it checks the caller's arguments and answers size queries.

use olc_ir::graph::Port;
use olc_ir::kernel::{Access, Binary, Cond, Elem, Op, Stmt, Type, Unary, Value, WeightsHeader};
use olc_ir::{Atom, DType, Expr, Func, Machine};

use super::entry::Entry;
use super::status;

/// Byte offsets in the structs of `olc_abi.h`.
pub mod field {
    pub const DATA: i32 = 0;
    pub const CAPACITY: i32 = 8;
    pub const NEEDED: i32 = 16;
    pub const DTYPE: i32 = 24;
    pub const RANK: i32 = 28;
    pub const SHAPE: i32 = 32;
    pub const TENSOR: i32 = 96;
    pub const CONTEXT_EXECUTOR: i32 = 8;
    pub const CONTEXT_WEIGHTS: i32 = 16;
    pub const CONTEXT_WEIGHTS_SIZE: i32 = 24;
    pub const CONTEXT_SEED: i32 = 32;
    pub const WORKERS: i32 = 0;
}

/// A struct that starts with an `olc_buffer`.
#[derive(Clone, Copy)]
pub struct Record {
    pub address: Value,
    pub offset: i32,
}

impl Record {
    fn at(self, field: i32, format: DType) -> Access {
        Access::new(format, self.address, self.offset + field)
    }
}

impl Entry<'_> {
    pub fn input(&self, position: usize) -> Record {
        Record { address: self.code.b.param(0), offset: position as i32 * field::TENSOR }
    }

    pub fn output(&self, position: usize) -> Record {
        Record { address: self.code.b.param(1), offset: position as i32 * field::TENSOR }
    }

    pub fn workspace(&self) -> Record {
        Record { address: self.code.b.param(2), offset: 0 }
    }

    pub fn get(&mut self, record: Record, field: i32) -> Value {
        self.code.b.load(record.at(field, DType::I64), 1)
    }

    pub fn set(&mut self, record: Record, field: i32, value: Value) {
        self.code.b.store(record.at(field, self.code.b.ty(value).elem.dtype()), value);
    }

    pub fn return_if(&mut self, cond: Value, status: i64) {
        self.code.b.when(cond, |b| {
            let status = b.int(Type::I32, status);
            b.push(Stmt::Return(Some(status)));
        });
    }

    pub fn fail_if(&mut self, cond: Value, message: impl Into<String>) {
        let status = self.module.messages.add(message);
        self.return_if(cond, status);
    }

    pub fn check_processor(&mut self) {
        if self.options.features.is_empty() {
            return;
        }
        let missing = self.code.b.op(Op::MissingFeature(self.variant), Type::I32);
        for (feature, number) in self.options.features.iter().zip(1..) {
            let lacks = self.code.b.compare_imm(Cond::Eq, missing, number);
            self.fail_if(lacks, format!("this processor lacks {feature}, which the model was compiled for"));
        }
    }

    /// The address of the weights. Those in a file must have the size and the header that are expected.
    pub fn find_weights(&mut self) -> Value {
        let Some((header, table)) = self.module.weights_header else {
            return self.code.b.op(Op::WeightsAddress, Type::I64);
        };
        let [file, size] =
            [field::CONTEXT_WEIGHTS, field::CONTEXT_WEIGHTS_SIZE].map(|field| self.context(field));
        let missing = self.code.b.compare_imm(Cond::Eq, file, 0);
        self.fail_if(
            missing,
            "the model needs its weights file: map it, and pass it in the context's `weights`",
        );
        let excess = self.code.b.binary_imm(Binary::And, file, Machine::CACHE_LINE as i64 - 1);
        let misaligned = self.code.b.compare_imm(Cond::Ne, excess, 0);
        self.fail_if(misaligned, "the weights must lie at a multiple of 64 bytes, as a mapped file does");

        let bytes = header.file_size();
        let short = format!("the weights file is cut short: it must have {bytes} bytes");
        let headless = self.code.b.compare_imm(Cond::ULt, size, WeightsHeader::BYTES as i64);
        self.fail_if(headless, &short);
        let expected = self.code.b.op(Op::DataAddress(table), Type::I64);
        for offset in (0..WeightsHeader::BYTES).step_by(8) {
            let b = &mut self.code.b;
            let [got, wanted] =
                [file, expected].map(|at| b.load(Access::new(DType::I64, at, offset as i32), 1));
            let differs = b.compare(Cond::Ne, got, wanted);
            let problem = match offset {
                0 => "the weights are not a file that olc wrote",
                WeightsHeader::VERSION_AT => {
                    "the weights file has another version of the format than this code reads"
                }
                _ => {
                    "the weights file belongs to another model or compilation: use the one written with this code"
                }
            };
            self.fail_if(differs, problem);
        }
        let exact = self.code.b.index(bytes as i64);
        let long = format!("the weights file is too long: `weights_size` must be {bytes}");
        for (low, high, problem) in [(size, exact, short), (exact, size, long)] {
            let wrong = self.code.b.compare(Cond::ULt, low, high);
            self.fail_if(wrong, problem);
        }
        self.code.b.binary_imm(Binary::Add, file, WeightsHeader::WEIGHTS_AT as i64)
    }

    /// A field of the context, or zero if the caller's context is null or too old to have it.
    pub fn context(&mut self, field: i32) -> Value {
        let b = &mut self.code.b;
        let (context, zero) = (b.param(3), b.index(0));
        let given = b.compare_imm(Cond::Ne, context, 0);
        let size =
            b.if_else(given, |b| vec![b.load(Access::new(DType::I64, context, 0), 1)], |_| vec![zero])[0];
        let lacks = b.compare_imm(Cond::ULt, size, i64::from(field) + 8);
        b.if_else(lacks, |_| vec![zero], |b| vec![b.load(Access::new(DType::I64, context, field), 1)])[0]
    }

    /// Checks the type and shape of each input, and defines the symbols for its open sizes.
    pub fn check_inputs(&mut self) {
        let graph = self.graph;
        for (n, what, wanted) in [
            (0, "inputs", !graph.inputs.is_empty()),
            (1, "outputs", !graph.outputs.is_empty()),
            (2, "workspace", true),
        ] {
            if wanted {
                let null = self.code.b.compare_imm(Cond::Eq, self.code.b.param(n), 0);
                self.fail_if(null, format!("the `{what}` argument is NULL"));
            }
        }
        for (position, port) in graph.inputs.iter().enumerate() {
            let (record, name, shape) = (self.input(position), &port.name, graph.describe_shape(&port.shape));
            let fixed = [
                (
                    field::DTYPE,
                    i64::from(port.code),
                    format!("the wrong element type: it must be ONNX type {}", port.code),
                ),
                (field::RANK, port.shape.len() as i64, format!("the wrong rank: its shape must be {shape}")),
            ];
            for (field, wanted, problem) in fixed {
                let given = self.code.b.load(record.at(field, DType::I32), 1);
                let wrong = self.code.b.compare_imm(Cond::Ne, given, wanted);
                self.fail_if(wrong, format!("input \"{name}\" has {problem}"));
            }
            for (axis, size) in port.shape.iter().enumerate() {
                let given = self.get(record, field::SHAPE + 8 * axis as i32);
                let (wrong, rule) = match size.as_sym() {
                    Some(sym) if !self.code.is_bound(sym) => {
                        self.code.bind(sym, given);
                        (self.code.b.compare_imm(Cond::Lt, given, 0), ", with no size negative")
                    }
                    sym => {
                        let wanted = self.code.value(size);
                        (
                            self.code.b.compare(Cond::Ne, given, wanted),
                            sym.map_or("", |_| ", with one size for each name in all inputs"),
                        )
                    }
                };
                self.fail_if(
                    wrong,
                    format!(
                        "input \"{name}\" has the wrong size on axis {axis}: its shape must be {shape}{rule}"
                    ),
                );
            }
        }
    }

    pub fn bytes(&self, port: &Port) -> Expr {
        self.graph.values[port.value].count() * self.graph.values[port.value].dtype.bytes()
    }

    /// A size in bytes. The run fails if it is more than any memory holds, as it may then have overflowed.
    pub fn size(&mut self, bytes: &Expr) -> Value {
        if bytes.as_const().is_none() {
            let rough = self.roughly(bytes);
            let b = &mut self.code.b;
            let (rough, limit) = (b.unary(Unary::Abs, rough), b.float(Type::F64, (1u64 << 47) as f64));
            let huge = b.compare(Cond::Lt, limit, rough);
            self.return_if(huge, self.too_large);
        }
        self.code.value(bytes)
    }

    /// An expression in floating point, where it cannot wrap.
    fn roughly(&mut self, expr: &Expr) -> Value {
        let mut sum = self.code.b.float(Type::F64, expr.offset() as f64);
        for term in expr.terms() {
            let mut product = self.code.b.float(Type::F64, term.coefficient as f64);
            for atom in &term.atoms {
                let factor = match atom {
                    Atom::Call(Func::Div, args) if args.1.as_const().is_some() => {
                        let (dividend, divisor) = (self.roughly(&args.0), self.roughly(&args.1));
                        self.code.b.binary(Binary::Div, dividend, divisor)
                    }
                    _ => {
                        let exact = self.code.value(&atom.clone().into());
                        self.code.b.convert(exact, Elem::F64)
                    }
                };
                product = self.code.b.mul(product, factor);
            }
            sum = self.code.b.add(sum, product);
        }
        sum
    }

    /// Whether a buffer has fewer than `bytes`. One with no data has none.
    fn is_short(&mut self, record: Record, bytes: Value) -> Value {
        let (data, capacity) = (self.get(record, field::DATA), self.get(record, field::CAPACITY));
        let b = &mut self.code.b;
        let null = b.compare_imm(Cond::Eq, data, 0);
        let capacity = b.select(null, data, capacity);
        b.compare(Cond::ULt, capacity, bytes)
    }

    /// Describes the outputs whose sizes `known` accepts and gives the rest a `needed` of 0. Asks for
    /// larger buffers if any of those, or the workspace, is too small.
    pub fn ask_for_room(&mut self, workspace: Value, known: impl Fn(&Port) -> bool) {
        self.set(self.workspace(), field::NEEDED, workspace);
        let mut short = self.is_short(self.workspace(), workspace);
        for (position, port) in self.graph.outputs.iter().enumerate() {
            let record = self.output(position);
            let needed = if known(port) { self.size(&self.bytes(port)) } else { self.code.b.index(0) };
            self.set(record, field::NEEDED, needed);
            for (field, number) in
                [(field::DTYPE, i64::from(port.code)), (field::RANK, port.shape.len() as i64)]
            {
                let number = self.code.b.int(Type::I32, number);
                self.set(record, field, number);
            }
            for (axis, size) in port.shape.iter().enumerate() {
                let size = if known(port) { self.code.value(size) } else { needed };
                self.set(record, field::SHAPE + 8 * axis as i32, size);
            }
            let this = self.is_short(record, needed);
            short = self.code.b.binary(Binary::Or, short, this);
        }
        self.return_if(short, status::GROW);
    }

    pub fn check_input_buffers(&mut self) {
        for (position, port) in self.graph.inputs.iter().enumerate() {
            let bytes = self.size(&self.bytes(port));
            let short = self.is_short(self.input(position), bytes);
            self.fail_if(
                short,
                format!("input \"{}\" has a buffer that is too small for its shape", port.name),
            );
        }
    }
}
