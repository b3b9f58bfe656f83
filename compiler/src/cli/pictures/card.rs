//! The picture that stands in for an image that is not given.

use image::{DynamicImage, Rgb, RgbImage};

use super::placement::Size;

const BARS: [[i32; 3]; 8] = [
    [235, 235, 235],
    [230, 210, 40],
    [40, 200, 210],
    [50, 180, 70],
    [200, 60, 190],
    [215, 50, 45],
    [45, 70, 200],
    [20, 20, 20],
];
/// The disc's radius, in hundredths of the shorter side.
const RADIUS: i64 = 30;
/// The side of a square of the chessboard, in pixels.
const SQUARE: i64 = 8;
/// The most that noise moves a value.
const NOISE: i32 = 6;
/// One pixel in so many is white.
const SPECKS: u32 = 400;

/// Colour bars over a ramp of grey, around a disc whose left half is a chessboard. It has noise and specks, so
/// that every kind of filter has something to change.
pub fn test_card(size: Size, random: &mut fastrand::Rng) -> DynamicImage {
    let width = size.width as i64;
    let height = size.height as i64;
    let radius = width.min(height) * RADIUS / 100;
    let pixel = |x: u32, y: u32| {
        let x = i64::from(x);
        let y = i64::from(y);
        let right = x - width / 2;
        let down = y - height / 2;
        let is_inside = right * right + down * down < radius * radius;
        let is_dark = (right.div_euclid(SQUARE) + down.div_euclid(SQUARE)) % 2 == 0;
        let colour = match () {
            _ if random.u32(..SPECKS) == 0 => [255; 3],
            _ if is_inside && right < 0 => [if is_dark { 30 } else { 225 }; 3],
            _ if is_inside => [240, (140 - 110 * down / radius) as i32, (40 + 180 * right / radius) as i32],
            _ if 3 * y < 2 * height => BARS[(x * BARS.len() as i64 / width) as usize],
            _ => [(255 * x / width) as i32; 3],
        };
        let noise = random.i32(-NOISE..=NOISE);
        Rgb(colour.map(|value| (value + noise).clamp(0, 255) as u8))
    };
    RgbImage::from_fn(size.width as u32, size.height as u32, pixel).into()
}
