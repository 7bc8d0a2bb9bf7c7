//! Encodes allocated blocks in the order of their layout.

use cranelift_codegen::ir::{self, Function, RelSourceLoc};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::packed_option::PackedOption;
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::{CodegenError, CompiledCode};

use super::align::tight_loops;
use super::buffer::package;
use super::code::Exit;
use super::labels;
use super::{Assembly, Code, Condition, Frame, Label, Marker, Op, Size, Target};

/// The most that `bb_padding_log2_minus_one`, a setting for testing long branches, adds in all.
const MAX_PADDING_BYTES: usize = 64 << 20;
/// The length of an instruction, as a guess.
const USUAL_BYTES: usize = 4;

pub(crate) fn emit<T: Target>(
    target: &T,
    isa: &dyn TargetIsa,
    func: &Function,
    code: &Code<T>,
    frame: &Frame,
    layout: &[u32],
) -> Result<CompiledCode, CodegenError> {
    let emit = |entry_size| {
        let asm = Assembly::new(code.blocks.len(), USUAL_BYTES * code.num_regs, entry_size);
        let described = if code.locations.is_empty() { 0 } else { code.blocks.len() };
        let boundaries = vec![Vec::new(); described];
        let mut emission = Emission { target, isa, func, code, layout, asm, boundaries };
        emission.blocks(frame);
        emission.finish(frame)
    };
    // How long the code is shows only once it is emitted, so a doubtful case may be emitted twice.
    let reach = Assembly::<T::Span>::SHORT_TABLE_REACH;
    let blocks = || layout.iter().map(|&index| &code.blocks[index as usize]);
    if blocks().any(|block| matches!(block.exit, Exit::Table { .. }))
        && blocks().map(|block| USUAL_BYTES * (block.insts.len() + 1)).sum::<usize>() <= reach
        && let short = emit(Size::S16)?
        && short.code_buffer().len() <= reach
    {
        return Ok(short);
    }
    emit(Size::S32)
}

struct Emission<'a, T: Target> {
    target: &'a T,
    isa: &'a dyn TargetIsa,
    func: &'a Function,
    code: &'a Code<T>,
    layout: &'a [u32],
    asm: Assembly<T::Span>,
    /// With labelled values to describe, the start of each instruction and the end of its block.
    boundaries: Vec<Vec<Label>>,
}

impl<T: Target> Emission<'_, T> {
    fn blocks(&mut self, whole: &Frame) {
        let Self { target, code: Code { blocks, .. }, layout, .. } = *self;
        let padding = self.padding();
        let mut is_table_target = vec![false; blocks.len()];
        for block in blocks.iter().filter(|block| matches!(block.exit, Exit::Table { .. })) {
            block.succs.iter().for_each(|&succ| is_table_target[succ as usize] = true);
        }
        let fits_loops = T::FITS_LOOPS && self.isa.flags().opt_level() == OptLevel::Speed;
        let loops = if fits_loops { tight_loops(blocks, layout) } else { Vec::new() };
        let mut loops = loops.into_iter().peekable();
        // The loop that is being fitted, and the labels at its ends.
        let mut fitted = None;

        let bare = blocks[0].is_bare.then(|| whole.bare());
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
                target.emit_prologue(&mut self.asm, whole);
                target.emit_saves(&mut self.asm, frame, true);
            }
            if is_table_target[index as usize] {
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
        self.asm.source(RelSourceLoc::default());
    }

    /// What follows each block.
    fn padding(&self) -> Vec<u8> {
        let most = MAX_PADDING_BYTES / self.layout.len();
        match self.isa.flags().bb_padding_log2_minus_one() {
            0 => Vec::new(),
            log2 => vec![0; (1usize << (log2 - 1).min(30)).min(most) & !3],
        }
    }

    fn insts(&mut self, index: u32, frame: &Frame) {
        for inst in &self.code.blocks[index as usize].insts {
            self.boundary(index);
            self.source(inst.origin);
            let Self { target, asm, .. } = self;
            match inst.op {
                Op::Marker(Marker::SequencePoint) => asm.debug_tags(inst.origin),
                Op::Marker(Marker::CompleteFrame) => target.emit_saves(asm, frame, false),
                _ => target.emit_op(asm, frame, &inst.op),
            }
        }
    }

    /// `next` is the block that control would fall into.
    fn exit(&mut self, index: u32, frame: &Frame, next: Option<u32>) {
        let block = &self.code.blocks[index as usize];
        self.boundary(index);
        self.source(block.exit_origin);
        let Self { target, asm, .. } = self;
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
            (Exit::Jump(_) | Exit::Branch(_), succs) => go_to(asm, succs[0]),
            (Exit::Table { index, temps, entries }, succs) => {
                let targets = entries.iter().map(|&entry| Label(succs[entry as usize]));
                let table = asm.jump_table(targets.collect());
                target.emit_table(asm, table, *index, *temps);
            }
            (Exit::Return(_), _) => target.emit_return(asm, frame),
            (Exit::TailCall(call), _) => {
                asm.debug_tags(block.exit_origin);
                target.emit_tail_call(asm, frame, call);
            }
            (&Exit::Trap(code), _) => {
                asm.trap(code);
                target.emit_trap(asm);
            }
        }
        self.boundary(index);
    }

    fn source(&mut self, origin: PackedOption<ir::Inst>) {
        let loc = origin.expand().map(|inst| self.func.srclocs[inst]);
        self.asm.source(loc.unwrap_or_default());
    }

    fn boundary(&mut self, block: u32) {
        if let Some(boundaries) = self.boundaries.get_mut(block as usize) {
            let label = self.asm.label();
            self.asm.bind(label);
            boundaries.push(label);
        }
    }

    fn finish(self, frame: &Frame) -> Result<CompiledCode, CodegenError> {
        let Self { isa, func, code, layout, asm, boundaries, .. } = self;
        let mut assembled = asm.finish()?;
        let starts = std::mem::take(&mut assembled.labels);
        let mut compiled = package(isa, func, frame, assembled)?;
        compiled.value_labels_ranges = labels::ranges(&code.locations, frame, |block, inst| {
            boundaries[block as usize].get(inst as usize).map(|label| starts[label.0 as usize])
        });
        if isa.flags().machine_code_cfg_info() {
            for &index in layout {
                let from = starts[index as usize];
                let succs = code.blocks[index as usize].succs.iter();
                compiled.bb_edges.extend(succs.map(|&succ| (from, starts[succ as usize])));
                compiled.bb_starts.push(from);
            }
            compiled.bb_starts.dedup();
        }
        Ok(compiled)
    }
}
