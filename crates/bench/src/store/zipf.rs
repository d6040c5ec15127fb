//! YCSB's skewed choice of records, by the method of Gray and others.

use fastrand::Rng;

/// YCSB's constant.
const SKEW: f64 = 0.99;

pub struct Zipf {
    count: u64,
    zeta: f64,
    eta: f64,
}

impl Zipf {
    pub fn new(count: u64) -> Self {
        let zeta_of = |count: u64| (1..=count).map(|rank| (rank as f64).powf(-SKEW)).sum::<f64>();
        let zeta = zeta_of(count);
        Self { count, zeta, eta: (1.0 - (2.0 / count as f64).powf(1.0 - SKEW)) / (1.0 - zeta_of(2) / zeta) }
    }

    /// A rank below the count. Zero is the likeliest.
    pub fn rank(&self, random: &mut Rng) -> u64 {
        let uniform = random.f64();
        if uniform * self.zeta < 1.0 + 0.5f64.powf(SKEW) {
            return u64::from(uniform * self.zeta >= 1.0);
        }
        let fraction = (self.eta * uniform - self.eta + 1.0).powf(1.0 / (1.0 - SKEW));
        ((self.count as f64 * fraction) as u64).min(self.count - 1)
    }
}

#[test]
fn a_rank_is_about_as_likely_as_its_inverse() {
    let (zipf, mut random, mut counts) = (Zipf::new(1000), Rng::with_seed(1), [0.0; 1000]);
    (0..1_000_000).for_each(|_| counts[zipf.rank(&mut random) as usize] += 1.0);
    for rank in [1, 9, 99] {
        let ratio = counts[0] / counts[rank] / (rank as f64 + 1.0).powf(SKEW);
        assert!((0.85..1.15).contains(&ratio), "{rank}: {ratio}");
    }
}
