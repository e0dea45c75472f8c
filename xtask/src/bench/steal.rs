//! CPU time that a virtual machine wanted and its host gave to others.

use std::fs;

/// Counts since boot, over all cores.
#[derive(Clone, Copy, Default)]
pub struct Ticks {
    used: u64,
    stolen: u64,
}

impl Ticks {
    pub fn now() -> Self {
        Self::parse(&fs::read_to_string("/proc/stat").unwrap_or_default()).unwrap_or_default()
    }

    fn parse(stat: &str) -> Option<Self> {
        let counts = stat.lines().next()?.split_whitespace().filter_map(|word| word.parse().ok());
        let counts: Vec<u64> = counts.collect();
        let [user, nice, system, _idle, _waiting, irq, soft_irq, stolen] = *counts.first_chunk()?;
        Some(Self { used: user + nice + system + irq + soft_irq, stolen })
    }

    /// From 0 to 1.
    pub fn share_stolen_since(self, earlier: Self) -> f64 {
        let stolen = self.stolen.saturating_sub(earlier.stolen);
        let wanted = stolen + self.used.saturating_sub(earlier.used);
        stolen as f64 / wanted.max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::Ticks;

    #[test]
    fn idle_time_is_not_wanted_time() {
        let earlier = Ticks::parse("cpu  100 0 50 1000 5 0 0 10 0 0\ncpu0 1 2").unwrap();
        let later = Ticks::parse("cpu  150 0 70 9000 9 0 5 35 0 0\ncpu0 3 4").unwrap();
        assert_eq!(later.share_stolen_since(earlier).to_string(), "0.25");
    }
}
