//! Strings, which a graph holds as the `u64` addresses of NUL-terminated bytes.

use super::{BuildError, Builder, Result};
use crate::graph::{Op, Text, Value};
use crate::{DType, Sym, Tensor};

impl Builder {
    /// The address of the graph's text, which starts with the empty string.
    fn text_address(&mut self) -> Sym {
        if let Some(text) = &self.graph.text {
            return text.address;
        }
        let address = self.graph.add_symbol("text", true);
        self.graph.text.insert(Text { address, bytes: vec![0] }).address
    }

    /// A tensor of fixed strings. It is not a constant, as only a run knows where they lie.
    pub fn strings(&mut self, shape: &[usize], strings: &[impl AsRef<[u8]>]) -> Result<Value> {
        if strings.iter().any(|string| string.as_ref().contains(&0)) {
            return Err(BuildError("has a string with a NUL character in it".into()));
        }
        let address = self.text_address();
        let bytes = &mut self.graph.text.as_mut().expect("it has an address").bytes;
        let offsets = strings.iter().map(|string| {
            let offset = bytes.len();
            bytes.extend(string.as_ref().iter().chain(&[0]));
            offset as i64
        });
        let offsets = Tensor::from_ints(DType::U64, shape, offsets);
        let offsets = self.constant(offsets);
        self.map(offsets, |offset| offset.scope().index(address).cast(DType::U64) + offset)
    }

    /// The address of a vector of `bytes`, which then lasts as long as the run's outputs. See [`Op::Keep`].
    pub fn keep(&mut self, bytes: Value) -> Sym {
        let sym = self.symbol(true);
        self.push(Op::Keep { value: bytes, sym });
        sym
    }

    /// Replaces each null address, which padding makes, with that of an empty string.
    pub fn without_nulls(&mut self, strings: Value) -> Result<Value> {
        let empty = self.text_address();
        self.map(strings, |string| string.eq(0).select(string.scope().index(empty).cast(DType::U64), string))
    }
}
