//! Flags that several commands share.

use std::ffi::OsString;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use clap::{Args, ValueEnum};

use super::table::{Table, duration};
use crate::{
    CompileOptions, Compiled, Element, ElementType, Error, LoadOptions, Model, Result, SessionOptions, Tensor,
};

/// Splits `NAME=VALUE` at the first `=`.
fn pair(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("it needs an `=` between the name and the value")?;
    Ok((name.into(), value.into()))
}

/// A number that sizes can be computed from without overflow.
fn size(text: &str) -> Result<usize, String> {
    text.trim().parse().ok().filter(|&size| size < 1 << 48).ok_or(format!("`{text}` is not a size"))
}

/// What `--dim` says of a dimension.
#[derive(Clone)]
struct DimFlag {
    name: String,
    sizes: Sizes,
}

#[derive(Clone, Copy)]
enum Sizes {
    Pinned(usize),
    Range { start: Bound<usize>, end: Bound<usize> },
}

fn dim(text: &str) -> Result<DimFlag, String> {
    const FORMS: &str = "write a size, or a range such as 1..32, ..32 or 1.., which includes its ends";
    let (name, value) = pair(text)?;
    let size = |text: &str| size(text).map_err(|why| format!("{why}: {FORMS}"));
    let bound = |text: &str| {
        if text.trim().is_empty() { Ok(Bound::Unbounded) } else { size(text).map(Bound::Included) }
    };
    let sizes = match value.split_once("..") {
        None => Sizes::Pinned(size(&value)?),
        Some(_) if value.trim() == ".." => return Err(format!("the range has no end: {FORMS}")),
        Some((start, end)) => Sizes::Range { start: bound(start)?, end: bound(end)? },
    };
    Ok(DimFlag { name, sizes })
}

fn shape(text: &str) -> Result<(String, Vec<usize>), String> {
    let (name, sizes) = pair(text)?;
    Ok((name, sizes.split_terminator(',').map(size).collect::<Result<_, _>>()?))
}

fn names_file(value: &str) -> bool {
    [".npy", ".npz", ".pb"].iter().any(|ending| value.ends_with(ending))
}

/// A scalar, or with commas a vector, if `text` is numbers or booleans.
pub fn numbers(text: &str) -> Option<Result<Tensor>> {
    fn parsed<T: Element + FromStr>(text: &str) -> Option<Result<Tensor>> {
        let values: Vec<T> =
            text.split_terminator(',').map(|word| word.trim().parse().ok()).collect::<Option<_>>()?;
        Some(Tensor::new(&[values.len()][..usize::from(values.len() != 1 || text.contains(','))], &values))
    }
    parsed::<i64>(text).or_else(|| parsed::<f64>(text)).or_else(|| parsed::<bool>(text))
}

fn constant(text: &str) -> Result<Tensor> {
    if names_file(text) {
        return Tensor::load(text);
    }
    numbers(text).unwrap_or_else(|| {
        Err(Error::InvalidOption(format!("--const: `{text}` is not numbers, booleans or a .npy or .pb file")))
    })
}

