//! Decides, from times taken turn by turn, whether one build is faster than another.

/// The seconds of an old and a new build in each turn. Noise that outlasts a turn cancels in its ratio.
#[derive(Clone, Debug, Default)]
pub struct Turns(pub Vec<[f64; 2]>);

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

impl Turns {
    /// The fewest turns whose spread says anything.
    pub const CONVINCING: usize = 9;
    /// The turns that are enough if one build takes at most [`Self::ROUT`] of the other's time in each.
    pub const FEW: usize = 3;
    pub const ROUT: f64 = 0.5;

    /// The least seconds of each build. Noise only ever adds time, so few turns are enough for this.
    pub fn least(&self) -> [f64; 2] {
        [0, 1].map(|side| self.0.iter().map(|turn| turn[side]).fold(f64::INFINITY, f64::min))
    }

    /// The median seconds of the old build, and that times the median ratio.
    pub fn typical(&self) -> [f64; 2] {
        let old = median(self.0.iter().map(|turn| turn[0]));
        [old, old * median(self.ratios())]
    }

    fn ratios(&self) -> impl Iterator<Item = f64> {
        self.0.iter().map(|[old, new]| new / old)
    }

    /// Whether either build is so much the faster that no noise can explain it.
    pub fn is_rout(&self) -> bool {
        let always = |test: fn(f64) -> bool| self.ratios().all(test);
        self.0.len() >= Self::FEW
            && (always(|ratio| ratio <= Self::ROUT) || always(|ratio| 1.0 / ratio <= Self::ROUT))
    }

    /// Whether the new build saves at least the fraction `margin`, and more than noise can explain.
    pub fn gains(&self, margin: f64) -> bool {
        /// From the median absolute deviation to the standard error of a median, times the root of the count.
        const SPREAD: f64 = 1.4826 * 1.2533;
        const SIGMAS: f64 = 2.5;
        let ratio = median(self.ratios());
        let deviation = median(self.ratios().map(|each| (each - ratio).abs()));
        let noise = SIGMAS * SPREAD * deviation / (self.0.len() as f64).sqrt();
        let [old, new] = self.least();
        let clear = self.0.len() >= Self::CONVINCING && ratio <= 1.0 - margin.max(noise);
        (clear || self.is_rout()) && new < old
    }

    /// Whether the new build is the slower in a typical turn, by however little.
    pub fn trails(&self) -> bool {
        median(self.ratios()) > 1.0
    }

    pub fn loses(&self, margin: f64) -> bool {
        Self(self.0.iter().map(|&[old, new]| [new, old]).collect()).gains(margin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The machine's speed drifts threefold between turns, and each time is up to `noise` too long.
    fn turns(seed: u64, count: usize, ratio: f64, noise: f64) -> Turns {
        let mut random = fastrand::Rng::with_seed(seed);
        let turn = |_| {
            let drift = if random.bool() { 1.0 } else { 3.0 };
            [1.0, ratio].map(|time| time * drift * (1.0 + noise * random.f64()))
        };
        Turns((0..count).map(turn).collect())
    }

    #[test]
    fn only_a_gain_above_the_noise_and_the_margin_counts() {
        let wins = |count, ratio, noise| {
            (0..200).filter(|&seed| turns(seed, count, ratio, noise).gains(0.01)).count()
        };
        assert_eq!(wins(25, 0.95, 0.03), 200);
        assert_eq!(wins(25, 0.995, 0.001), 0);
        assert_eq!(wins(25, 1.03, 0.1), 0);
        assert_eq!(wins(Turns::CONVINCING - 1, 0.6, 0.0), 0);
        assert_eq!(wins(Turns::FEW, 0.3, 0.5), 200);
        assert_eq!(wins(Turns::FEW, 3.3, 0.5), 0);
        assert_eq!(wins(Turns::FEW - 1, 0.1, 0.0), 0);
        assert!(wins(25, 1.0, 0.3) <= 4);
        assert!(turns(0, 25, 1.05, 0.03).loses(0.01));
    }

    #[test]
    fn a_build_can_trail_without_a_clear_loss() {
        let close = Turns([0.95, 1.005, 1.06].repeat(5).into_iter().map(|new| [1.0, new]).collect());
        assert!(close.trails() && !close.loses(0.0));
        assert!(!turns(0, 25, 0.99, 0.001).trails());
    }
}
