//! Conversions of colour, by the definitions of the standards.

use super::draw::Draw;
use super::picture::Picture;
use super::{Case, Shape};

#[derive(Clone, Copy)]
struct Yuv {
    red: f64,
    blue: f64,
    white: f64,
    /// What 1 of a byte's codes is.
    step: f64,
    is_full: bool,
}

impl Yuv {
    /// With the key for its standard, and that for its range.
    fn draw(draw: &mut Draw) -> (Self, [String; 2]) {
        let (standard, red, blue) =
            draw.pick(&[("bt601", 0.299, 0.114), ("bt709", 0.2126, 0.0722), ("bt2020", 0.2627, 0.0593)]);
        let range = draw.pick(&["limited", "full"]);
        let white = draw.source.white;
        let step = if draw.source.dtype.is_float() { 1.0 / 255.0 } else { (white + 1.0) / 256.0 };
        (
            Self { red, blue, white, step, is_full: range == "full" },
            [format!("standard = '{standard}'\n"), format!("range = '{range}'\n")],
        )
    }

    fn luma(self, [r, g, b]: [f64; 3]) -> f64 {
        self.red * r + (1.0 - self.red - self.blue) * g + self.blue * b
    }

    /// The code of black, and the spans of luma and of chroma.
    fn codes(self) -> [f64; 3] {
        if self.is_full {
            [0.0, self.white, self.white]
        } else {
            [16.0, 219.0, 224.0].map(|code| code * self.step)
        }
    }

    fn encode(self, rgb: [f64; 3]) -> [f64; 3] {
        let [black, luma, chroma] = self.codes();
        let [r, _, b] = rgb.map(|value| value / self.white);
        let y = self.luma(rgb) / self.white;
        let [u, v] = [(b - y) / (1.0 - self.blue), (r - y) / (1.0 - self.red)]
            .map(|part| 128.0 * self.step + chroma * part / 2.0);
        [black + luma * y, u, v].map(|code| code.clamp(0.0, self.white))
    }

    fn decode(self, [y, u, v]: [f64; 3]) -> [f64; 3] {
        let [black, luma, chroma] = self.codes();
        let y = (y - black).max(0.0) / luma;
        let [b, r] = [(u, self.blue), (v, self.red)]
            .map(|(code, share)| y + (code - 128.0 * self.step) / chroma * 2.0 * (1.0 - share));
        let g = (y - self.red * r - self.blue * b) / (1.0 - self.red - self.blue);
        [r, g, b].map(|part| part.clamp(0.0, 1.0) * self.white)
    }

    fn convert(self, image: &Picture, from: &str, to: &str) -> Picture {
        Picture::new([image.width, image.height, channels_of(to)], |x, y, channel| {
            let named = |letter: char| image.at(x, y, from.find(letter).unwrap());
            let rgb = match from {
                "grey" => [image.at(x, y, 0); 3],
                "yuv" if to == "grey" => self.decode([named('y'), 128.0 * self.step, 128.0 * self.step]),
                "yuv" => self.decode(['y', 'u', 'v'].map(named)),
                _ => ['r', 'g', 'b'].map(named),
            };
            match (to, to.as_bytes()[channel]) {
                ("grey", _) => self.luma(rgb),
                ("yuv", _) => self.encode(rgb)[channel],
                (_, b'a') if from.ends_with('a') => named('a'),
                (_, b'a') => self.white,
                (_, letter) => rgb["rgb".find(char::from(letter)).unwrap()],
            }
        })
    }
}

fn channels_of(format: &str) -> usize {
    if format == "grey" { 1 } else { format.len() }
}

pub fn convert(draw: &mut Draw) -> Case {
    let mut formats = ["grey", "rgb", "bgr", "rgba", "bgra", "yuv"];
    draw.rng.shuffle(&mut formats);
    let [from, to, ..] = formats;
    draw.set_format(from, channels_of(from));
    let (yuv, [standard, range]) = Yuv::draw(draw);
    let keys = match () {
        _ if from == "yuv" || to == "yuv" => standard + &range,
        _ if to == "grey" => standard,
        _ => String::new(),
    };
    let (dtype, type_key) = draw.result_type(draw.source.dtype);
    let stage = format!("operation = 'color-convert'\nto = '{to}'\n{keys}{type_key}");
    Case { gain: 4.0, ..Case::new(stage, dtype, move |image| yuv.convert(image, from, to)) }
}

pub fn from_subsampled(draw: &mut Draw) -> Case {
    draw.set_format(["nv12", "i420"][draw.number % 2], 3);
    let to = draw.pick(&["rgb", "bgr", "rgba", "grey"]);
    let (yuv, keys) = Yuv::draw(draw);
    draw.source.more_keys = keys.concat();
    let (dtype, type_key) = draw.result_type(draw.source.dtype);
    let stage = format!("operation = 'color-convert'\nto = '{to}'\n{type_key}");
    Case { gain: 4.0, least: [2, 2], ..Case::new(stage, dtype, move |image| yuv.convert(image, "yuv", to)) }
}

pub fn to_subsampled(draw: &mut Draw) -> Case {
    draw.set_format("rgb", 3);
    let to = ["nv12", "i420"][draw.number % 2];
    let (yuv, keys) = Yuv::draw(draw);
    let stage = format!("operation = 'color-convert'\nto = '{to}'\n{}", keys.concat());
    let dtype = draw.source.dtype;
    let case = Case::new(stage, dtype, move |image| {
        let full = yuv.convert(image, "rgb", "yuv");
        let chroma = Picture::new([image.width / 2, image.height / 2, 2], |x, y, c| {
            (0..4).map(|corner| full.at(2 * x + corner % 2, 2 * y + corner / 2, c + 1) / 4.0).sum()
        });
        let values =
            [&full.values(true)[..image.width * image.height], &chroma.values(to == "i420")].concat();
        Picture::new([image.width, image.height * 3 / 2, 1], |x, y, _| {
            values[y as usize * image.width + x as usize]
        })
    });
    Case { least: [2, 2], result: Shape::Interleaved, ..case }
}
