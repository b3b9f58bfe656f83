//! One tensor of an image, and the computes that make one.

use olc_ir::graph::{Builder, Scope, Term, Value};
use olc_ir::{DType, Expr};

use crate::error::Result;
use crate::limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Down,
    Across,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: Expr,
    pub height: Expr,
}

impl Size {
    pub fn new(width: impl Into<Expr>, height: impl Into<Expr>) -> Self {
        Self { width: width.into(), height: height.into() }
    }

    pub fn along(&self, direction: Direction) -> &Expr {
        if direction == Direction::Down { &self.height } else { &self.width }
    }

    pub fn with(&self, direction: Direction, length: impl Into<Expr>) -> Self {
        match direction {
            Direction::Down => Self::new(&self.width, length),
            Direction::Across => Self::new(length, &self.height),
        }
    }

    /// The size of a result, in short expressions. It must be within the limits.
    pub fn settled(&self, b: &mut Builder) -> Result<Self> {
        let size = Self::new(b.shorten(&self.width)?, b.shorten(&self.height)?);
        let holds = [&size.width, &size.height].map(|side| [side - 1, -side + limits::SIDE]);
        b.require(holds.into_iter().flatten(), |graph| {
            let [width, height] = [&size.width, &size.height].map(|side| graph.describe(side));
            format!(
                "gives an image of {width} by {height} pixels, and each side must be from 1 to {}",
                limits::SIDE
            )
        })?;
        Ok(size)
    }
}

/// A position or a size within an image, as an `i32`.
pub fn small_index<'a>(scope: Scope<'a>, expr: &Expr) -> Term<'a> {
    // The minimum changes nothing, and shows the verifier that the cast does not either.
    scope.index(expr.at_most(limits::TENSOR_SIDE)).cast(DType::I32)
}

/// Which of an image's channels a tensor holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Channels {
    /// So many, along its last dimension.
    All(Expr),
    /// The one with this number, and it has no dimension for it.
    One(usize),
}

/// One element of an image.
#[derive(Clone, Debug)]
pub struct Point {
    pub frame: Vec<Expr>,
    pub y: Expr,
    pub x: Expr,
    pub channel: Expr,
}

impl Point {
    pub fn along(&self, direction: Direction) -> &Expr {
        if direction == Direction::Down { &self.y } else { &self.x }
    }

    pub fn with(&self, direction: Direction, position: Expr) -> Self {
        match direction {
            Direction::Down => Self { y: position, ..self.clone() },
            Direction::Across => Self { x: position, ..self.clone() },
        }
    }

    /// The same channel of another pixel.
    pub fn moved_to(&self, x: impl Into<Expr>, y: impl Into<Expr>) -> Self {
        Self { x: x.into(), y: y.into(), ..self.clone() }
    }
}

/// A formula for each element, which its reader puts into a compute of its own.
pub type Pixelwise = Box<dyn for<'a> Fn(Scope<'a>, &Point) -> Term<'a>>;

pub fn pixelwise(element: impl for<'a> Fn(Scope<'a>, &Point) -> Term<'a> + 'static) -> Pixelwise {
    Box::new(element)
}

/// The dimensions of a sheet: `[frames.., height, width, channels?]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid {
    pub frames: Vec<Expr>,
    pub size: Size,
    pub channels: Channels,
}

impl Grid {
    pub fn resized(&self, size: Size) -> Self {
        Self { size, ..self.clone() }
    }

    /// The grid of one plane.
    pub fn plane(&self, channel: usize) -> Self {
        Self { channels: Channels::One(channel), ..self.clone() }
    }

    pub fn shape(&self) -> Vec<Expr> {
        let channels = if let Channels::All(count) = &self.channels { Some(count) } else { None };
        self.frames.iter().chain([&self.size.height, &self.size.width]).chain(channels).cloned().collect()
    }

    pub fn point(&self, index: &[Expr]) -> Point {
        let (frame, pixel) = index.split_at(self.frames.len());
        let channel =
            if let Channels::One(channel) = self.channels { channel.into() } else { pixel[2].clone() };
        Point { frame: frame.into(), y: pixel[0].clone(), x: pixel[1].clone(), channel }
    }

    pub fn index(&self, at: &Point) -> Vec<Expr> {
        let channel = matches!(self.channels, Channels::All(_)).then_some(&at.channel);
        at.frame.iter().chain([&at.y, &at.x]).chain(channel).cloned().collect()
    }

    pub fn compute(
        &self,
        b: &mut Builder,
        element: impl for<'a> FnOnce(Scope<'a>, &Point) -> Term<'a>,
    ) -> Result<Sheet> {
        let value = b.compute(&self.shape(), |scope, index| element(scope, &self.point(index)))?;
        Ok(self.holding(b, value))
    }

    /// The sheet of a tensor that has this shape.
    pub fn holding(&self, b: &Builder, value: Value) -> Sheet {
        let shape = &b.shape(value)[self.frames.len()..];
        let dtype = b.dtype(value);
        Sheet { value, dtype, grid: self.resized(Size::new(&shape[1], &shape[0])) }
    }
}

#[derive(Clone, Debug)]
pub struct Sheet {
    pub value: Value,
    pub dtype: DType,
    pub grid: Grid,
}

impl Sheet {
    /// The caller keeps the point inside.
    pub fn read<'a>(&self, scope: Scope<'a>, at: &Point) -> Term<'a> {
        scope.read(self.value, &self.grid.index(at))
    }
}
