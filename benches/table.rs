//! Figures by kernel, their means, and how they are printed.

use std::fmt;

use crate::measure::{Figure, Figures};

/// One part's figures on one target.
pub struct Table {
    pub title: String,
    pub groups: Vec<Group>,
}

/// The kernels of one folder: at least one.
pub struct Group {
    pub name: &'static str,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub name: String,
    pub figures: Figures,
}

/// Stock's, LLVM's and extfold's, in the order in which they are shown.
pub type Ratios = [Option<f64>; 3];

impl Row {
    fn columns(&self) -> [Option<Figure>; 3] {
        [Some(self.figures.stock), self.figures.llvm, Some(self.figures.ours)]
    }

    pub fn ratios(&self) -> Ratios {
        self.columns().map(|figure| Some(figure?.ratio))
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let values = self.columns().map(|figure| cell(figure.map(|figure| figure.value), 0));
        let [_, llvm, ours] = self.ratios().map(|ratio| cell(ratio, 3));
        write!(f, "  {:<38}{}{llvm}{ours}", self.name, values.concat())
    }
}

impl Group {
    pub fn geometric_means(&self) -> Ratios {
        self.reduce(|ratios| ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64))
    }

    pub fn summary(&self) -> String {
        let line = |what: &str, ratios: Ratios| {
            let [_, llvm, ours] = ratios.map(|ratio| cell(ratio, 3));
            format!("  {:<74}{llvm}{ours}", format!("{}: {what}", self.name))
        };
        let worst = self.reduce(|ratios| ratios.iter().copied().fold(0.0, f64::max));
        format!("{}\n{}", line("geometric mean", self.geometric_means()), line("worst", worst))
    }

    fn reduce(&self, reduce: fn(&[f64]) -> f64) -> Ratios {
        std::array::from_fn(|column| {
            let ratios: Option<Vec<_>> = self.rows.iter().map(|row| row.ratios()[column]).collect();
            ratios.as_deref().map(reduce)
        })
    }
}

pub fn heading(title: &str) -> String {
    let names = ["stock", "llvm", "extfold", "llvm/stock", "ours/stock"];
    format!("{title:<40}{}", names.map(|name| format!("{name:>12}")).concat())
}

fn cell(figure: Option<f64>, decimals: usize) -> String {
    figure.map_or(format!("{:>12}", "-"), |figure| format!("{figure:>12.decimals$}"))
}
