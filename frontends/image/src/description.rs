//! What a pipeline's file says that its graph does not hold.

use olc_ir::graph::directive::Directive;
use olc_ir::graph::{Source, Value};
use olc_ir::{DType, Expr};

use crate::error::{SourceFile, Span};
use crate::pixels::{Format, Image};
use crate::schedule::{Axis, Schedule};
use crate::target::Target;

#[derive(Clone, Debug)]
pub struct Pipeline {
    /// It [renders](SourceFile::render) an error at any span here.
    pub file: SourceFile,
    pub target: Target,
    /// One for each input of the graph, in order.
    pub inputs: Vec<Port>,
    /// One for each output of the graph, in order.
    pub outputs: Vec<Port>,
    /// In the order of the file. Where the options name outputs, those that these do not need are left out.
    pub stages: Vec<Stage>,
}

#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    /// A parameter has none, nor has a histogram or a model's output.
    pub image: Option<PortImage>,
}

/// An image, and how a port lays it out. Its sizes are in the symbols of the graph.
#[derive(Clone, Debug)]
pub struct PortImage {
    pub dtype: DType,
    pub format: Format,
    /// The dimensions in front of those of one image.
    pub frames: Vec<Expr>,
    pub width: Expr,
    pub height: Expr,
    pub channels: Expr,
    /// The value of full brightness, if that is known.
    pub white: Option<f64>,
    pub pitch: Option<Pitch>,
}

/// The port's last dimension is a whole row with its gap, and interleaved channels have none of their own.
#[derive(Clone, Debug)]
pub struct Pitch {
    /// The size of that dimension.
    pub values: Expr,
    /// If the width is open: the input of the shape `[0, width]` that gives it.
    pub width_input: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub operation: &'static str,
    /// That of its name, or else of its heading.
    pub span: Span,
    /// Its own comes first. A model has one for each of its nodes after that.
    pub sources: Vec<Source>,
    /// The inputs, parameters and stages that it reads.
    pub reads: Vec<String>,
    /// Its result, if that is an image.
    pub image: Option<PortImage>,
    /// The tensors that hold its result, as the graph is imported: one, or one for each channel.
    pub tensors: Vec<Value>,
    /// For an image, what each dimension of those tensors runs along. A count has the axes of what it counts.
    pub axes: Vec<Axis>,
    pub schedule: Option<Schedule>,
    /// What a schedule of it is about.
    pub(crate) subject: Directive,
}

impl PortImage {
    pub(crate) fn of(image: &Image) -> Self {
        Self {
            dtype: image.dtype(),
            format: image.format,
            frames: image.grid().frames.clone(),
            width: image.size().width.clone(),
            height: image.size().height.clone(),
            channels: image.channels(),
            white: image.white,
            pitch: None,
        }
    }
}
