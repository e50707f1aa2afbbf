//! Whether enough samples bear an expectation out that luck is no likely reason for it.

/// An expectation is firm if luck is a less likely reason for it than this.
const SIGNIFICANCE: f64 = 0.01;

#[derive(Clone, Copy, Debug)]
pub struct Support {
    pub samples: u64,
    pub is_firm: bool,
}

impl Support {
    /// `luck` is the chance that one sample agrees by accident.
    pub fn of(samples: u64, luck: f64) -> Self {
        Self { samples, is_firm: luck.powf(samples as f64) < SIGNIFICANCE }
    }

    /// For samples that all came out as one of a few known ways.
    pub fn among(samples: u64, ways: usize) -> Self {
        Self::of(samples, ways as f64 / (ways + 1) as f64)
    }
}
