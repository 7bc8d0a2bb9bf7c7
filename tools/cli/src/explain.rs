//! Prints what became of each extend.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use crate::compile::Compiled;
use crate::source::File;

pub fn text(file: &File, functions: &[Compiled]) -> Result<String, fmt::Error> {
    let mut out = String::new();
    let mut counters = BTreeMap::<_, usize>::new();
    let (mut folded, mut stayed) = (0, 0);
    for (definition, Compiled { report, .. }) in file.functions().zip(functions) {
        writeln!(out, "{}", definition.at(None))?;
        match report.fallback() {
            Some(fallback) => writeln!(out, "  compiled by stock Cranelift: {fallback}")?,
            None if report.extends().is_empty() => writeln!(out, "  no extends")?,
            None => {}
        }
        for extend in report.extends() {
            writeln!(out, "  {extend}")?;
            *if extend.folded_by.is_some() { &mut folded } else { &mut stayed } += 1;
        }
        for (rule, count) in report.counters() {
            *counters.entry(rule).or_default() += count;
        }
    }
    writeln!(out)?;
    for (rule, count) in counters {
        writeln!(out, "{count:>6}  {rule}")?;
    }
    writeln!(out, "{folded} extends folded, {stayed} stay")?;
    Ok(out)
}
