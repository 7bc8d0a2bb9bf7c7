//! Draws tables as an SVG bar chart: a panel for each table, and a row for each kernel.
//!
//! All panels share one scale, which starts at zero and grows to hold the worst loss.

use std::fmt::{self, Write};

use crate::table::{Group, Ratios, Table};

const SERIES: [(&str, &str); 3] =
    [("stock Cranelift", "#c9ced6"), ("LLVM", "#e69f00"), ("extfold", "#0072b2")];
const MARGIN: f64 = 16.0;
const NAMES_WIDTH: f64 = 170.0;
const PANEL_WIDTH: f64 = 230.0;
/// What a panel keeps free for the figure after its longest bar.
const FIGURE_WIDTH: f64 = 44.0;
/// The caption needs the width of this many panels.
const MIN_PANELS: usize = 3;
const HEADER_HEIGHT: f64 = 104.0;
const GROUP_HEIGHT: f64 = 26.0;
const ROW_HEIGHT: f64 = 33.0;
const BAR_HEIGHT: f64 = 9.0;
const BOLD: &str = r#"font-weight="bold""#;

/// Every table must list the same kernels.
pub fn draw(tables: &[Table], conditions: &str) -> Result<String, fmt::Error> {
    let rows = tables.iter().flat_map(|table| &table.groups).flat_map(|group| &group.rows);
    let longest = rows.flat_map(|row| row.ratios()).flatten().fold(1.0, f64::max);
    let scale = (PANEL_WIDTH - FIGURE_WIDTH) / longest;
    let mut chart = Chart { body: String::new(), scale, y: HEADER_HEIGHT };
    chart.header(tables, conditions)?;
    for index in 0..tables[0].groups.len() {
        chart.group(&Vec::from_iter(tables.iter().map(|table| &table.groups[index])))?;
    }
    let (width, height) = (panel_left(tables.len().max(MIN_PANELS)), chart.y + MARGIN);
    Ok(format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"
viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%" height="100%" fill="white"/>
{}</svg>
"##,
        chart.body
    ))
}

fn panel_left(panel: usize) -> f64 {
    MARGIN + NAMES_WIDTH + panel as f64 * PANEL_WIDTH
}

struct Chart {
    body: String,
    /// The length of stock's bars.
    scale: f64,
    /// The top of the next row.
    y: f64,
}

impl Chart {
    fn header(&mut self, tables: &[Table], conditions: &str) -> fmt::Result {
        let title = "Ratio to stock Cranelift: shorter is better";
        self.text(MARGIN, 28.0, &format!(r#"{BOLD} font-size="15""#), title)?;
        self.text(MARGIN, 48.0, "", conditions)?;
        self.text(MARGIN, 64.0, "", "Instructions are counted under emulation.")?;
        let shown = SERIES.iter().zip(tables[0].groups[0].geometric_means());
        let mut x = panel_left(0) + 1.5 * PANEL_WIDTH;
        for ((name, color), _) in shown.filter(|(_, mean)| mean.is_some()) {
            self.rect(x, 18.0, 11.0, 11.0, color)?;
            self.text(x + 16.0, 28.0, "", name)?;
            x += 40.0 + 6.0 * name.len() as f64;
        }
        for (panel, table) in tables.iter().enumerate() {
            self.text(panel_left(panel), HEADER_HEIGHT - 8.0, BOLD, &table.title)?;
        }
        Ok(())
    }

    /// One folder's kernels, given their figures in each panel.
    fn group(&mut self, panels: &[&Group]) -> fmt::Result {
        self.rect(MARGIN, self.y, panel_left(panels.len()) - 2.0 * MARGIN, 1.0, SERIES[0].1)?;
        self.text(MARGIN, self.y + 18.0, BOLD, &format!("benches/{}", panels[0].name))?;
        self.y += GROUP_HEIGHT;
        for (index, row) in panels[0].rows.iter().enumerate() {
            self.row(&row.name, "", panels.iter().map(|group| group.rows[index].ratios()))?;
        }
        self.row("geometric mean", BOLD, panels.iter().map(|group| group.geometric_means()))?;
        self.y += BAR_HEIGHT;
        Ok(())
    }

    fn row(
        &mut self,
        name: &str,
        style: &str,
        panels: impl Iterator<Item = Ratios>,
    ) -> fmt::Result {
        self.text(MARGIN + 8.0, self.y + 2.0 * BAR_HEIGHT, style, name)?;
        let small = format!(r#"{style} font-size="9""#);
        for (panel, ratios) in panels.enumerate() {
            let (x, mut y) = (panel_left(panel), self.y);
            for (series, ratio) in ratios.into_iter().enumerate() {
                let Some(ratio) = ratio else { continue };
                let length = ratio * self.scale;
                self.rect(x, y, length, BAR_HEIGHT - 1.0, SERIES[series].1)?;
                // Stock's figure is always 1.
                if series > 0 {
                    self.text(x + length + 3.0, y + 7.5, &small, &format!("{ratio:.2}"))?;
                }
                y += BAR_HEIGHT;
            }
        }
        self.y += ROW_HEIGHT;
        Ok(())
    }

    fn rect(&mut self, x: f64, y: f64, width: f64, height: f64, color: &str) -> fmt::Result {
        let size = format!(r#"width="{width:.1}" height="{height}""#);
        writeln!(self.body, r#"<rect x="{x}" y="{y}" {size} fill="{color}"/>"#)
    }

    fn text(&mut self, x: f64, y: f64, style: &str, text: &str) -> fmt::Result {
        let text = text.replace('&', "&amp;").replace('<', "&lt;");
        writeln!(self.body, r#"<text x="{x:.1}" y="{y}" {style}>{text}</text>"#)
    }
}
