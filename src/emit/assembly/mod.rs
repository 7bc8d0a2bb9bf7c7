//! Bytes with labels, whose branches are given their shortest form once everything is known.
//!
//! Fixed bytes are stored as they come. Between them lie gaps: instructions whose length depends on
//! a distance, and padding. A position is therefore a count of fixed bytes and a count of gaps.

mod resolve;

use rustc_hash::FxHashMap;

use super::{Motion, Record, Reloc, UnwindInst};
use crate::frame::Frame;
use crate::ir::{Name, Origin, SourceLoc, TrapCode};
use crate::mir::Size;

/// A line of the instruction cache.
const LINE_BYTES: u64 = 64;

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
    /// See [`Assembly::fit`].
    Fit {
        ends: [Label; 2],
        most: u32,
    },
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
    source: SourceLoc,
    handlers: Pool<(Origin, u32)>,
    /// Present if they are to be checked.
    pub(super) motions: Option<Vec<Motion>>,

    // What follows the code.
    traps: Pool<(TrapCode, SourceLoc)>,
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

    /// The first labels are those of the blocks. The other counts are guesses.
    pub fn new(blocks: usize, bytes: usize, records: usize, entry_size: Size) -> Self {
        Self {
            bytes: Vec::with_capacity(bytes),
            gaps: Vec::with_capacity(blocks),
            labels: vec![Position::default(); blocks],
            differences: Vec::new(),
            records: Vec::with_capacity(records),
            alignment: 1,
            source: SourceLoc::default(),
            handlers: Pool::default(),
            motions: None,
            traps: Pool::default(),
            constants: Pool::default(),
            tables: Pool::default(),
            entry_size,
        }
    }

    #[inline]
    fn here(&self) -> Position {
        Position { bytes: self.bytes.len() as u32, gaps: self.gaps.len() as u32 }
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Says what the last instruction does to the frame.
    #[inline]
    pub fn note(&mut self, motion: Motion) {
        if let Some(motions) = &mut self.motions {
            motions.push(motion);
        }
    }

    /// The bytes that were put last.
    pub fn last_bytes<const N: usize>(&mut self) -> &mut [u8; N] {
        self.bytes.last_chunk_mut().expect("that many bytes were put")
    }

    pub fn label(&mut self) -> Label {
        new_label(&mut self.labels)
    }

    #[inline]
    pub fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.here();
    }

    /// Puts a label where another has been bound.
    pub(super) fn bind_as(&mut self, label: Label, bound: Label) {
        self.labels[label.0 as usize] = self.labels[bound.0 as usize];
    }

    /// Where this handler of that `try_call` starts. If the call cannot be reached, nothing may
    /// resume there, and it is the start of the code.
    pub fn handler(&mut self, call: Origin, handler: u32) -> Label {
        self.handlers.label((call, handler), &mut self.labels)
    }

    #[inline]
    pub fn span(&mut self, span: S, to: Label) {
        self.gaps.push((self.here().bytes, Gap::Span { span, to, long: false }));
    }

    /// Pads to a multiple of `alignment` bytes, a power of two.
    pub fn align(&mut self, alignment: u32) {
        self.alignment = self.alignment.max(alignment);
        self.gaps.push((self.here().bytes, Gap::Align(alignment)));
    }

    /// Pads here, by `most` bytes at most, if the code between the returned labels then lies in fewer
    /// cache lines. The caller binds them further on.
    pub(super) fn fit(&mut self, most: u32) -> [Label; 2] {
        let ends = [self.label(), self.label()];
        self.alignment = self.alignment.max(LINE_BYTES as u32);
        self.gaps.push((self.here().bytes, Gap::Fit { ends, most }));
        ends
    }

    /// The next four bytes, which the caller puts, become the distance from their own start to the
    /// label, plus the addend and whatever they held.
    pub fn relative(&mut self, to: Label, addend: i32) {
        self.differences.push(Difference { at: self.here(), to, addend });
    }

    #[inline]
    fn record(&mut self, record: Record) {
        self.records.push((self.here(), record));
    }

    /// The next instruction may trap.
    #[inline]
    pub fn trap(&mut self, code: TrapCode) {
        self.record(Record::Trap(code));
    }

    /// The next bytes are to be relocated.
    pub fn reloc(&mut self, kind: Reloc, name: &Name, addend: i64) {
        self.record(Record::Reloc { kind, name: *name, addend });
    }

    /// The last `len` bytes are to be relocated.
    pub fn reloc_last(&mut self, len: u32, kind: Reloc, name: &Name, addend: i64) {
        let at = Position { bytes: self.here().bytes - len, ..self.here() };
        self.records.push((at, Record::Reloc { kind, name: *name, addend }));
    }

    /// The last instruction was a call, with the debug tags of `tagged`.
    pub fn call_site(&mut self, site: Option<u32>, tagged: Option<Origin>) {
        self.record(Record::CallSite(site));
        if let Some(origin) = tagged {
            self.record(Record::DebugTags { origin, is_after: true });
        }
    }

    /// The next instruction is the load of an `interrupt_poll`. Its stack map may not share an offset
    /// with that of a call. A jump between the two may yet vanish, so only bytes are counted.
    pub fn poll(&mut self, code: TrapCode, site: Option<u32>, nop: &[u8]) {
        if let Some(site) = site {
            let here = self.here().bytes;
            let mut latest = self.records.iter().rev().take_while(|(at, _)| at.bytes == here);
            if latest.any(|(_, record)| matches!(record, Record::CallSite(Some(_)))) {
                self.put(nop);
            }
            self.record(Record::Poll(site));
        }
        self.trap(code);
    }

    /// What follows has the debug tags of `tagged`.
    pub(super) fn debug_tags(&mut self, tagged: Option<Origin>) {
        if let Some(origin) = tagged {
            self.record(Record::DebugTags { origin, is_after: false });
        }
    }

    /// How many bytes have been put.
    pub fn fixed_len(&self) -> u32 {
        self.here().bytes
    }

    /// What was put since [`Self::fixed_len`] was `start`.
    pub fn bytes_since(&mut self, start: u32) -> &mut [u8] {
        &mut self.bytes[start as usize..]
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

    #[inline]
    pub(super) fn source(&mut self, loc: SourceLoc) {
        if self.source != loc {
            self.source = loc;
            self.record(Record::Source(loc));
        }
    }

    /// An instruction out of line that traps with this code and the current source location.
    pub fn trap_label(&mut self, code: TrapCode) -> Label {
        self.traps.label((code, self.source), &mut self.labels)
    }

    /// The low `len` bytes of the value, after the code, aligned to their length: 4, 8 or 16. For 32
    /// they come twice.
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
        self.source(SourceLoc::default());
    }
}
