//! Images as views of the tensors that ports and models have, and the other way round.

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr};

use super::format::{Colour, Format, Layout};
use super::image::Image;
use super::sheet::{Channels, Grid, Point, Sheet, Size};
use crate::arithmetic::{Calculator, real_type};
use crate::error::{Diagnostic, Result};

/// The most channels of a planar tensor that become a sheet each.
const MOST_SPLIT: i64 = 4;

impl Image {
    /// The image that a tensor of `format` holds, which is not subsampled.
    pub fn of_tensor(b: &mut Builder, tensor: Value, format: Format, white: Option<f64>) -> Result<Self> {
        let tensor = if format.layout == Layout::Row {
            b.reshape(tensor, &[Expr::ONE, b.count(tensor)])?
        } else {
            tensor
        };
        let mut frames = b.shape(tensor);
        let is_planar = format.layout == Layout::Planar;
        let channels = match () {
            _ if is_planar => Channels::All(frames.remove(frames.len() - 3)),
            _ if format.colour == Colour::Grey => Channels::One(0),
            _ => Channels::All(frames.remove(frames.len() - 1)),
        };
        let sides = frames.split_off(frames.len() - 2);
        let grid = Grid { frames, size: Size::new(&sides[1], &sides[0]), channels };
        let mut view = |grid: Grid| {
            grid.compute(b, |scope, at| {
                scope.read(
                    tensor,
                    &[&at.frame[..], &[at.channel.clone(), at.y.clone(), at.x.clone()]].concat(),
                )
            })
        };
        let sheets = match &grid.channels {
            _ if !is_planar => vec![grid.holding(b, tensor)],
            Channels::All(count) if let Some(count @ 1..=MOST_SPLIT) = count.as_const() => {
                (0..count as usize).map(|channel| view(grid.plane(channel))).collect::<Result<_>>()?
            }
            _ => vec![view(grid)?],
        };
        Ok(Self { sheets, format, white })
    }

    /// The image of an even `size` that a tensor of NV12 or I420 holds. Its rows may be longer than the image's.
    /// Each sample of chroma stands for the four pixels that share it.
    pub fn of_subsampled(
        b: &mut Builder,
        tensor: Value,
        format: Format,
        size: Size,
        white: Option<f64>,
    ) -> Result<Self> {
        let mut frames = b.shape(tensor);
        let pitch = frames.split_off(frames.len() - 2).remove(1);
        let height = size.height.clone();
        let place = |at: &Point, channel: usize| match format.layout {
            _ if channel == 0 => [at.y.clone(), at.x.clone()],
            Layout::Nv12 => [at.y.div_floor(2) + &height, at.x.div_floor(2) * 2 + (channel - 1)],
            // Two rows of chroma lie in each of the tensor's.
            _ => {
                let row = at.y.div_floor(2) + height.div_floor(2) * (channel - 1);
                [row.div_floor(2) + &height, row.modulo(2) * pitch.div_floor(2) + at.x.div_floor(2)]
            }
        };
        let grid = Grid { frames, size, channels: Channels::One(0) };
        let plane = |channel: usize| {
            grid.plane(channel)
                .compute(b, |scope, at| scope.read(tensor, &[&at.frame[..], &place(at, channel)].concat()))
        };
        Ok(Self { sheets: (0..3).map(plane).collect::<Result<_>>()?, format, white })
    }

    /// The same pixels, for a port with another layout.
    pub fn with_layout(self, layout: Layout) -> Self {
        Self { format: Format { layout, ..self.format }, ..self }
    }

    /// The one tensor that its format gives it.
    pub fn to_tensor(&self, b: &mut Builder) -> Result<Value> {
        let first = self.sheets[0].value;
        match self.format.layout {
            Layout::Nv12 | Layout::I420 => self.to_subsampled(b),
            Layout::Row if self.size().height == 1 => {
                Ok(b.reshape(first, std::slice::from_ref(&self.size().width))?)
            }
            Layout::Planar => self.joined(b, true),
            _ if self.format.colour == Colour::Grey => Ok(first),
            _ => self.joined(b, false),
        }
    }

    /// A tensor with a dimension for the channels, before the rows if it `is_planar` and else last.
    pub fn joined(&self, b: &mut Builder, is_planar: bool) -> Result<Value> {
        let frames = self.grid().frames.len();
        let values: Vec<Value> = self.sheets.iter().map(|sheet| sheet.value).collect();
        Ok(match (self.is_packed(), is_planar) {
            (true, false) => values[0],
            (true, true) => b.transpose(
                values[0],
                &(0..frames).chain([frames + 2, frames, frames + 1]).collect::<Vec<_>>(),
            )?,
            (false, _) => {
                let axis = if is_planar { frames } else { frames + 2 };
                let mut shape = b.shape(values[0]);
                shape.insert(axis, Expr::ONE);
                if let [only] = values[..] { b.reshape(only, &shape)? } else { b.stack(&values, axis)? }
            }
        })
    }

    /// The mean of each two by two pixels of a channel.
    fn halved(&self, b: &mut Builder, channel: usize) -> Result<Sheet> {
        let Size { width, height } = self.size();
        let grid = self.grid().plane(channel).resized(Size::new(width.div_floor(2), height.div_floor(2)));
        let dtype: DType = self.dtype();
        grid.compute(b, |scope, at| {
            let calculator = Calculator { scope, real: real_type([dtype]) };
            let pixel = |right: i64, down: i64| {
                calculator.of(self.read(scope, &at.moved_to(&at.x * 2 + right, &at.y * 2 + down)))
            };
            ((pixel(0, 0) + pixel(1, 0) + pixel(0, 1) + pixel(1, 1)) / calculator.constant(4.0)).store(dtype)
        })
    }

    fn to_subsampled(&self, b: &mut Builder) -> Result<Value> {
        let Size { width, height } = self.size();
        b.require([-width.modulo(2), -height.modulo(2)], |graph| {
            format!("needs an even width and height for {}", self.describe(graph))
        })
        .map_err(|error| Diagnostic::from(error).help("give it a `layout`, which keeps all the chroma"))?;
        let rows = self.grid().frames.len();
        let luma = self.grid().plane(0).compute(b, |scope, at| self.read(scope, at))?;
        let chroma = [self.halved(b, 1)?.value, self.halved(b, 2)?.value];
        let is_nv12 = self.format.layout == Layout::Nv12;
        let both = if is_nv12 { b.stack(&chroma, rows + 2)? } else { b.concat(&chroma, rows)? };
        let mut part = |columns: Expr, place: &dyn Fn(&Point) -> Vec<Expr>| {
            let grid = luma.grid.resized(Size::new(columns, height.div_floor(2)));
            grid.compute(b, |scope, at| scope.read(both, &[at.frame.clone(), place(at)].concat()))
                .map(|sheet| sheet.value)
        };
        let below = if is_nv12 {
            part(width.clone(), &|at| vec![at.y.clone(), at.x.div_floor(2), at.x.modulo(2)])?
        } else {
            // Two rows of chroma lie in each of the tensor's.
            let half = width.div_floor(2);
            let right = part(width - &half, &|at| vec![&at.y * 2 + 1, at.x.clone()])?;
            let left = part(half, &|at| vec![&at.y * 2, at.x.clone()])?;
            b.concat(&[left, right], rows + 1)?
        };
        Ok(b.concat(&[luma.value, below], rows)?)
    }
}