#[derive(Clone, Copy, ValueEnum)]
enum CacheType {
    F16,
    Int8,
}

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub struct LoadFlags {
    /// Pin a named dimension, or keep it in a range: 1..32, ..32 or 1.., with both ends included
    #[arg(long, value_name = "NAME=SIZE|RANGE", value_parser = dim)]
    dim: Vec<DimFlag>,
    /// Pin the whole shape of an input
    #[arg(long, value_name = "NAME=SIZE,...", value_parser = shape)]
    input_shape: Vec<(String, Vec<usize>)>,
    /// Bind an input to numbers, or to a .npy or .pb file
    #[arg(long = "const", value_name = "NAME=VALUE|FILE", value_parser = pair)]
    constants: Vec<(String, String)>,
    /// Let an output share the buffer of an input
    #[arg(long, value_name = "IN=OUT", value_parser = pair)]
    state: Vec<(String, String)>,
    /// Store the key-value cache in a narrower type
    #[arg(long, value_name = "TYPE")]
    kv_cache: Option<CacheType>,
    /// Store the key-value cache in pages of so many tokens
    #[arg(long, value_name = "TOKENS")]
    kv_page_size: Option<usize>,
    /// Keep in place each cache that a Concat lengthens, as a state with room to spare
    #[arg(long)]
    kv_in_place: bool,
    /// Compute a decoder's logits for the last token only
    #[arg(long)]
    last_token: bool,
    /// Give this tensor or stage in place of the model's outputs, and drop what it does not need
    #[arg(long = "output", value_name = "NAME")]
    pub outputs: Vec<OsString>,
    /// Make a run fail at the first node that makes a NaN or an infinity, and name it
    #[arg(long)]
    pub find_nan: bool,
}

impl LoadFlags {
    pub fn load(&self, path: &Path) -> Result<Model> {
        Model::load_with(path, &self.options()?)
    }

