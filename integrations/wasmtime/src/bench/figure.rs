//! Ratios of extfold to stock Cranelift.

use anyhow::Result;

use crate::hook::Backend;

/// One measure under both backends.
#[derive(Clone, Copy)]
pub struct Figure {
    pub ours: f64,
    pub stock: f64,
    /// The least and the greatest ratio in the middle half of the pairs, if it varies.
    pub quartiles: Option<(f64, f64)>,
}

impl Figure {
    pub fn once(mut measure: impl FnMut(Backend) -> Result<f64>) -> Result<Self> {
        let (ours, stock) = (measure(Backend::Extfold)?, measure(Backend::Cranelift)?);
        Ok(Self { ours, stock, quartiles: None })
    }

    /// The pair with the median ratio. The backends take turns to go first.
    pub fn paired(pairs: u16, mut measure: impl FnMut(Backend) -> Result<f64>) -> Result<Self> {
        let mut all = Vec::new();
        for pair in 0..pairs {
            let early = (pair % 2 == 0).then(|| measure(Backend::Cranelift)).transpose()?;
            let ours = measure(Backend::Extfold)?;
            let stock = early.map_or_else(|| measure(Backend::Cranelift), Ok)?;
            all.push(Self { ours, stock, quartiles: None });
        }
        all.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
        let (quarter, last) = (all.len() / 4, all.len() - 1);
        let quartiles = Some((all[quarter].ratio(), all[last - quarter].ratio()));
        Ok(Self { quartiles, ..all[all.len() / 2] })
    }

    pub fn ratio(&self) -> f64 {
        self.ours / self.stock
    }
}
