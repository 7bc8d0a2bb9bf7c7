//! Puts exception handlers and stack maps into a finished buffer.
//!
//! Cranelift 0.135 has no public way to make either. But its buffer can be deserialized, so the
//! fields of one are written out here in the order in which it declares them, the private ones as
//! tuples of the same shape, and read back. `tests/api/sites.rs` holds the result to stock's.

use cranelift_codegen::{
    ExceptionContextLoc, Final, FinalizedMachExceptionHandler as MachHandler, MachBufferFinalized,
    ir as clif,
};
use serde::Serialize;

use super::cranelift_codegen;
use super::stack_maps::stack_map;
use crate::emit::{CallSite, Handler, Record};

type Buffer = MachBufferFinalized<Final>;

/// The buffer was made of `records`. `frame_size` is the distance from the stack pointer to the frame
/// pointer.
pub(super) fn with_sites(
    buffer: Buffer,
    records: &[(u32, Record)],
    sites: &[CallSite],
    frame_size: u32,
) -> Buffer {
    if sites.is_empty() {
        return buffer;
    }
    let sites = records.iter().filter_map(|&(_, record)| match record {
        Record::CallSite(site) => Some(site.map(|site| &sites[site as usize])),
        _ => None,
    });
    let (mut calls, mut handlers, mut maps) = (Vec::new(), Vec::new(), Vec::new());
    for (call, site) in buffer.call_sites().zip(sites) {
        let (first, table) = (handlers.len() as u32, site.and_then(|site| site.handlers.as_ref()));
        handlers.extend(table.into_iter().flatten().map(handler));
        calls.push((call.ret_addr, table.map(|_| frame_size), first..handlers.len() as u32));
        if let Some(site) = site.filter(|site| !site.roots.is_empty()) {
            maps.push((call.ret_addr, frame_size, stack_map(&site.roots)));
        }
    }
    let (mut tagged, mut tags) = (Vec::new(), Vec::new());
    for list in buffer.debug_tags() {
        let first = tags.len() as u32;
        tags.extend(list.tags);
        tagged.push((list.offset, list.pos, first..tags.len() as u32));
    }
    let patchable = Vec::from_iter(buffer.patchable_call_sites());

    let code = (buffer.data(), buffer.relocs(), buffer.traps());
    let calls = (calls, patchable, handlers);
    let debugging = (buffer.get_srclocs_sorted(), tagged, tags);
    let frame = (maps, buffer.frame_layout(), &buffer.unwind_info[..]);
    transcribe(&(code, calls, debugging, frame, buffer.alignment, &buffer.nop_units))
}

/// The format has no marks around a struct or a tuple, so only the order of the fields counts.
fn transcribe(fields: &impl Serialize) -> Buffer {
    let bytes = postcard::to_allocvec(fields).expect("every field can be serialized");
    match postcard::take_from_bytes(&bytes) {
        Ok((buffer, [])) => buffer,
        _ => panic!("`MachBufferFinalized` has other fields than in Cranelift 0.135"),
    }
}

fn handler(handler: &Handler) -> MachHandler {
    match *handler {
        Handler::Catch { tag: Some(tag), offset } => {
            MachHandler::Tag(clif::ExceptionTag::from_u32(tag), offset)
        }
        Handler::Catch { tag: None, offset } => MachHandler::Default(offset),
        Handler::Context(offset) => MachHandler::Context(ExceptionContextLoc::SPOffset(offset)),
    }
}