    pub fn options(&self) -> Result<LoadOptions> {
        let mut options = LoadOptions::new()
            .kv_in_place(self.kv_in_place)
            .last_token(self.last_token)
            .find_nan(self.find_nan);
        for name in &self.outputs {
            options = options.output(name.to_string_lossy());
        }
        for DimFlag { name, sizes } in &self.dim {
            options = match *sizes {
                Sizes::Pinned(size) => options.dim(name, size),
                Sizes::Range { start, end } => options.dim_range(name, (start, end)),
            };
        }
        for (name, shape) in &self.input_shape {
            options = options.input_shape(name, shape);
        }
        for (input, output) in &self.state {
            options = options.state(input, output);
        }
        for (name, value) in &self.constants {
            options = options.constant(name, constant(value)?);
        }
        if let Some(dtype) = self.kv_cache {
            options = options.kv_cache(match dtype {
                CacheType::F16 => ElementType::F16,
                CacheType::Int8 => ElementType::I8,
            });
        }
        if let Some(tokens) = self.kv_page_size {
            options = options.kv_page_size(tokens);
        }
        Ok(options)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Code generation")]
pub struct CompileFlags {
    /// The prefix of every symbol [default: the file's stem]
    #[arg(long)]
    name: Option<String>,
    /// The processor to compile for: native, sse4.2, avx2, avx512, ... or several, with commas
    /// [default: a pipeline's own, or native]
    #[arg(long, value_name = "CPU,...")]
    cpu: Option<String>,
    /// The system to compile for, such as aarch64-unknown-linux-gnu [default: a pipeline's own, or this one]
    #[arg(long, value_name = "TRIPLE")]
    pub target: Option<String>,
    /// Keep the weights out of the code: `olc compile` writes them to this file, which the program maps
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Keep convolutions direct, so that a NaN or infinity reaches only the outputs that read it
    #[arg(long)]
    no_winograd: bool,
    /// With bf16, round constant weights and what they multiply to bf16; sums stay in f32
    #[arg(long, default_value = "exact", value_parser = ["exact", "bf16"])]
    precision: String,
    /// The file of tuned schedules, which `olc tune` writes
    #[arg(long, value_name = "FILE")]
    tuning: Option<PathBuf>,
    /// Print how long each step of the compiler takes
    #[arg(long)]
    timings: bool,
}

impl CompileFlags {
    /// `threads` selects entries of the tuning file.
    pub fn options(&self, threads: Option<u16>) -> CompileOptions {
        let precision =
            if self.precision == "bf16" { crate::Precision::Bf16 } else { crate::Precision::Exact };
        let mut options = CompileOptions::new().winograd(!self.no_winograd).precision(precision);
        options.name = self.name.clone();
        options.weights = self.weights.clone();
        options.cpu = self.cpu.clone();
        options.triple = self.target.clone();
        options.tuning = self.tuning.clone();
        options.threads = threads.map(usize::from);
        options
    }

    /// Says what tuning did, and prints the times of the compiler's steps and then of `last` if asked to.
    pub fn report(&self, compiled: &Compiled, last: Option<(&'static str, Duration)>) {
        if let Some(text) = &compiled.tuning_note {
            super::note(format_args!("note: {text}"));
        }
        if self.timings {
            let mut steps: Vec<_> = compiled.timings.iter().copied().chain(last).collect();
            steps.push(("total", steps.iter().map(|(_, time)| *time).sum()));
            let mut table = Table::new(&["step", ">time"]);
            steps.iter().for_each(|(step, time)| table.row([step.to_string(), duration(time.as_secs_f64())]));
            super::note(table);
        }
    }
}

/// A model, and how to compile it.
#[derive(Args)]
pub struct ModelFlags {
    /// The ONNX file, or the .toml file of an image pipeline
    #[arg(value_name = "MODEL")]
    pub path: PathBuf,
    #[command(flatten)]
    pub load: LoadFlags,
    #[command(flatten)]
    pub compile: CompileFlags,
}

impl ModelFlags {
    /// Every file that compiling `model` with these flags reads.
    pub fn files<'a>(&'a self, model: &'a Model) -> Vec<&'a Path> {
        let constants = self.load.constants.iter().map(|(_, value)| value).filter(|value| names_file(value));
        let paths = model.files().iter().chain(&self.compile.tuning).map(PathBuf::as_path);
        paths.chain(constants.map(Path::new)).collect()
    }

    /// The options are those of the flags alone.
    pub fn open(&self, threads: Option<u16>) -> Result<(Model, CompileOptions)> {
        let options = self.compile.options(threads);
        // Bad usage is reported before any work is done, but a pipeline's triple decides which CPUs there are.
        if !olc_image::is_pipeline(&self.path) {
            options.resolve()?;
        }
        Ok((self.load.load(&self.path)?, options))
    }
}

/// The options with which a command runs `model`. It says so if they leave out a pipeline's own target.
pub fn to_run_here(model: &Model, options: CompileOptions) -> CompileOptions {
    let Some(pipeline) = &model.pipeline else { return options };
    let here = options.or_table_here(&pipeline.target);
    if let (Ok(wanted), Ok(taken)) = (model.with_defaults(&options).resolve(), here.resolve())
        && taken.runs_here()
        && !wanted.runs_here()
    {
        super::note(format_args!(
            "note: the pipeline's target, {} on {}, cannot run here, so it is compiled for this machine, as {}",
            wanted.name(),
            wanted.platform(),
            taken.name()
        ));
    }
    here
}

/// For the commands that run nothing.
#[derive(Args)]
pub struct TunedThreads {
    /// Use the tuning file's entries for this many threads [default: the only number that it has]
    #[arg(long, value_parser = clap::value_parser!(u16).range(..=1024))]
    pub threads: Option<u16>,
}

#[derive(Args)]
#[command(next_help_heading = "Execution")]
pub struct SessionFlags {
    /// Threads, the calling one included; 0 is all that the process may use
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(..=1024))]
    pub threads: u16,
    /// How long an idle thread spins before it sleeps
    #[arg(long, value_name = "MICROSECONDS")]
    spin: Option<u32>,
    /// Pin each thread of the pool to a CPU
    #[arg(long)]
    pin: bool,
    /// The seed of random operators, and of inputs that are not given
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Name the kernels for `perf`, in /tmp/perf-PID.map
    #[arg(long)]
    perf_map: bool,
}

impl SessionFlags {
    pub fn options(&self) -> SessionOptions {
        let options = SessionOptions::new().threads(self.threads.into()).pin(self.pin);
        let options = options.seed(self.seed).perf_map(self.perf_map);
        match self.spin {
            Some(spin) => options.spin(Duration::from_micros(spin.into())),
            None => options,
        }
    }
}
