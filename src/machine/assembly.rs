//! Bytes with labels, whose branches are given their shortest form once everything is known.
//!
//! Fixed bytes are stored as they come. Between them lie gaps: instructions whose length depends on
//! a distance, and padding. A position is therefore a count of fixed bytes and a count of gaps.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExternalName, Inst, RelSourceLoc, TrapCode};
use cranelift_codegen::isa::unwind::UnwindInst;
use cranelift_codegen::packed_option::PackedOption;
use cranelift_codegen::{CodegenError, MachDebugTagPos};
use rustc_hash::FxHashMap;

use super::{Frame, Size};

/// After this many rounds of lengthening, every span is made long, which keeps the work linear.
const MAX_ROUNDS: usize = 12;

/// A line of the instruction cache, the longest code that is fitted into lines, and the most padding
/// that this may take.
const LINE_BYTES: u64 = 64;
const MAX_FITTED_BYTES: u64 = 128;
const MAX_FITTING_BYTES: u64 = 32;

/// An instruction, or a short sequence, that refers to a label and has a short and a long form.
/// Distances run from its first byte to the label.
pub(crate) trait Span: Copy {
    /// The most bytes that a function may have. The long form reaches across all of them.
    const MAX_CODE_BYTES: u32;

    /// Every instruction starts at a multiple of two to this power.
    const LOG2_ALIGNMENT: u8;

    fn len(self, long: bool) -> u32;

    fn short_reaches(self, distance: i64) -> bool;

    fn write(self, long: bool, distance: i64, out: &mut Vec<u8>);

    /// Appends bytes that do nothing when executed.
    fn pad(len: u32, out: &mut Vec<u8>);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Label(pub u32);

/// A table after the code. Each entry is the signed distance from its start to a target.
#[derive(Clone, Copy)]
pub(crate) struct Table {
    pub start: Label,
    /// Of an entry: 16 or 32 bits.
    pub size: Size,
    /// An entry is to be shifted left by this much.
    pub shift: u8,
}

/// Something that the embedder is told about a position in the code.
pub(super) enum Record {
    Trap(TrapCode),
    Reloc {
        kind: Reloc,
        name: ExternalName,
        addend: i64,
    },
    CallSite,
    /// The last so many bytes may be replaced with no-ops.
    Patchable(u32),
    /// Those of the instruction.
    DebugTags(MachDebugTagPos, Inst),
    Unwind(UnwindInst),
    /// The source location from here on.
    Source(RelSourceLoc),
}

#[derive(Clone, Copy, Default)]
struct Position {
    bytes: u32,
    gaps: u32,
}

enum Gap<S> {
    Span {
        span: S,
        to: Label,
        long: bool,
    },
    Align(u32),
    /// Padding to the next line, if the code up to this label then lies in fewer lines.
    Fit(Label),
}

/// Four bytes that are to hold `to - at + addend`.
struct Difference {
    at: Position,
    to: Label,
    addend: i32,
}

pub(crate) struct Assembly<S> {
    bytes: Vec<u8>,
    /// Each with the number of fixed bytes before it.
    gaps: Vec<(u32, Gap<S>)>,
    labels: Vec<Position>,
    differences: Vec<Difference>,
    records: Vec<(Position, Record)>,
    alignment: u32,
    source: RelSourceLoc,

    // What follows the code.
    traps: Pool<(TrapCode, RelSourceLoc)>,
    constants: Pool<(u128, usize)>,
    tables: Pool<Vec<Label>>,
    entry_size: Size,
}

/// Labelled things, each kept once, in the order of their first use.
struct Pool<K> {
    entries: Vec<(K, Label)>,
    labels: FxHashMap<K, Label>,
}

impl<K> Default for Pool<K> {
    fn default() -> Self {
        Self { entries: Vec::new(), labels: FxHashMap::default() }
    }
}

impl<K: Clone + Eq + std::hash::Hash> Pool<K> {
    fn label(&mut self, key: K, labels: &mut Vec<Position>) -> Label {
        *self.labels.entry(key.clone()).or_insert_with(|| {
            let label = new_label(labels);
            self.entries.push((key, label));
            label
        })
    }
}

fn new_label(labels: &mut Vec<Position>) -> Label {
    labels.push(Position::default());
    Label(labels.len() as u32 - 1)
}

/// Finished bytes, and what is known of their offsets.
pub(super) struct Assembled {
    pub bytes: Vec<u8>,
    /// In order of offset.
    pub records: Vec<(u32, Record)>,
    pub labels: Vec<u32>,
    pub alignment: u32,
}

impl<S: Span> Assembly<S> {
    /// The most code that tables with 16-bit entries reach across.
    pub(super) const SHORT_TABLE_REACH: usize = 1 << (15 + S::LOG2_ALIGNMENT);

    /// The first labels are those of the blocks.
    pub(super) fn new(blocks: usize, expected_bytes: usize, entry_size: Size) -> Self {
        Self {
            bytes: Vec::with_capacity(expected_bytes),
            gaps: Vec::with_capacity(blocks),
            labels: vec![Position::default(); blocks],
            differences: Vec::new(),
            records: Vec::with_capacity(expected_bytes / 8),
            alignment: 1,
            source: RelSourceLoc::default(),
            traps: Pool::default(),
            constants: Pool::default(),
            tables: Pool::default(),
            entry_size,
        }
    }

