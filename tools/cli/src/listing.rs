//! Disassembly as `compile` and `compare` print it.

use std::fmt::Write;

use anyhow::Result;
use extfold_harness::{Arch, Listing};

use crate::compile::Compiled;

pub fn plain(arch: Arch, functions: &[Compiled]) -> Result<String> {
    let mut texts = Vec::new();
    for Compiled { func, code, .. } in functions {
        texts.push(format!("{}:\n{}", func.name, Listing::new(arch, func, code)?));
    }
    Ok(texts.join("\n"))
}

pub fn side_by_side(arch: Arch, stock: &[Compiled], ours: &[Compiled]) -> Result<String> {
    let mut text = String::new();
    let mut totals = [(0, 0); 2];
    for (stock, ours) in stock.iter().zip(ours) {
        let left = Listing::new(arch, &stock.func, &stock.code)?;
        let right = Listing::new(arch, &ours.func, &ours.code)?;
        let title =
            if ours.report.fallback().is_some() { "extfold (fell back)" } else { "extfold" };
        writeln!(
            text,
            "{}:\n{}",
            stock.func.name,
            Listing::side_by_side(("cranelift", &left), (title, &right))
        )?;
        for (total, listing) in totals.iter_mut().zip([left, right]) {
            *total = (total.0 + listing.instructions, total.1 + listing.bytes);
        }
    }
    for (name, (instructions, bytes)) in ["cranelift:", "extfold:"].into_iter().zip(totals) {
        writeln!(text, "total {name:<10} {instructions} instructions, {bytes} bytes")?;
    }
    Ok(text)
}
