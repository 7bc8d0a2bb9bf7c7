//! Encodes allocated blocks in the order of their layout.

mod align;
mod assembly;
mod balance;
mod encode;
mod labels;
mod layout;
mod record;
mod sites;

use regalloc2::PRegSet;

use crate::frame::Frame;
use crate::ir::{self, Function, SourceLoc};
use crate::mir::{Block, Code, Condition, Exit, Marker, Op, Size, preg};
use crate::report::Failure;
use crate::settings::{OptLevel, Settings};
use align::tight_loops;
use assembly::Assembled;
pub(crate) use assembly::{Assembly, Label, Span, Table};
pub(crate) use balance::{Linkage, Motion};
pub(crate) use encode::Encode;
pub(crate) use labels::Home;
pub(crate) use layout::lay_out;
pub(crate) use record::{Record, Reloc, UnwindInst, with_relocs};
pub(crate) use sites::{CallSite, Handler};

/// The most that `bb_padding_log2_minus_one`, a setting for testing long branches, adds in all.
const MAX_PADDING_BYTES: usize = 64 << 20;
/// The length of an instruction, as a guess.
const USUAL_BYTES: usize = 4;

/// Finished code, and all that is known of it.
pub(crate) struct Emitted {
    pub bytes: Vec<u8>,
    /// In order of offset.
    pub records: Vec<(u32, Record)>,
    pub sites: Vec<CallSite>,
    pub alignment: u32,
    pub labelled: labels::Ranges,
    /// If the settings ask for them: where the blocks start, and which leads to which.
    pub block_starts: Vec<u32>,
    pub block_edges: Vec<(u32, u32)>,
}

pub(crate) fn emit<T: Encode>(
    target: &T,
    settings: &Settings,
    func: &Function,
    code: &Code<T>,
    frame: &Frame,
    layout: &[u32],
) -> Result<Emitted, Failure> {
    let blocks = || layout.iter().map(|&index| &code.blocks[index as usize]);
    let insts: usize = blocks().map(|block| block.insts.len() + 1).sum();
    let emit = |entry_size| {
        // Nearly every instruction has a source location of its own, if any has.
        let records = if func.sources.is_empty() { 8 + insts / 4 } else { 8 + 5 * insts / 4 };
        let mut asm =
            Assembly::new(code.blocks.len(), 64 + USUAL_BYTES * insts, records, entry_size);
        asm.motions = settings.checks_allocation.then(Vec::new);
        let described = if code.locations.is_empty() { 0 } else { code.blocks.len() };
        let boundaries = vec![Vec::new(); described];
        let mut emission = Emission { target, settings, func, code, layout, asm, boundaries };
        emission.blocks(frame);
        emission.check_balance()?;
        emission.finish(frame)
    };
    // How long the code is shows only once it is emitted, so a doubtful case may be emitted twice.
    let reach = Assembly::<T::Span>::SHORT_TABLE_REACH;
    if blocks().any(|block| matches!(block.exit, Exit::Table { .. }))
        && USUAL_BYTES * insts <= reach
        && let short = emit(Size::S16)?
        && short.bytes.len() <= reach
    {
        return Ok(short);
    }
    emit(Size::S32)
}

struct Emission<'a, T: Encode> {
    target: &'a T,
    settings: &'a Settings,
    func: &'a Function,
    code: &'a Code<T>,
    layout: &'a [u32],
    asm: Assembly<T::Span>,
    /// With labelled values to describe, the start of each instruction and the end of its block.
    boundaries: Vec<Vec<Label>>,
}

