//! An entry point that is being written: its arguments, its ways to fail, and sizes that cannot overflow.

use olc_ir::graph::{Failure, Graph, Port};
use olc_ir::kernel::{Binary, Cond, Elem, Stmt, Type, Unary, Value};
use olc_ir::{Atom, Expr, Func};
use olc_runtime::layout::{Field, Layout};

use super::abi::{Record, RunArguments, context_field};
use super::frame::Frame;
use super::module::Module;
use crate::generate::index::Code;
use crate::generate::status;

/// No system gives a process more bits of address.
const MAX_ADDRESS_BITS: usize = 47;

pub struct Entry<'a> {
    pub code: Code,
    pub graph: &'a Graph,
    pub module: &'a mut Module,
    pub layout: Layout,
    pub arguments: RunArguments,
    pub frame: Frame,
    /// The status of a run whose sizes no memory holds.
    too_large: i64,
}

impl<'a> Entry<'a> {
    pub fn new(name: String, module: &'a mut Module, graph: &'a Graph) -> Self {
        let (mut b, arguments) = RunArguments::begin(name);
        let frame = Frame::new(&mut b);
        let too_large =
            module.messages.add("the inputs' shapes or values make a tensor too large for any memory");
        Self { code: Code::new(b), graph, layout: module.layout, module, arguments, frame, too_large }
    }

    /// The `olc_tensor` of an input.
    pub fn input(&self, position: usize) -> Record {
        Record::at(self.arguments.inputs).skip(position * self.layout.tensor.bytes)
    }

    pub fn output(&self, position: usize) -> Record {
        Record::at(self.arguments.outputs).skip(position * self.layout.tensor.bytes)
    }

    /// The `olc_buffer` of an `olc_tensor`.
    pub fn buffer_of(&self, tensor: Record) -> Record {
        tensor.skip(self.layout.tensor.buffer.offset)
    }

    /// A pointer to the elements of an `olc_tensor`.
    pub fn data_of(&mut self, tensor: Record) -> Value {
        self.get(self.buffer_of(tensor), self.layout.buffer.data)
    }

    /// The `olc_buffer` of the workspace.
    pub fn workspace(&self) -> Record {
        Record::at(self.arguments.workspace)
    }

    pub fn get(&mut self, record: Record, field: Field) -> Value {
        record.get(&mut self.code.b, field)
    }

    pub fn set(&mut self, record: Record, field: Field, value: Value) {
        record.set(&mut self.code.b, field, value);
    }

    pub fn is_short(&mut self, buffer: Record, bytes: Value) -> Value {
        buffer.is_short(&mut self.code.b, &self.layout.buffer, bytes)
    }

    pub fn context(&mut self, field: Field) -> Value {
        context_field(&mut self.code.b, &self.layout, self.arguments.context, field)
    }

    /// Runs what `body` writes only if `cond` holds.
    pub fn when(&mut self, cond: Value, body: impl FnOnce(&mut Self)) {
        self.code.b.begin_block();
        body(self);
        self.code.b.end_when(cond);
    }

    pub fn return_if(&mut self, cond: Value, status: i64) {
        self.code.b.when(cond, |b| {
            let status = b.int(Type::I32, status);
            b.push(Stmt::Return(Some(status)));
        });
    }

    /// Returns the status that the run then ends with.
    pub fn fail_if(&mut self, cond: Value, message: impl Into<String>) -> i64 {
        let status = self.module.messages.add(message);
        self.return_if(cond, status);
        status
    }

    /// Ends the run unless all of `holds` are at least zero.
    pub fn assert(&mut self, holds: &[Expr], failure: Failure) {
        self.code.forget();
        let holds = self.code.all_hold(holds);
        let fails = self.code.b.unary(Unary::Not, holds);
        self.return_if(fails, status::of_failure(failure));
    }

    /// The size of an input or an output, in bytes.
    pub fn size_of(&mut self, port: &Port) -> Value {
        let info = &self.graph.values[port.value];
        self.size(&(info.count() * info.dtype.bytes()))
    }

    /// A size in bytes. The run fails if it is more than any memory holds, as it may then have overflowed.
    pub fn size(&mut self, bytes: &Expr) -> Value {
        self.code.forget();
        if bytes.as_const().is_none() {
            let address_bits = MAX_ADDRESS_BITS.min(8 * self.layout.buffer.data.bytes);
            let rough = self.roughly(bytes);
            let b = &mut self.code.b;
            let rough = b.unary(Unary::Abs, rough);
            let limit = b.float(Type::F64, (1u64 << address_bits) as f64);
            let is_huge = b.compare(Cond::Lt, limit, rough);
            self.return_if(is_huge, self.too_large);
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
                        let dividend = self.roughly(&args.0);
                        let divisor = self.roughly(&args.1);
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
}
