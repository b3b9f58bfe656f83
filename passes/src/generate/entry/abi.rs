//! Reads and writes the structs of the C interface, at the places that their [`Layout`] gives.

use olc_ir::DType;
use olc_ir::kernel::{Access, Binary, Builder, Cond, Elem, Type, Value};
use olc_runtime::layout::{BufferLayout, Field, Kind, Layout};

/// The arguments of `NAME_run`.
#[derive(Clone, Copy)]
pub struct RunArguments {
    pub inputs: Value,
    pub outputs: Value,
    pub workspace: Value,
    pub context: Value,
}

impl RunArguments {
    /// Starts a function with the signature of `NAME_run`.
    pub fn begin(name: String) -> (Builder, Self) {
        let b = Builder::new(name, &[Type::PTR; 4], Some(Type::I32));
        let [inputs, outputs, workspace, context] = [0, 1, 2, 3].map(|position| b.param(position));
        (b, Self { inputs, outputs, workspace, context })
    }

    pub fn to_vec(self) -> Vec<Value> {
        vec![self.inputs, self.outputs, self.workspace, self.context]
    }
}

/// A struct of the C interface, which lies `offset` bytes past `address`.
#[derive(Clone, Copy)]
pub struct Record {
    pub address: Value,
    pub offset: i32,
}

impl Record {
    pub fn at(address: Value) -> Self {
        Self { address, offset: 0 }
    }

    /// The struct that lies `bytes` further on.
    pub fn skip(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes as i32, ..self }
    }

    /// Where a field of integers lies.
    pub fn access(self, field: Field) -> Access {
        let format = if field.bytes == 4 { DType::I32 } else { DType::I64 };
        Access::new(format, self.address, self.skip(field.offset).offset)
    }

    /// A `size_t` is given as an `I64`, whatever its size.
    pub fn get(self, b: &mut Builder, field: Field) -> Value {
        if field.kind == Kind::Pointer {
            return b.load_pointer(self.address, self.skip(field.offset).offset);
        }
        let value = b.load(self.access(field), 1);
        if !is_narrow_size(field) {
            return value;
        }
        let wide = b.convert(value, Elem::I64);
        b.binary_imm(Binary::And, wide, u32::MAX.into())
    }

    /// A size that its field cannot hold becomes the greatest that it can, which no buffer has.
    pub fn set(self, b: &mut Builder, field: Field, mut value: Value) {
        if field.kind == Kind::Pointer {
            return b.store_pointer(self.address, self.skip(field.offset).offset, value);
        }
        if is_narrow_size(field) {
            let limited = b.binary_imm(Binary::Min, value, u32::MAX.into());
            value = b.convert(limited, Elem::I32);
        }
        b.store(self.access(field), value);
    }

    /// Whether an `olc_buffer` has fewer than `bytes`. One with no data has none.
    pub fn is_short(self, b: &mut Builder, layout: &BufferLayout, bytes: Value) -> Value {
        let data = self.get(b, layout.data);
        let capacity = self.get(b, layout.capacity);
        let is_null = b.is_null(data);
        let none = b.index(0);
        let capacity = b.select(is_null, none, capacity);
        b.compare(Cond::ULt, capacity, bytes)
    }
}

fn is_narrow_size(field: Field) -> bool {
    field.kind == Kind::Unsigned && field.bytes == 4
}

/// A field of the context. It is zero or null if the caller's context is null, or too old to have it.
pub fn context_field(b: &mut Builder, layout: &Layout, context: Value, field: Field) -> Value {
    let record = Record::at(context);
    let zero = b.index(0);
    let default = if field.kind == Kind::Pointer { b.null() } else { zero };
    let is_given = b.is_not_null(context);
    let size = b.if_else(is_given, |b| vec![record.get(b, layout.context.size)], |_| vec![zero])[0];
    let is_lacking = b.compare_imm(Cond::ULt, size, (field.offset + field.bytes) as i64);
    b.if_else(is_lacking, |_| vec![default], |b| vec![record.get(b, field)])[0]
}