impl<T: Encode> Emission<'_, T> {
    fn blocks(&mut self, whole: &Frame) {
        let Self { target, code: Code { blocks, .. }, layout, .. } = *self;
        let padding = self.padding();
        let mut is_landed_on = vec![false; blocks.len()];
        for block in blocks {
            let indirect = match block.exit {
                Exit::Table { .. } => &block.succs[..],
                Exit::Catch => &block.succs[1..],
                _ => continue,
            };
            indirect.iter().for_each(|&succ| is_landed_on[succ as usize] = true);
        }
        let fits_loops = T::FITS_LOOPS && self.settings.opt_level == OptLevel::Speed;
        let loops = if fits_loops { tight_loops(blocks, layout) } else { Vec::new() };
        let mut loops = loops.into_iter().peekable();
        // The loop that is being fitted, and the labels at its ends.
        let mut fitted = None;

        let bare = blocks[0].is_bare.then(|| whole.bare::<T>());
        for (position, &index) in layout.iter().enumerate() {
            let block = &blocks[index as usize];
            let frame = bare.as_ref().filter(|_| block.is_bare).unwrap_or(whole);
            if let Some(tight) = loops.next_if(|tight| tight.padded == position) {
                fitted = Some((self.asm.fit(tight.most_bytes), tight));
            }
            if let Some(([start, _], _)) = fitted.as_ref().filter(|(_, it)| it.first == position) {
                self.asm.bind(*start);
            }
            self.asm.bind(Label(index));
            if position == 0 {
                if !whole.defers_record {
                    target.emit_prologue(&mut self.asm, whole);
                }
                target.emit_saves(&mut self.asm, frame, true);
            }
            if is_landed_on[index as usize] {
                target.emit_landing(&mut self.asm);
            }
            self.insts(index, frame);

            // The traps of bare blocks stay among those, for the sake of unwinders.
            let next = layout.get(position + 1).copied();
            let puts_traps = self.asm.owes_traps()
                && next.is_none_or(|next| blocks[next as usize].is_bare != block.is_bare);
            self.exit(index, frame, next.filter(|_| padding.is_empty() && !puts_traps));
            if let Some(([_, end], _)) = fitted.take_if(|(_, it)| it.last == position) {
                self.asm.bind(end);
            }
            self.asm.put(&padding);
            if puts_traps {
                self.asm.put_traps(|asm| target.emit_trap(asm));
            }
        }
        self.asm.source(SourceLoc::default());
        if !self.func.sites.is_empty() {
            self.handlers(whole);
        }
    }

    /// What follows each block.
    fn padding(&self) -> Vec<u8> {
        let most = MAX_PADDING_BYTES / self.layout.len();
        match self.settings.log2_padding_plus_one {
            0 => Vec::new(),
            log2 => vec![0; (1usize << (log2 - 1).min(30)).min(most) & !3],
        }
    }

    fn insts(&mut self, index: u32, frame: &Frame) {
        for inst in &self.code.blocks[index as usize].insts {
            self.boundary(index);
            self.source(inst.origin);
            let Self { target, asm, func, .. } = self;
            match inst.op {
                Op::Marker(Marker::SequencePoint) => {
                    asm.debug_tags(inst.origin.map(|it| func.origin(it)))
                }
                Op::Marker(Marker::CompleteFrame) => {
                    if frame.defers_record {
                        target.emit_prologue(asm, frame);
                    }
                    target.emit_saves(asm, frame, false);
                }
                _ => target.emit_op(asm, frame, &inst.op),
            }
        }
    }

    /// `next` is the block that control would fall into.
    fn exit(&mut self, index: u32, frame: &Frame, next: Option<u32>) {
        let block = &self.code.blocks[index as usize];
        self.boundary(index);
        self.source(block.exit_origin);
        let given_up = self.note_exit(block, frame);
        let Self { target, asm, func, .. } = self;
        let go_to = |asm: &mut Assembly<T::Span>, to: u32| {
            if next != Some(to) {
                target.emit_jump(asm, Label(to));
            }
        };
        match (&block.exit, &block.succs[..]) {
            (&Exit::Branch(cond), &[yes, no]) if yes != no => {
                let (cond, taken, other) =
                    if next == Some(yes) { (cond.invert(), no, yes) } else { (cond, yes, no) };
                target.emit_branch(asm, cond, Label(taken));
                go_to(asm, other);
            }
            (Exit::Jump(_) | Exit::Branch(_) | Exit::Catch, succs) => go_to(asm, succs[0]),
            (Exit::Table { index, temps, entries }, succs) => {
                let targets = entries.iter().map(|&entry| Label(succs[entry as usize]));
                let table = asm.jump_table(targets.collect());
                target.emit_table(asm, table, *index, *temps);
            }
            (Exit::Return(_), _) => target.emit_return(asm, frame),
            (Exit::TailCall(call), _) => {
                asm.debug_tags(block.exit_origin.map(|it| func.origin(it)));
                target.emit_tail_call(asm, frame, call);
            }
            (&Exit::Trap(code), _) => {
                asm.trap(code);
                target.emit_trap(asm);
            }
        }
        given_up.into_iter().for_each(|bytes| self.asm.note(Motion::Left(bytes)));
        self.boundary(index);
    }

    /// If the frame is to be checked and the block leaves the function, how much of the arguments it
    /// must give up. The allocation's checker has seen that a bare block changes no saved register.
    fn note_exit(&mut self, block: &Block<T>, frame: &Frame) -> Option<i64> {
        self.asm.motions.as_ref()?;
        let mut changed = if block.is_bare { PRegSet::empty() } else { self.code.written };
        if let Some(link) = T::LINKAGE.link.filter(|_| frame.has_record || block.calls()) {
            changed.add(preg(link.place()));
        }
        self.asm.note(Motion::body(frame, changed));
        let passed = match &block.exit {
            Exit::Return(_) => 0,
            Exit::TailCall(call) => call.stack_bytes,
            _ => return None,
        };
        self.asm.note(Motion::Leaving);
        let convention = self.code.convention(self.target);
        Some(i64::from(convention.popped_bytes(&self.func.signature)) - i64::from(passed))
    }

    fn check_balance(&mut self) -> Result<(), Failure> {
        let Some(motions) = self.asm.motions.take() else { return Ok(()) };
        let convention = self.code.convention(self.target);
        balance::check(&motions, T::LINKAGE, convention.callee_saved).map_err(Failure::Internal)
    }

    fn source(&mut self, origin: Option<ir::Inst>) {
        if !self.func.sources.is_empty() {
            self.asm.source(origin.map(|inst| self.func.source_loc(inst)).unwrap_or_default());
        }
    }

    fn boundary(&mut self, block: u32) {
        if let Some(boundaries) = self.boundaries.get_mut(block as usize) {
            let label = self.asm.label();
            self.asm.bind(label);
            boundaries.push(label);
        }
    }

    fn finish(mut self, frame: &Frame) -> Result<Emitted, Failure> {
        let mut sites = self.call_sites(frame);
        let Self { settings, code, layout, asm, boundaries, .. } = self;
        let Assembled { bytes, records, labels: starts, alignment } = asm.finish()?;
        sites::resolve(&mut sites, &starts);
        let labelled = labels::ranges(&code.locations, frame, |block, inst| {
            boundaries[block as usize].get(inst as usize).map(|label| starts[label.0 as usize])
        });
        let (mut block_starts, mut block_edges) = (Vec::new(), Vec::new());
        for &index in if settings.describes_blocks { layout } else { &[] } {
            let from = starts[index as usize];
            let succs = code.blocks[index as usize].succs.iter();
            block_edges.extend(succs.map(|&succ| (from, starts[succ as usize])));
            block_starts.push(from);
        }
        block_starts.dedup();
        Ok(Emitted { bytes, records, sites, alignment, labelled, block_starts, block_edges })
    }
}
