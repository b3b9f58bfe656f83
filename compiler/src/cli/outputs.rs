//! The files that `olc run` writes its outputs to.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf, is_separator};

use super::pictures::{self, FileFormat, ImagePort};
use super::{check_distinct, note};
use crate::staging::Staging;
use crate::{Error, Model, Port, Result, Tensor};

#[derive(clap::Args)]
pub struct OutputFlags {
    /// Write an output to a .png or .jpg file, or a pipeline's to a .npy file; NAME= may be left out if there is one
    /// output or one image. Any other name is a folder, as for --output-dir
    #[arg(short = 'o', value_name = "NAME=FILE|DIR")]
    places: Vec<PathBuf>,
    /// Write each output there, as NAME.npy
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
}

/// Where the outputs go.
pub struct Destinations<'a> {
    /// It is made if it is missing.
    folder: Option<&'a Path>,
    files: Vec<Destination>,
}

struct Destination {
    output: usize,
    path: PathBuf,
    /// With none, it is a `.npy` file.
    picture: Option<FileFormat>,
}

fn is_npy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}

/// Beside an ONNX model, any name but that of a PNG or a JPEG is a folder's.
fn is_folder(path: &Path, model: &Model) -> bool {
    let names_file = match model.pipeline {
        Some(_) => is_npy(path) || pictures::has_extension(path),
        None => FileFormat::of(path).is_some(),
    };
    !names_file || path.is_dir() || path.to_string_lossy().ends_with(is_separator)
}

impl OutputFlags {
    /// Takes the pictures from among the values of `--output`, which otherwise names tensors.
    pub fn take_pictures(&mut self, names: &mut Vec<OsString>) {
        let files = names.extract_if(.., |name| FileFormat::of(Path::new(name)).is_some());
        self.places.extend(files.map(PathBuf::from));
    }

    /// Refuses a named file that is one of the `sources`, which the command reads.
    pub fn destinations(&self, model: &Model, sources: &[&Path]) -> Result<Destinations<'_>> {
        let mut folders: Vec<&Path> = self.output_dir.as_deref().into_iter().collect();
        let mut files = Vec::new();
        for place in &self.places {
            match split(place, model.outputs()) {
                _ if is_folder(place, model) => folders.push(place),
                Some((output, path)) => files.push(Destination::new(model, output, path)?),
                None => files.push(Destination::new(model, unnamed_output(model, place)?, place)?),
            }
        }
        if let [first, second, ..] = folders[..] {
            let [first, second] = [first, second].map(Path::display);
            return Err(Error::InvalidOption(format!(
                "the outputs go to one folder, not {first} and {second}"
            )));
        }
        let named = files.len();
        files.extend(folders.iter().flat_map(|folder| in_folder(folder, model.outputs())));
        for (position, file) in files[..named].iter().enumerate() {
            let later = files[position + 1..].iter().map(|other| other.path.as_path());
            check_distinct("-o", &file.path, later.chain(sources.iter().copied()))?;
        }
        Ok(Destinations { folder: folders.pop(), files })
    }
}

/// Reads `NAME=FILE`. Both may hold `=`, so the longest name that fits wins.
fn split<'a>(place: &'a Path, ports: &[Port]) -> Option<(usize, &'a Path)> {
    let text = place.to_str()?;
    let file = |(position, port): (usize, &Port)| {
        Some((position, text.strip_prefix(&port.name)?.strip_prefix('=')?))
    };
    let (position, file) = ports.iter().enumerate().filter_map(file).min_by_key(|(_, file)| file.len())?;
    Some((position, Path::new(file)))
}

/// The position of the output that a file with no name is for: the only one, or for a picture the only image.
fn unnamed_output(model: &Model, place: &Path) -> Result<usize> {
    let ports = model.outputs();
    let wants_image = ports.len() > 1 && !is_npy(place);
    let mut fitting = (0..ports.len()).filter(|&at| !wants_image || ImagePort::output(model, at).is_some());
    let has_name = place.iter().next().is_some_and(|first| first.as_encoded_bytes().contains(&b'='));
    fitting.next().filter(|_| fitting.next().is_none() && !has_name).ok_or_else(|| {
        let names: Vec<_> = ports.iter().map(|port| format!("\"{}\"", port.name)).collect();
        Error::InvalidOption(format!(
            "-o {} names no output\n  help: write NAME=FILE, with one of {}; --output NAME chooses others",
            place.display(),
            names.join(", ")
        ))
    })
}

/// A file for each output. Its name is distinct, and stays inside `folder`.
fn in_folder(folder: &Path, ports: &[Port]) -> Vec<Destination> {
    let mut taken = HashSet::new();
    let destination = |(output, port): (usize, &Port)| {
        let safe = |c: char| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' };
        let base: String = port.name.trim_start_matches('.').chars().map(safe).collect();
        let base = if base.is_empty() { "output" } else { &base[..base.floor_char_boundary(200)] };
        let mut names = [base.into()].into_iter().chain((2..).map(|number| format!("{base}_{number}")));
        let name = names.find(|name| taken.insert(name.to_lowercase())).expect("the numbers do not end");
        Destination { output, path: folder.join(name + ".npy"), picture: None }
    };
    ports.iter().enumerate().map(destination).collect()
}

impl Destination {
    fn new(model: &Model, output: usize, path: &Path) -> Result<Self> {
        let refusal = |why: String| Error::InvalidOption(format!("{}: {why}", path.display()));
        let picture = FileFormat::of(path);
        if picture.is_none() && !is_npy(path) {
            return Err(refusal("an output's file must end in .png, .jpg, .jpeg or .npy".into()));
        }
        if picture.is_some() && ImagePort::output(model, output).is_none() {
            let port = &model.outputs()[output];
            return Err(refusal(format!(
                "output \"{}\" is {}, which is no picture\n  help: write it to a .npy file",
                port.name,
                port.signature()
            )));
        }
        Ok(Self { output, path: path.into(), picture })
    }

    fn encode(&self, model: &Model, tensor: &Tensor) -> Result<Vec<u8>> {
        let Some((format, port)) = self.picture.zip(ImagePort::output(model, self.output)) else {
            return tensor.to_npy();
        };
        let subject = format!("{}: output \"{}\"", self.path.display(), model.outputs()[self.output].name);
        let refusal = |why: String| Error::InvalidOption(format!("{subject} {why}"));
        let pixels = port.pixels(tensor);
        let picture = pixels.for_file(format).map_err(refusal)?;
        if let Some(warning) = pixels.clipping() {
            note(format_args!("warning: {subject} {warning}"));
        }
        format.encode(&picture).map_err(refusal)
    }
}

impl Destinations<'_> {
    /// The first file that an output goes to.
    pub fn file_of(&self, output: usize) -> Option<&Path> {
        self.files.iter().find(|file| file.output == output).map(|file| file.path.as_path())
    }

    /// Writes all the files or none.
    pub fn write(&self, model: &Model, outputs: &[Tensor]) -> Result<()> {
        if let Some(folder) = self.folder {
            fs::create_dir_all(folder).map_err(Error::at(folder))?;
        }
        let mut staging = Staging::default();
        for file in &self.files {
            staging.add_bytes(&file.path, &file.encode(model, &outputs[file.output])?)?;
        }
        staging.commit()
    }
}
