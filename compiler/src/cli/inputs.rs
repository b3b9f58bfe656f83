//! The inputs of `olc run` and `olc bench`: read from files, or made from a seed.

use std::path::Path;

use super::note;
use crate::{Dim, Error, Model, Port, Result, Tensor};

#[derive(clap::Args)]
pub struct InputFlags {
    /// An input, as a .npy or .pb file; NAME= may be left out if the model has one input
    /// [default: seeded values, for every input]
    #[arg(short, long = "input", value_name = "NAME=FILE")]
    inputs: Vec<String>,
}

impl InputFlags {
    /// The files that the flags name, but for flags that [`Self::read`] refuses.
    pub fn files<'a>(&'a self, model: &'a Model) -> impl Iterator<Item = &'a Path> {
        self.inputs.iter().filter_map(|flag| Some(Path::new(split(flag, model.inputs()).ok()?.1)))
    }
    pub fn read(&self, model: &Model, seed: u64) -> Result<Vec<Tensor>> {
        let ports = model.inputs();
        if self.inputs.is_empty() {
            return seeded(ports, seed);
        }
        let mut files = vec![None; ports.len()];
        for flag in &self.inputs {
            let (position, file) = split(flag, ports)?;
            if files[position].replace(file).is_some() {
                return Err(Error::InvalidOption(format!(
                    "input \"{}\" is given twice",
                    ports[position].name
                )));
            }
        }
        let missing = ports.iter().zip(&files).filter(|(_, file)| file.is_none());
        let missing: Vec<_> = missing.map(|(port, _)| port.to_string()).collect();
        if !missing.is_empty() {
            let help = "give each with --input NAME=FILE, or none at all for seeded values";
            return Err(Error::InvalidOption(format!("no file for {}\n  help: {help}", missing.join(", "))));
        }
        files.into_iter().flatten().map(Tensor::load).collect()
    }
}

/// The input that a flag names, and its file. Both may hold `=`, so the longest name that fits wins.
fn split<'a>(flag: &'a str, ports: &[Port]) -> Result<(usize, &'a str)> {
    let file = |port: &Port| flag.strip_prefix(&port.name)?.strip_prefix('=');
    let fits = ports.iter().enumerate().filter_map(|(position, port)| Some((position, file(port)?)));
    let bare = ports.len() == 1 && (!flag.contains('=') || Path::new(flag).exists());
    fits.min_by_key(|(_, file)| file.len()).or(bare.then_some((0, flag))).ok_or_else(|| {
        let names: Vec<_> = ports.iter().map(|port| format!("\"{}\"", port.name)).collect();
        let names = if names.is_empty() { "none".into() } else { names.join(", ") };
        Error::InvalidOption(format!(
            "--input {flag} names no input\n  help: the model's inputs are: {names}"
        ))
    })
}

fn seeded(ports: &[Port], seed: u64) -> Result<Vec<Tensor>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut open = Vec::new();
    let mut size = |dim: &Dim| match dim {
        Dim::Fixed(size) => *size,
        Dim::Open(name) => {
            if !open.contains(name) {
                open.push(name.clone());
            }
            1
        }
    };
    let shapes: Vec<Vec<_>> = ports.iter().map(|port| port.shape.iter().map(&mut size).collect()).collect();
    if !ports.is_empty() {
        note(format_args!("note: no --input is given, so the inputs are random, from seed {seed}"));
    }
    if !open.is_empty() {
        note(format_args!("note: open dimensions are taken as 1; set them with --dim: {}", open.join(", ")));
    }
    ports.iter().zip(shapes).map(|(port, shape)| Tensor::random(port.dtype, &shape, &mut random)).collect()
}
