//! The text of each status, and `NAME_message`.

use olc_ir::DType;
use olc_ir::graph::Graph;
use olc_ir::kernel::{Access, Binary, Builder, Cond, Elem, Function, Op, Program, Stmt, Type};
use rustc_hash::FxHashMap;

use crate::generate::status;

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

    /// The status that has this text.
    pub fn add(&mut self, message: impl Into<String>) -> i64 {
        *self.added.entry(message.into()).or_insert_with_key(|message| {
            self.texts.push(message.clone());
            self.texts.len() as i64 - 1
        })
    }

    /// `NAME_message`, which reads a table of offsets that the texts follow.
    pub fn function(&self, name: String, program: &mut Program) -> Function {
        const ENTRY_BYTES: usize = size_of::<u32>();
        let mut table = Vec::new();
        let mut texts = Vec::new();
        for message in &self.texts {
            table.extend(((ENTRY_BYTES * self.texts.len() + texts.len()) as u32).to_le_bytes());
            texts.extend(message.replace('\0', "\\0").bytes().chain([0]));
        }
        let mut b = Builder::new(name, &[Type::I32], Some(Type::PTR));
        let given = b.convert(b.param(0), Elem::I64);
        let unknown = b.index(status::UNKNOWN);
        let is_known = b.compare_imm(Cond::ULt, given, self.texts.len() as i64);
        let base = b.op(Op::DataAddress(program.data.push([table, texts].concat())), Type::PTR);
        let position = b.select(is_known, given, unknown);
        let distance = b.binary_imm(Binary::Mul, position, ENTRY_BYTES as i64);
        let entry = b.offset(base, distance);
        let offset = b.load(Access::new(DType::I32, entry, 0), 1);
        let offset = b.convert(offset, Elem::I64);
        let text = b.offset(base, offset);
        b.push(Stmt::Return(Some(text)));
        Function { exported: true, ..b.finish() }
    }
}
