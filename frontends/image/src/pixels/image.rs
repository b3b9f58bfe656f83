//! An image is one tensor with its channels last, or else a tensor for each channel.

use olc_ir::graph::{Builder, Graph, Scope, Term};
use olc_ir::{DType, Expr};

use super::format::{Format, type_name};
use super::sheet::{Channels, Grid, Point, Sheet, Size};
use crate::arithmetic::{Calculator, real_type};
use crate::error::{Diagnostic, Result};

#[derive(Clone, Debug)]
pub struct Image {
    /// All have one type and one size. Chroma has the size of luma, whatever the layout.
    pub sheets: Vec<Sheet>,
    /// Its layout is that which a port would give it.
    pub format: Format,
    /// The value of full brightness, if that is known.
    pub white: Option<f64>,
}

impl Image {
    pub fn dtype(&self) -> DType {
        self.sheets[0].dtype
    }

    /// That of its first sheet.
    pub fn grid(&self) -> &Grid {
        &self.sheets[0].grid
    }

    pub fn size(&self) -> &Size {
        &self.grid().size
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.grid().channels, Channels::All(_))
    }

    pub fn channels(&self) -> Expr {
        match &self.grid().channels {
            Channels::All(count) => count.clone(),
            Channels::One(_) => self.sheets.len().into(),
        }
    }

    /// The one that holds a channel, which is a constant unless the image is packed.
    pub fn sheet_of(&self, channel: &Expr) -> &Sheet {
        &self.sheets[channel.as_const().filter(|_| !self.is_packed()).unwrap_or(0) as usize]
    }

    pub fn read<'a>(&self, scope: Scope<'a>, at: &Point) -> Term<'a> {
        self.sheet_of(&at.channel).read(scope, at)
    }

    /// An image of the same format, with a new sheet for each of its own.
    pub fn map_sheets(&self, new: impl FnMut(&Sheet) -> Result<Sheet>) -> Result<Self> {
        Ok(Self { sheets: self.sheets.iter().map(new).collect::<Result<_>>()?, ..*self })
    }

    /// An image of the same format and of `size`, from a formula for each element of each sheet.
    pub fn remake(
        &self,
        b: &mut Builder,
        size: &Size,
        element: impl for<'a> Fn(Scope<'a>, &Sheet, &Point) -> Term<'a>,
    ) -> Result<Self> {
        self.map_sheets(|sheet| {
            sheet.grid.resized(size.clone()).compute(b, |scope, at| element(scope, sheet, at))
        })
    }

    /// The nearest values of another type.
    pub fn convert(&self, b: &mut Builder, dtype: DType) -> Result<Self> {
        if self.dtype() == dtype {
            return Ok(self.clone());
        }
        let real = real_type([self.dtype(), dtype]);
        self.remake(b, self.size(), |scope, sheet, at| {
            Calculator { scope, real }.of(sheet.read(scope, at)).store(dtype)
        })
    }

    /// The value of full brightness, for an operation that needs it.
    pub fn white(&self) -> Result<f64> {
        self.white.ok_or_else(|| {
            Diagnostic::invalid(format!(
                "cannot tell which value is white in this image of {}",
                type_name(self.dtype())
            ))
            .help("say so in the stage that made it, as in `white = 255` or `white = 1`")
        })
    }

    /// Refuses a camera's frame that has not been converted, where that must be an oversight.
    pub fn require_whole_chroma(&self) -> Result<()> {
        match self.format.layout.is_subsampled() {
            true => Err(Diagnostic::invalid(format!("reads an image that is still {}", self.format.name()))
                .help("put a stage before it with `operation = \"color-convert\"` and `to = \"rgb\"`")),
            false => Ok(()),
        }
    }

    /// As in `uint8 rgb, 640 by 480`.
    pub fn describe(&self, graph: &Graph) -> String {
        let [width, height] = [&self.size().width, &self.size().height].map(|side| graph.describe(side));
        let mut text = type_name(self.dtype()).to_owned();
        if self.format.colour.letters().is_empty() {
            text += &format!(" {}", graph.describe(&self.channels()));
        }
        text += &format!(" {}, {width} by {height}", self.format.name());
        if !self.grid().frames.is_empty() {
            text += &format!(", in frames {}", graph.describe_shape(&self.grid().frames));
        }
        text
    }
}
