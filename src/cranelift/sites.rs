//! Puts exception handlers and stack maps into a buffer as it is filled, as 0.136 first allows.

use cranelift_codegen::isa::x64;
use cranelift_codegen::{
    CodegenResult, ExceptionContextLoc, MachBuffer, MachExceptionHandler as MachHandler, MachLabel,
    ir as clif,
};

use super::cranelift_codegen;
use super::differences::recast;
use super::stack_maps::stack_map;
use crate::emit::{CallSite, Handler};
use crate::ir::types::I32;

type Buffer = MachBuffer<x64::Inst>;

pub(super) struct Sites<'a> {
    sites: &'a [CallSite],
    /// The distance from the stack pointer to the frame pointer.
    frame_size: u32,
    /// A label for each offset at which a handler starts, in order, and how many are bound.
    labels: Vec<(u32, MachLabel)>,
    bound: usize,
}

impl<'a> Sites<'a> {
    pub fn new(sites: &'a [CallSite], frame_size: u32, buffer: &mut Buffer) -> Self {
        let handlers = sites.iter().flat_map(|site| site.handlers.iter().flatten());
        let mut offsets = Vec::from_iter(handlers.filter_map(|handler| match *handler {
            Handler::Catch { offset, .. } => Some(offset),
            Handler::Context(_) => None,
        }));
        offsets.sort_unstable();
        offsets.dedup();
        let labels = offsets.into_iter().map(|offset| (offset, buffer.get_label())).collect();
        Self { sites, frame_size, labels, bound: 0 }
    }

    /// Fills the buffer as far as the last handler that starts within `code`, binding their labels.
    #[inline]
    pub fn reach_handlers(&mut self, buffer: &mut Buffer, code: &[u8]) {
        while let Some(&(offset, label)) = self.labels.get(self.bound)
            && let Some(before) = code.get(buffer.cur_offset() as usize..offset as usize)
        {
            buffer.put_data(before);
            buffer.bind_label(label, &mut Default::default());
            self.bound += 1;
        }
    }

    /// The buffer ends at the return address of a call.
    pub fn add_call(&self, buffer: &mut Buffer, site: u32) -> CodegenResult<()> {
        match &self.sites[site as usize].handlers {
            Some(handlers) => buffer
                .add_try_call_site(Some(self.frame_size), handlers.iter().map(|it| self.handler(it))),
            None => buffer.add_call_site(),
        }
        self.add_stack_map(buffer, site)
    }

    pub fn add_stack_map(&self, buffer: &mut Buffer, site: u32) -> CodegenResult<()> {
        let roots = &self.sites[site as usize].roots;
        let map = match roots.iter().all(|&(ty, _)| ty == I32) {
            _ if roots.is_empty() => return Ok(()),
            true => clif::UserStackMap::from_sp_offsets(roots.iter().map(|&(_, offset)| offset)),
            false => recast(&stack_map(roots))?,
        };
        buffer.push_user_stack_map_sp_relative(buffer.cur_offset(), self.frame_size, map);
        Ok(())
    }

    fn handler(&self, handler: &Handler) -> MachHandler {
        match *handler {
            Handler::Catch { tag, offset } => {
                let (_, bound) = self.labels[self.labels.partition_point(|it| it.0 < offset)];
                let label = since!(137, cranelift_codegen::LabelOrOffset::label(bound), bound);
                let tagged = |tag| MachHandler::Tag(clif::ExceptionTag::from_u32(tag), label);
                tag.map_or(MachHandler::Default(label), tagged)
            }
            Handler::Context(offset) => MachHandler::Context(ExceptionContextLoc::SPOffset(offset)),
        }
    }
}
