//! Shows one stage to its operation: its keys, and what the names in them stand for.

mod item;
pub mod keys;
mod names;
mod numbers;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

pub use item::{Item, Picture, Results, Tensor};
pub use names::{Named, Names};
pub use numbers::require_values_of;
use olc_ir::DType;
use olc_ir::graph::Builder;

use crate::document::Table;
use crate::error::{Result, Spanned};
use crate::pixels::Image;

pub struct Stage<'a> {
    pub table: &'a Table<'a>,
    pub names: &'a Names,
    /// The stage before it, or the first input.
    pub previous: &'a str,
    /// Where the pipeline's file lies.
    pub folder: &'a Path,
    pub finds_nan: bool,
    /// The inputs, parameters and stages that it has read.
    pub reads: RefCell<Vec<String>>,
    pub files: RefCell<Vec<PathBuf>>,
}

impl<'a> Stage<'a> {
    pub fn look_up(&self, name: &Spanned<String>) -> Result<&'a Named> {
        let named = self.names.get(name)?;
        let mut reads = self.reads.borrow_mut();
        if !reads.contains(&named.owner) {
            reads.push(named.owner.clone());
        }
        Ok(named)
    }

    /// The name that a stage reads if it gives none.
    pub fn previous(&self) -> Spanned<String> {
        Spanned { value: self.previous.into(), span: self.table.span }
    }

    /// The name of the one image that it reads.
    pub fn source_name(&self) -> Result<Spanned<String>> {
        let mut names = self.table.optional(&keys::INPUT)?.unwrap_or_else(|| vec![self.previous()]);
        ensure!(names.len() == 1, self.table.span_of(&keys::INPUT), "reads one image, not {}", names.len());
        Ok(names.remove(0))
    }

    /// The one image that it reads, which has no pixels if it is a model's list of nothing.
    pub fn source_or_empty(&self, b: &mut Builder) -> Result<Image> {
        let name = self.source_name()?;
        self.look_up(&name)?.item.image(b).map_err(|error| error.at(name.span))
    }

    /// The one image that it reads.
    pub fn source(&self, b: &mut Builder) -> Result<Image> {
        let image = self.source_or_empty(b)?;
        b.require([&image.size().width - 1, &image.size().height - 1], |_| {
            "reads an image with no pixels".into()
        })?;
        Ok(image)
    }

    /// The type of its result.
    pub fn result_type(&self, default: DType) -> Result<DType> {
        Ok(self.table.optional(&keys::TYPE)?.unwrap_or(default))
    }
}
