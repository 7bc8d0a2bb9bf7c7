//! Encodes allocated blocks in the order of their layout.

use cranelift_codegen::ir::{self, Function, RelSourceLoc};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::packed_option::PackedOption;
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::{CodegenError, CompiledCode};

use super::align::tight_loops;
use super::buffer::package;
use super::code::{Block, Exit};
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
    let emit = |entry_size| emit_with(target, isa, func, code, frame, layout, entry_size);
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

/// `entry_size` is that of the jump tables.
fn emit_with<T: Target>(
    target: &T,
    isa: &dyn TargetIsa,
    func: &Function,
    code: &Code<T>,
    frame: &Frame,
    layout: &[u32],
    entry_size: Size,
) -> Result<CompiledCode, CodegenError> {
    let loc = |origin: PackedOption<ir::Inst>| {
        origin.expand().map_or(RelSourceLoc::default(), |inst| func.srclocs[inst])
    };
    let padding = match isa.flags().bb_padding_log2_minus_one() {
        0 => Vec::new(),
        log2 => vec![0; (1usize << (log2 - 1).min(30)).min(MAX_PADDING_BYTES / layout.len()) & !3],
    };

    let mut is_table_target = vec![false; code.blocks.len()];
    for block in code.blocks.iter().filter(|block| matches!(block.exit, Exit::Table { .. })) {
        block.succs.iter().for_each(|&succ| is_table_target[succ as usize] = true);
    }

    let mut asm = Assembly::new(code.blocks.len(), USUAL_BYTES * code.num_regs, entry_size);
    // With labelled values to describe, the start of each instruction and the end of its block.
    let mut boundaries =
        vec![Vec::new(); if code.locations.is_empty() { 0 } else { code.blocks.len() }];
    let fits_loops = T::FITS_LOOPS && isa.flags().opt_level() == OptLevel::Speed;
    let mut loops =
        fits_loops.then(|| tight_loops(&code.blocks, layout)).into_iter().flatten().peekable();
    // The last block of the loop that is being fitted, and the label after it.
    let mut fitted = None;
    let (whole, bare) = (frame, code.blocks[0].is_bare.then(|| frame.bare()));
    for (position, &index) in layout.iter().enumerate() {
        let block = &code.blocks[index as usize];
        let frame = bare.as_ref().filter(|_| block.is_bare).unwrap_or(whole);
        if let Some((_, last)) = loops.next_if(|&(first, _)| first == index) {
            let end = asm.label();
            asm.fit(end);
            fitted = Some((last, end));
        }
        asm.bind(Label(index));
        if position == 0 {
            target.emit_prologue(&mut asm, whole);
            target.emit_saves(&mut asm, frame, true);
        }
        if is_table_target[index as usize] {
            target.emit_landing(&mut asm);
        }
        let mut boundary = |asm: &mut Assembly<T::Span>| {
            if let Some(boundaries) = boundaries.get_mut(index as usize) {
                let label = asm.label();
                asm.bind(label);
                boundaries.push(label);
            }
        };
        for inst in &block.insts {
            boundary(&mut asm);
            asm.source(loc(inst.origin));
            match inst.op {
                Op::Marker(Marker::SequencePoint) => asm.debug_tags(inst.origin),
                Op::Marker(Marker::CompleteFrame) => target.emit_saves(&mut asm, frame, false),
                _ => target.emit_op(&mut asm, frame, &inst.op),
            }
        }
        asm.source(loc(block.exit_origin));
        let next = layout.get(position + 1).copied();
        // The traps of bare blocks stay among those, for the sake of unwinders.
        let puts_traps = asm.owes_traps()
            && next.is_none_or(|next| code.blocks[next as usize].is_bare != block.is_bare);
        boundary(&mut asm);
        emit_exit(
            target,
            &mut asm,
            frame,
            block,
            next.filter(|_| padding.is_empty() && !puts_traps),
        );
        boundary(&mut asm);
        if let Some((_, end)) = fitted.take_if(|(last, _)| *last == index) {
            asm.bind(end);
        }
        asm.put(&padding);
        if puts_traps {
            asm.put_traps(|asm| target.emit_trap(asm));
        }
    }
    asm.source(RelSourceLoc::default());
    let mut assembled = asm.finish()?;

    let starts = std::mem::take(&mut assembled.labels);
    let mut compiled = package(isa, func, frame, assembled);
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

/// `next` is the block that control would fall into.
fn emit_exit<T: Target>(
    target: &T,
    asm: &mut Assembly<T::Span>,
    frame: &Frame,
    block: &Block<T>,
    next: Option<u32>,
) {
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
}
