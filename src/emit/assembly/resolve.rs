//! Gives each gap its length, and then every label its offset.

use super::{Assembled, Assembly, Difference, Gap, LINE_BYTES, Label, Position, Span};
use crate::report::Failure;

/// After this many rounds of lengthening, every span is made long, which keeps the work linear.
const MAX_ROUNDS: usize = 12;

/// The longest code that is fitted into lines.
const MAX_FITTED_BYTES: u64 = 128;

impl<S: Span> Assembly<S> {
    /// Appends the constants and tables, and resolves every label.
    pub(in crate::emit) fn finish(mut self) -> Result<Assembled, Failure> {
        self.append_data();
        if self.bytes.len() > S::MAX_CODE_BYTES as usize {
            return Err(Failure::CodeTooLarge);
        }
        let shifts = self.relax();
        if self.bytes.len() as u64 + shifts[self.gaps.len()] > S::MAX_CODE_BYTES.into() {
            return Err(Failure::CodeTooLarge);
        }
        Ok(self.write(&shifts))
    }

    fn append_data(&mut self) {
        let mut constants = std::mem::take(&mut self.constants.entries);
        constants.sort_by_key(|&((_, len), _)| std::cmp::Reverse(len));
        match constants.first() {
            Some(&((_, longest), _)) => self.align(longest as u32),
            None if !self.tables.entries.is_empty() => self.align(self.entry_size.bytes()),
            None => {}
        }
        for ((value, len), label) in constants {
            self.bind(label);
            self.put(&[value.to_le_bytes(); 2].as_flattened()[..len]);
        }
        for (targets, label) in &self.tables.entries {
            self.labels[label.0 as usize] = self.here();
            let len = targets.len() * self.entry_size.bytes() as usize;
            self.bytes.resize(self.bytes.len() + len.next_multiple_of(1 << S::LOG2_ALIGNMENT), 0);
        }
    }

    /// Lengthens spans until all reach. Returns, for each count of gaps, their total length.
    fn relax(&mut self) -> Vec<u64> {
        let mut shifts = vec![0; self.gaps.len() + 1];
        for round in 0.. {
            for (index, (at, gap)) in self.gaps.iter().enumerate() {
                let start = u64::from(*at) + shifts[index];
                let len = match *gap {
                    Gap::Span { span, long, .. } => span.len(long).into(),
                    Gap::Align(alignment) => start.next_multiple_of(alignment.into()) - start,
                    Gap::Fit { ends, most } => self
                        .fitting(index, start, ends)
                        .filter(|&len| len <= most.into())
                        .unwrap_or(0),
                };
                shifts[index + 1] = shifts[index] + len;
            }
            let mut changed = false;
            for (index, (at, gap)) in self.gaps.iter_mut().enumerate() {
                if let Gap::Span { span, to, long: long @ false } = gap {
                    let start = i64::from(*at) + shifts[index] as i64;
                    let distance = offset(self.labels[to.0 as usize], &shifts) - start;
                    *long = round >= MAX_ROUNDS || !span.short_reaches(distance);
                    changed |= *long;
                }
            }
            if !changed {
                break;
            }
        }
        shifts
    }

    /// The padding that would move the code between two labels to the start of a line, where that
    /// spares it one. It goes in the gap with this index, which begins at `start`.
    fn fitting(&self, index: usize, start: u64, ends: [Label; 2]) -> Option<u64> {
        let [from, to] = ends.map(|label| {
            let end = self.labels[label.0 as usize];
            let spans = self.gaps[index + 1..end.gaps as usize].iter().map(|(_, gap)| match *gap {
                Gap::Span { span, long, .. } => u64::from(span.len(long)),
                Gap::Align(_) | Gap::Fit { .. } => 0,
            });
            start + u64::from(end.bytes - self.gaps[index].0) + spans.sum::<u64>()
        });
        let lines = to.div_ceil(LINE_BYTES) - from / LINE_BYTES;
        (to - from <= MAX_FITTED_BYTES && lines > (to - from).div_ceil(LINE_BYTES))
            .then(|| from.next_multiple_of(LINE_BYTES) - from)
    }

    fn write(self, shifts: &[u64]) -> Assembled {
        let labels: Vec<_> = self.labels.iter().map(|&at| offset(at, shifts) as u32).collect();
        let mut bytes = Vec::with_capacity(offset(self.here(), shifts) as usize);
        let mut copied = 0;
        for (index, (at, gap)) in self.gaps.iter().enumerate() {
            bytes.extend_from_slice(&self.bytes[copied..*at as usize]);
            copied = *at as usize;
            match *gap {
                Gap::Span { span, to, long } => {
                    let distance = i64::from(labels[to.0 as usize]) - bytes.len() as i64;
                    span.write(long, distance, &mut bytes);
                }
                Gap::Align(_) | Gap::Fit { .. } => {
                    S::pad((shifts[index + 1] - shifts[index]) as u32, &mut bytes)
                }
            }
            assert_eq!(bytes.len() as u64, copied as u64 + shifts[index + 1], "a gap's length");
        }
        bytes.extend_from_slice(&self.bytes[copied..]);

        for Difference { at, to, addend } in self.differences {
            let field = bytes[offset(at, shifts) as usize..].first_chunk_mut::<4>();
            let field = field.expect("four bytes follow a relative reference");
            let distance = (i64::from(labels[to.0 as usize]) - offset(at, shifts)) as i32;
            *field = (i32::from_le_bytes(*field) + distance + addend).to_le_bytes();
        }
        let size = self.entry_size.bytes() as usize;
        for (targets, label) in &self.tables.entries {
            let start = labels[label.0 as usize];
            for (entry, to) in bytes[start as usize..].chunks_exact_mut(size).zip(targets) {
                let distance = labels[to.0 as usize] as i32 - start as i32;
                entry.copy_from_slice(&(distance >> S::LOG2_ALIGNMENT).to_le_bytes()[..size]);
            }
        }
        let records = self.records.into_iter().map(|(at, r)| (offset(at, shifts) as u32, r));
        Assembled { bytes, records: records.collect(), labels, alignment: self.alignment }
    }
}

fn offset(position: Position, shifts: &[u64]) -> i64 {
    i64::from(position.bytes) + shifts[position.gaps as usize] as i64
}
