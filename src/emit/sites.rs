//! What unwinders and collectors are told of a call, and the code that handlers start with.

use super::{Emission, Encode, Label};
use crate::frame::Frame;
use crate::ir::{Clause, Function, Origin, Type};
use crate::mir::{Area, Block, Call, Exit, Inst, Op, Target};

/// A call with an exception table or a stack map. Places in the frame count from the stack pointer,
/// which lies [`Frame::size`] below the frame pointer.
#[derive(Clone, Default)]
pub(crate) struct CallSite {
    /// `None` unless it is a `try_call`. The first that fits an exception takes it.
    pub handlers: Option<Vec<Handler>>,
    /// The type and the place of each reference that a collector is to know of.
    pub roots: Vec<(Type, u32)>,
}

#[derive(Clone, Copy)]
pub(crate) enum Handler {
    /// Exceptions with this tag, or with any, resume at this offset in the code.
    Catch { tag: Option<u32>, offset: u32 },
    /// The place of the word that says what the tags from here on mean.
    Context(u32),
}

impl<T: Encode> Emission<'_, T> {
    /// Gives each handler its label. Where code stands between a call and the end of its block, a
    /// handler starts with a copy of that.
    pub(super) fn handlers(&mut self, frame: &Frame) {
        let Self { target, func, code, layout, .. } = *self;
        let blocks = layout.iter().map(|&index| &code.blocks[index as usize]);
        for block in blocks.filter(|block| matches!(block.exit, Exit::Catch)) {
            let (call, tail) = tail_of(func, block);
            for (&succ, handler) in block.succs[1..].iter().zip(0..) {
                let label = self.asm.handler(call, handler);
                if tail.is_empty() {
                    self.asm.bind_as(label, Label(succ));
                    continue;
                }
                self.asm.bind(label);
                target.emit_landing(&mut self.asm);
                tail.iter().for_each(|inst| target.emit_op(&mut self.asm, frame, &inst.op));
                target.emit_jump(&mut self.asm, Label(succ));
            }
        }
    }

    /// One for each site of the function, with the numbers of labels in place of offsets.
    pub(super) fn call_sites(&mut self, frame: &Frame) -> Vec<CallSite> {
        let Self { func, code, layout, .. } = *self;
        let mut sites = vec![CallSite::default(); func.sites.len()];
        let blocks = if sites.is_empty() { &[] } else { layout };
        for inst in blocks.iter().flat_map(|&index| &code.blocks[index as usize].insts) {
            let Op::Call(call) = &inst.op else { continue };
            let Call { site: Some(index), contexts, .. } = **call else { continue };
            let (site, origin) = (&func.sites[index as usize], origin_of(func, inst));
            let (mut next_handler, mut next_context) = (0, contexts);
            let mut handler = |clause: &Clause| match *clause {
                Clause::Catch(tag) => {
                    next_handler += 1;
                    Handler::Catch { tag, offset: self.asm.handler(origin, next_handler - 1).0 }
                }
                Clause::Context => {
                    next_context += 8;
                    Handler::Context(frame.offset(Area::Outgoing) + next_context - 8)
                }
            };
            let roots = site.roots.iter();
            sites[index as usize] = CallSite {
                handlers: site.clauses.as_ref().map(|all| all.iter().map(&mut handler).collect()),
                roots: roots
                    .map(|it| (it.ty, frame.offset(Area::Slot(it.slot)) + it.offset))
                    .collect(),
            };
        }
        sites
    }
}

/// Replaces the numbers of labels by their offsets.
pub(super) fn resolve(sites: &mut [CallSite], labels: &[u32]) {
    for handler in sites.iter_mut().flat_map(|site| site.handlers.iter_mut().flatten()) {
        if let Handler::Catch { offset, .. } = handler {
            *offset = labels[*offset as usize];
        }
    }
}

fn origin_of<T: Target>(func: &Function, call: &Inst<T>) -> Origin {
    func.origin(call.origin.expect("a call with a site is one of the input"))
}

/// The block's `try_call`, and what follows it.
fn tail_of<'a, T: Target>(func: &Function, block: &'a Block<T>) -> (Origin, &'a [Inst<T>]) {
    let call = block.insts.iter().rposition(|inst| matches!(inst.op, Op::Call(_)));
    let call = call.expect("a block that catches has a call");
    (origin_of(func, &block.insts[call]), &block.insts[call + 1..])
}
