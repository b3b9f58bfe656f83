//! The buffers and symbols that lowering adds to those of the graph.

use olc_ir::graph::Constant;
use olc_ir::plan::{Buffer, BufferInfo, Buffers, Encoding, Space};
use olc_ir::{DType, Expr, Sym, Tensor};

pub struct Storage {
    pub buffers: Buffers,
    pub symbols: Vec<String>,
}

impl Storage {
    pub fn add_buffer(&mut self, space: Space, dtype: DType, elements: Expr) -> Buffer {
        self.buffers.push(BufferInfo { dtype, elements, space, encoding: Encoding::Plain })
    }

    pub fn add_scratch(&mut self, dtype: DType, elements: Expr) -> Buffer {
        self.add_buffer(Space::Scratch, dtype, elements)
    }

    /// A constant, which it shares with any earlier plan that has the same.
    pub fn add_table(&mut self, table: Tensor) -> Buffer {
        let is_same =
            |info: &BufferInfo| matches!(info.constant(), Some(Constant::Data(own)) if *own == table);
        let mut plain = self.buffers.iter().filter(|(_, info)| matches!(info.encoding, Encoding::Plain));
        if let Some((buffer, _)) = plain.find(|(_, info)| is_same(info)) {
            return buffer;
        }
        let dtype = table.dtype;
        let elements = table.len().into();
        self.add_buffer(Space::Weights(Constant::Data(table)), dtype, elements)
    }

    /// A symbol that is never negative.
    pub fn add_symbol(&mut self, name: &str) -> Sym {
        self.symbols.push(name.into());
        Sym::new(self.symbols.len() as u32 - 1, false)
    }
}
