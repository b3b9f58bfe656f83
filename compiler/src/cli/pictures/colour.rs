//! Converts between red, green, blue and alpha, and the channels of an image, as `color-convert` does.

use olc_image::{Colour, Encoding, Levels, Standard};

/// Red, green, blue and alpha, from 0 to 1.
pub type Rgba = [f64; 4];
/// An image's values at one pixel, in order. Those beyond its channels mean nothing.
pub type Values = [f64; 4];

fn luma(standard: Standard, [red, green, blue, _]: Rgba) -> f64 {
    let weights = standard.luma_weights();
    // In this form, grey stays exactly as it is.
    green + weights[0] * (red - green) + weights[2] * (blue - green)
}

pub fn to_values(colour: Colour, white: f64, rgba: Rgba) -> Values {
    let [red, green, blue, alpha] = rgba;
    match colour {
        Colour::Grey | Colour::Other => [luma(Standard::Bt601, rgba) * white; 4],
        Colour::Rgb | Colour::Rgba => [red * white, green * white, blue * white, alpha * white],
        Colour::Bgr | Colour::Bgra => [blue * white, green * white, red * white, alpha * white],
        Colour::Yuv(Encoding { standard, range }) => {
            let levels = Levels::new(range, white);
            let weights = standard.luma_weights();
            let luma = luma(standard, rgba);
            let chroma = |value: f64, weight: f64| {
                (levels.neutral + levels.chroma * (value - luma) / (2.0 * (1.0 - weight))).min(white)
            };
            [levels.black + levels.luma * luma, chroma(blue, weights[2]), chroma(red, weights[0]), 0.0]
        }
    }
}

/// Of channels that have no names, it shows the first.
pub fn to_rgba(colour: Colour, white: f64, values: Values) -> Rgba {
    let [first, second, third, fourth] = values;
    match colour {
        Colour::Grey | Colour::Other => [first / white, first / white, first / white, 1.0],
        Colour::Rgb | Colour::Rgba => [first / white, second / white, third / white, fourth / white],
        Colour::Bgr | Colour::Bgra => [third / white, second / white, first / white, fourth / white],
        Colour::Yuv(Encoding { standard, range }) => {
            let levels = Levels::new(range, white);
            let weights = standard.luma_weights();
            let luma = (first - levels.black).max(0.0) / levels.luma;
            let primary = |value: f64, weight: f64| {
                luma + (value - levels.neutral) / levels.chroma * 2.0 * (1.0 - weight)
            };
            let red = primary(third, weights[0]);
            let blue = primary(second, weights[2]);
            [red, (luma - weights[0] * red - weights[2] * blue) / weights[1], blue, 1.0]
        }
    }
}
