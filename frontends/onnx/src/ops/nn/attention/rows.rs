//! How attention's keys and values are stored.

use olc_ir::graph::{Builder, Scope, Term, Value};
use olc_ir::{DType, Expr};

use crate::Result;
use crate::ops::common::operands::dims;

/// Where each sequence's tokens lie in a pool of pages, which is `[pages, heads, size, width]`.
#[derive(Clone)]
pub struct Pages {
    /// `[batch, pages]`, with every entry known to be in the pool.
    pub table: Value,
    /// The tokens in a page, and in the longest sequence.
    pub size: i64,
    pub length: Expr,
}

impl Pages {
    /// The index in the pool of `[batch, head, token, column]`.
    pub fn place(&self, scope: Scope, index: &[Expr]) -> Vec<Expr> {
        let page = scope.read(self.table, &[index[0].clone(), index[2].div_floor(self.size)]).as_index();
        vec![page, index[1].clone(), index[2].modulo(self.size), index[3].clone()]
    }
}

/// Keys or values, which are read as `[batch, heads, sequence, width]` of `dtype` however they are stored.
#[derive(Clone)]
pub struct Rows {
    pub dtype: DType,
    pub elements: Value,
    /// What each row is to be multiplied by. It lies as the elements do, with a width of 1.
    pub scales: Option<Value>,
    pub pages: Option<Pages>,
}

impl Rows {
    pub fn plain(graph: &Builder, elements: Value) -> Self {
        Self { dtype: graph.dtype(elements), elements, scales: None, pages: None }
    }

    pub fn shape(&self, graph: &mut Builder, what: &str) -> Result<[Expr; 4]> {
        let mut shape = dims::<4>(graph, self.elements, what)?;
        if let Some(pages) = &self.pages {
            shape[0] = graph.shape(pages.table).remove(0);
            shape[2] = pages.length.clone();
        }
        Ok(shape)
    }

    pub fn read<'a>(&self, scope: Scope<'a>, index: &[Expr]) -> Term<'a> {
        let mut place = self.pages.as_ref().map_or_else(|| index.to_vec(), |pages| pages.place(scope, index));
        let element = scope.read(self.elements, &place);
        place[3] = Expr::ZERO;
        let scale = self.scales.map(|scales| scope.read(scales, &place));
        scale.map_or(element, |scale| element.cast(scale.dtype()) * scale).cast(self.dtype)
    }
}
