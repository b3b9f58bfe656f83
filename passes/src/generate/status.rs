//! The statuses that a run can return, and `NAME_message`.

use olc_ir::DType;
use olc_ir::graph::{Failure, Graph};
use olc_ir::kernel::{Access, Binary, Builder, Cond, Elem, Function, Op, Program, Stmt, Type};
use rustc_hash::FxHashMap;

pub const OK: i64 = 0;
pub const GROW: i64 = 1;
const UNKNOWN: i64 = 2;

/// The graph's failures follow the fixed statuses, so that a kernel can name one by itself.
pub fn of_failure(failure: Failure) -> i64 {
    UNKNOWN + 1 + i64::from(failure.as_u32())
}

/// The text of each status.
pub struct Messages {
    texts: Vec<String>,
    /// The statuses that entry points have added, which all variants share.
    added: FxHashMap<String, i64>,
}

impl Messages {
    pub fn new(graph: &Graph) -> Self {
        let fixed = [
            "success",
            "a buffer is too small: enlarge each to its `needed`, and call again",
            "not a status of this model",
        ];
        let texts = fixed.into_iter().map(String::from).chain(graph.failures.values().cloned()).collect();
        Self { texts, added: FxHashMap::default() }
    }

    pub fn add(&mut self, message: impl Into<String>) -> i64 {
        *self.added.entry(message.into()).or_insert_with_key(|message| {
            self.texts.push(message.clone());
            self.texts.len() as i64 - 1
        })
    }

    /// `NAME_message`, which reads a table of offsets that the texts follow.
    pub fn function(&self, name: String, program: &mut Program) -> Function {
        let (mut table, mut texts) = (Vec::new(), Vec::new());
        for message in &self.texts {
            table.extend(((4 * self.texts.len() + texts.len()) as u32).to_le_bytes());
            texts.extend(message.replace('\0', "\\0").bytes().chain([0]));
        }
        let mut b = Builder::new(name, &[Type::I32], Some(Type::I64));
        let (status, unknown) = (b.convert(b.param(0), Elem::I64), b.index(UNKNOWN));
        let known = b.compare_imm(Cond::ULt, status, self.texts.len() as i64);
        let (base, entry) = (
            b.op(Op::DataAddress(program.data.push([table, texts].concat())), Type::I64),
            b.select(known, status, unknown),
        );
        let entry = b.binary_imm(Binary::Mul, entry, 4);
        let entry = b.add(base, entry);
        let offset = b.load(Access::new(DType::I32, entry, 0), 1);
        let offset = b.convert(offset, Elem::I64);
        let text = b.add(base, offset);
        b.push(Stmt::Return(Some(text)));
        Function { exported: true, ..b.finish() }
    }
}
