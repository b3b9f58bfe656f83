//! An image of exact values.

#[derive(Clone)]
pub struct Picture {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    values: Vec<f64>,
}

#[derive(Clone)]
pub enum Border {
    Repeat,
    /// One value for each channel.
    Constant(Vec<f64>),
    Mirror,
    Wrap,
}

impl Border {
    /// Where a position is read, which it finds a step at a time.
    fn source(&self, mut position: i64, size: usize) -> Option<usize> {
        let last = size as i64 - 1;
        while !(0..=last).contains(&position) {
            position = match self {
                Self::Constant(_) => return None,
                Self::Repeat => position.clamp(0, last),
                Self::Wrap => position - position.signum() * (last + 1),
                Self::Mirror if last == 0 => 0,
                Self::Mirror if position < 0 => -position,
                Self::Mirror => 2 * last - position,
            };
        }
        Some(position as usize)
    }
}

impl Picture {
    pub fn new([width, height, channels]: [usize; 3], mut value: impl FnMut(i64, i64, usize) -> f64) -> Self {
        let at = |n: usize| value((n / channels % width) as i64, (n / channels / width) as i64, n % channels);
        Self { width, height, channels, values: (0..width * height * channels).map(at).collect() }
    }

    /// Another of the same size.
    pub fn like(&self, value: impl FnMut(i64, i64, usize) -> f64) -> Self {
        Self::new([self.width, self.height, self.channels], value)
    }

    pub fn at(&self, x: i64, y: i64, channel: usize) -> f64 {
        assert!((x as usize) < self.width && (y as usize) < self.height && channel < self.channels);
        self.values[(y as usize * self.width + x as usize) * self.channels + channel]
    }

    pub fn beyond(&self, x: i64, y: i64, channel: usize, border: &Border) -> f64 {
        match (border.source(x, self.width).zip(border.source(y, self.height)), border) {
            (Some((x, y)), _) => self.at(x as i64, y as i64, channel),
            (None, Border::Constant(fill)) => fill[channel],
            (None, _) => unreachable!(),
        }
    }

    /// The values of a window of `[width, height]` around a pixel, row by row.
    pub fn window(
        &self,
        [x, y]: [i64; 2],
        channel: usize,
        [width, height]: [i64; 2],
        border: &Border,
    ) -> Vec<f64> {
        let at = |n: i64| self.beyond(x + n % width - width / 2, y + n / width - height / 2, channel, border);
        (0..width * height).map(at).collect()
    }

    /// The weighted sums of windows, where `kernel` has their rows.
    pub fn correlated(&self, kernel: &[Vec<f64>], border: &Border) -> Self {
        let size = [kernel[0].len() as i64, kernel.len() as i64];
        let weights = kernel.concat();
        self.like(|x, y, c| {
            self.window([x, y], c, size, border).iter().zip(&weights).map(|(a, b)| a * b).sum()
        })
    }

    /// All its values, pixel by pixel or else plane by plane.
    pub fn values(&self, is_planar: bool) -> Vec<f64> {
        let plane = |channel: usize| self.values.iter().skip(channel).step_by(self.channels).copied();
        if is_planar { (0..self.channels).flat_map(plane).collect() } else { self.values.clone() }
    }
}