    fn here(&self) -> Position {
        Position { bytes: self.bytes.len() as u32, gaps: self.gaps.len() as u32 }
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// The bytes that were put last.
    pub fn last_bytes<const N: usize>(&mut self) -> &mut [u8; N] {
        self.bytes.last_chunk_mut().expect("that many bytes were put")
    }

    pub fn label(&mut self) -> Label {
        new_label(&mut self.labels)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.here();
    }

    pub fn span(&mut self, span: S, to: Label) {
        self.gaps.push((self.here().bytes, Gap::Span { span, to, long: false }));
    }

    /// Pads to a multiple of `alignment` bytes, a power of two.
    pub fn align(&mut self, alignment: u32) {
        self.alignment = self.alignment.max(alignment);
        self.gaps.push((self.here().bytes, Gap::Align(alignment)));
    }

    /// Keeps the code from here to the label in as few lines as it needs, if that is cheap.
    pub(super) fn fit(&mut self, end: Label) {
        self.alignment = self.alignment.max(LINE_BYTES as u32);
        self.gaps.push((self.here().bytes, Gap::Fit(end)));
    }

    /// The next four bytes, which the caller puts, become the distance from their own start to the
    /// label, plus the addend and whatever they held.
    pub fn relative(&mut self, to: Label, addend: i32) {
        self.differences.push(Difference { at: self.here(), to, addend });
    }

    fn record(&mut self, record: Record) {
        self.records.push((self.here(), record));
    }

    /// The next instruction may trap.
    pub fn trap(&mut self, code: TrapCode) {
        self.record(Record::Trap(code));
    }

    /// The next bytes are to be relocated.
    pub fn reloc(&mut self, kind: Reloc, name: &ExternalName, addend: i64) {
        self.record(Record::Reloc { kind, name: name.clone(), addend });
    }

    /// The last `len` bytes are to be relocated.
    pub fn reloc_last(&mut self, len: u32, kind: Reloc, name: &ExternalName, addend: i64) {
        let at = Position { bytes: self.here().bytes - len, ..self.here() };
        self.records.push((at, Record::Reloc { kind, name: name.clone(), addend }));
    }

    /// The last instruction was a call, with the debug tags of `tagged`.
    pub fn call_site(&mut self, tagged: PackedOption<Inst>) {
        self.record(Record::CallSite);
        if let Some(inst) = tagged.expand() {
            self.record(Record::DebugTags(MachDebugTagPos::Post, inst));
        }
    }

    /// What follows has the debug tags of `tagged`.
    pub(super) fn debug_tags(&mut self, tagged: PackedOption<Inst>) {
        if let Some(inst) = tagged.expand() {
            self.record(Record::DebugTags(MachDebugTagPos::Pre, inst));
        }
    }

    /// How many bytes have been put.
    pub fn fixed_len(&self) -> u32 {
        self.here().bytes
    }

    /// The embedder may replace with no-ops what was put since [`Self::fixed_len`] was `start`.
    pub fn patchable_since(&mut self, start: u32) {
        self.record(Record::Patchable(self.fixed_len() - start));
    }

    /// The last instruction took this step of the prologue.
    pub fn unwind(&mut self, frame: &Frame, step: UnwindInst) {
        if frame.unwind_info {
            self.record(Record::Unwind(step));
        }
    }

    pub(super) fn source(&mut self, loc: RelSourceLoc) {
        if self.source != loc {
            self.source = loc;
            self.record(Record::Source(loc));
        }
    }

    /// An instruction after the code that traps with this code and the current source location.
    pub fn trap_label(&mut self, code: TrapCode) -> Label {
        self.traps.label((code, self.source), &mut self.labels)
    }

    /// The low `len` bytes of the value, after the code, aligned to their length: 4, 8 or 16.
    pub fn constant(&mut self, value: u128, len: usize) -> Label {
        self.constants.label((value, len), &mut self.labels)
    }

    pub(super) fn jump_table(&mut self, targets: Vec<Label>) -> Table {
        let start = self.tables.label(targets, &mut self.labels);
        Table { start, size: self.entry_size, shift: S::LOG2_ALIGNMENT }
    }

    pub(super) fn owes_traps(&self) -> bool {
        !self.traps.entries.is_empty()
    }

    /// Appends the traps that have been asked for so far.
    pub(super) fn put_traps(&mut self, trap: impl Fn(&mut Self)) {
        for ((code, loc), label) in std::mem::take(&mut self.traps).entries {
            self.source(loc);
            self.bind(label);
            self.trap(code);
            trap(self);
        }
        self.source(RelSourceLoc::default());
    }

    /// Appends the constants and tables, and resolves every label.
    pub(super) fn finish(mut self) -> Result<Assembled, CodegenError> {
        self.append_data();
        if self.bytes.len() > S::MAX_CODE_BYTES as usize {
            return Err(CodegenError::CodeTooLarge);
        }
        let shifts = self.relax();
        if self.bytes.len() as u64 + shifts[self.gaps.len()] > S::MAX_CODE_BYTES.into() {
            return Err(CodegenError::CodeTooLarge);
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
            self.put(&value.to_le_bytes()[..len]);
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
                    Gap::Fit(end) => self.fitting(index, start, end),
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

    /// The length of the [`Gap::Fit`] with this index, if it begins at `start`.
    fn fitting(&self, index: usize, start: u64, end: Label) -> u64 {
        let end = self.labels[end.0 as usize];
        let spans = self.gaps[index + 1..end.gaps as usize].iter().map(|(_, gap)| match *gap {
            Gap::Span { span, long, .. } => u64::from(span.len(long)),
            Gap::Align(_) | Gap::Fit(_) => 0,
        });
        let len = u64::from(end.bytes - self.gaps[index].0) + spans.sum::<u64>();
        let padding = start.next_multiple_of(LINE_BYTES) - start;
        let straddles = (start % LINE_BYTES + len).div_ceil(LINE_BYTES) > len.div_ceil(LINE_BYTES);
        if straddles && len <= MAX_FITTED_BYTES && padding <= MAX_FITTING_BYTES {
            padding
        } else {
            0
        }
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
                Gap::Align(_) | Gap::Fit(_) => {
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
