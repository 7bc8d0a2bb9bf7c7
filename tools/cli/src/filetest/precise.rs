//! `precise-output` expectations: after a function, a block of comments for each target line.
//!
//! ```text
//! ; aarch64:
//! ;   ldrsw x0, [x0]
//! ;   ret
//! ```

use std::collections::BTreeMap;
use std::ops::Range;

use extfold_harness::Listing;

use crate::source::{Definition, Source};

/// The title of a block that holds stock Cranelift's own listing.
pub const STOCK_TITLE: &str = "VCode";

/// The lines after a function's closing brace, up to the next function.
pub struct Trailer<'a> {
    /// The index of the first line in the file.
    start: usize,
    lines: &'a [&'a str],
}

impl<'a> Trailer<'a> {
    pub fn of(definition: Definition, file: &'a [&'a str]) -> Self {
        let code = |line: &'a str| line.split(';').next().unwrap_or_default().trim();
        let body = definition.line() - 1;
        let start =
            body + 1 + file[body..].iter().take_while(|line| !code(line).contains('}')).count();
        let len = file[start..].iter().take_while(|line| code(line).is_empty()).count();
        Self { start, lines: &file[start..start + len] }
    }

    /// The lines of the block with `title`, the title's among them.
    fn block(&self, title: &str) -> Option<Range<usize>> {
        let heading = format!("; {title}:");
        let first = self.lines.iter().position(|line| line.trim() == heading)?;
        let belongs = |line: &str| match line.trim().strip_prefix(';') {
            Some(text) if title == STOCK_TITLE => !text.trim_start().starts_with("run"),
            Some(text) => text.starts_with("  ") || text.starts_with('\t') || is_label(text.trim()),
            None => false,
        };
        Some(
            first
                ..first
                    + 1
                    + self.lines[first + 1..].iter().take_while(|line| belongs(line)).count(),
        )
    }

    /// The expected lines for the target line `title`, without their indentation.
    pub fn expected(&self, title: &str) -> Option<Vec<&'a str>> {
        let lines = self.lines[self.block(title)?].iter().skip(1);
        Some(lines.map(|line| line.trim().trim_start_matches(';').trim()).collect())
    }

    /// Plans to make `listing` the expectation for `title`.
    pub fn bless(&self, title: &str, listing: &Listing, edits: &mut Edits) {
        let comments = self.lines.iter().take_while(|line| !line.trim().is_empty()).count();
        let old =
            self.block(title).or_else(|| self.block(STOCK_TITLE)).unwrap_or(comments..comments);
        let new = edits.0.entry((self.start + old.start, self.start + old.end)).or_default();
        new.push(format!("; {title}:"));
        new.extend(listing.lines.iter().map(|line| format!("; {line}")));
    }
}

fn is_label(text: &str) -> bool {
    let number = text.strip_prefix('L').and_then(|text| text.strip_suffix(':'));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}

/// New lines for ranges of old ones.
#[derive(Default)]
pub struct Edits(BTreeMap<(usize, usize), Vec<String>>);

impl Edits {
    /// The edited file, with its own line endings, if anything changes.
    pub fn apply(self, source: &Source) -> Option<String> {
        if self.0.is_empty() {
            return None;
        }
        let old: Vec<_> = source.lines().collect();
        let (mut lines, mut done) = (Vec::new(), 0);
        for (&(start, end), new) in &self.0 {
            lines.extend(&old[done..start.max(done)]);
            lines.extend(new.iter().map(String::as_str));
            done = end.max(done);
        }
        lines.extend(&old[done..]);
        Some(lines.join(source.newline) + source.newline)
    }
}
