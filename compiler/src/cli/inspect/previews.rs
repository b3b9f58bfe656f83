//! What each input and stage of a pipeline holds in one run, as pictures that a page can carry.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use image::DynamicImage;
use olc_image::Pipeline;
use serde_json::{Value, json};

use crate::cli::pictures::{Depth, FileFormat, ImagePort, Pixels, Span};
use crate::{CompileOptions, Error, LoadOptions, Model, Result, SessionOptions, Tensor};

/// The results of all that are shown are in memory at once.
const MOST_STAGES: usize = 64;
/// The longest side of a whole picture, in pixels.
const THUMBNAIL: u32 = 280;
/// The side of the part in the middle that is shown pixel for pixel.
const DETAIL: u32 = 40;

/// An entry for each input, parameter and stage, with its name. It runs a build of its own, for this machine, that has
/// them all as outputs. `model` was loaded with `load`, and takes `inputs`.
pub fn json(model: &Model, pipeline: &Pipeline, mut load: LoadOptions, inputs: &[Tensor]) -> Result<Value> {
    let images = pipeline.inputs.iter().filter(|port| port.image.is_some()).map(|port| &port.name);
    let stages = pipeline.stages.iter().take(MOST_STAGES).map(|stage| &stage.name);
    load.0.outputs = images.chain(stages).cloned().collect();
    load.0.state.clear();
    let opened = Model::load_with(&model.path, &load)?;
    let given = || model.inputs().iter().zip(inputs);
    let wanted = opened.inputs().iter().filter_map(|port| given().find(|(own, _)| own.name == port.name));
    let wanted: Vec<Tensor> = wanted.map(|(_, tensor)| tensor.clone()).collect();
    let compiled = opened.compile(&CompileOptions::new().cpu("native"))?;
    let results = compiled.session(&SessionOptions::new())?.run(&wanted)?;

    let mut entries = Vec::new();
    for (position, (port, tensor)) in opened.outputs().iter().zip(&results).enumerate() {
        let image = ImagePort::output(&opened, position).filter(|_| tensor.len() > 0);
        let mut entry = match image {
            Some(image) => pictures(&image.pixels(tensor))?,
            None => json!({"values": tensor.preview()}),
        };
        entry["name"] = json!(port.name);
        entry["type"] = json!(tensor.signature());
        entries.push(entry);
    }
    let parameters = given().filter(|(port, tensor)| port.format.is_none() && tensor.len() > 0);
    entries.extend(parameters.map(
        |(port, tensor)| json!({"name": port.name, "type": tensor.signature(), "values": tensor.preview()}),
    ));
    Ok(entries.into())
}

/// The span of the values, if an image would be clipped or nearly black between 0 and its white.
fn stretched(pixels: &Pixels) -> Option<Span> {
    /// The share of white by which values may overshoot, as those of a bicubic filter do.
    const OVERSHOOT: f64 = 0.15;
    const TOO_DARK: f64 = 1.0 / 16.0;
    let span = pixels.span().filter(|span| span.most > span.least)?;
    let shows_well = |white: f64| {
        span.least >= -OVERSHOOT * white
            && (TOO_DARK * white..=(1.0 + OVERSHOOT) * white).contains(&span.most)
    };
    (!pixels.white.is_some_and(shows_well)).then_some(span)
}

fn pictures(pixels: &Pixels) -> Result<Value> {
    let stretch = stretched(pixels);
    let span = stretch.unwrap_or(Span { least: 0.0, most: pixels.white.unwrap_or(1.0) });
    let picture = pixels.picture(span, Depth::Eight);
    let width = picture.width();
    let height = picture.height();
    let detail =
        picture.crop_imm(width.saturating_sub(DETAIL) / 2, height.saturating_sub(DETAIL) / 2, DETAIL, DETAIL);
    let whole = if width.max(height) > THUMBNAIL { picture.thumbnail(THUMBNAIL, THUMBNAIL) } else { picture };
    let is_exact = whole.width() == width && whole.height() == height;
    let format = if is_exact || whole.has_alpha() { FileFormat::Png } else { FileFormat::Jpeg };
    Ok(json!({
        "width": width,
        "height": height,
        "whole": embedded(&whole, format)?,
        "detail": embedded(&detail, FileFormat::Png)?,
        "stretched": stretch.map(|span| [span.least, span.most]),
    }))
}

fn embedded(picture: &DynamicImage, format: FileFormat) -> Result<Value> {
    let file = format.encode(picture).map_err(|why| Error::Internal(format!("a preview {why}")))?;
    let address = format!("data:{};base64,{}", format.media_type(), BASE64_STANDARD.encode(file));
    Ok(json!({"address": address, "width": picture.width(), "height": picture.height()}))
}
