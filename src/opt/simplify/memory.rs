//! Removes the loads whose bytes are known, and the stores that nothing can tell from their absence.
//!
//! An access that may trap goes only if the same bytes have just been accessed, so that it cannot.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::{Memory, Source, may_overlap};
use crate::ir::{Access, Block, Edge, Endianness, Extension, Inst, Node, Opcode, Type, Value};
use crate::opt::{Editor, cell};

/// How many stores are watched at once for a later one that makes them dead.
const MAX_UNSEEN: usize = 8;
/// How many edges a join may have for a load to be led across it, and how many blocks before the load
/// it may stand.
const MAX_JOINED: usize = 4;
const MAX_JOIN_DISTANCE: u32 = 8;
/// The version of bytes that do not change.
const FOREVER: u32 = u32::MAX;

pub(super) struct Accesses {
    memory: Memory,
    /// The latest load of each kind.
    loads: FxHashMap<Read, Inst>,
    /// The stores of this block since which nothing can have looked at their bytes.
    unseen: SmallVec<[Inst; MAX_UNSEEN]>,
}

/// All that the result of a load depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Read {
    version: u32,
    /// A join gives one version to several regions, which may have seen different stores before it.
    region: Option<u32>,
    addr: Value,
    offset: i32,
    /// The types in memory and of the result, the byte order and the extension.
    form: [u8; 4],
}

impl Read {
    fn new(version: u32, access: Access, ty: Type, order: Endianness, ext: Extension) -> Self {
        let form = [access.ty.code(), ty.code(), order as u8, ext as u8];
        let region = access.flags.region.map(|region| region.index() as u32);
        Self { version, region, addr: access.addr, offset: access.offset, form }
    }
}

impl Accesses {
    pub fn new(ed: &Editor) -> Self {
        let loads = FxHashMap::with_capacity_and_hasher(ed.count(&[Opcode::Load]), <_>::default());
        Self { memory: Memory::new(ed, &ed.flow), loads, unseen: SmallVec::new() }
    }

    pub fn enter(&mut self, ed: &Editor, block: Block) {
        self.memory.enter(ed, &ed.flow, block);
        self.unseen.clear();
    }

    pub fn leave(&mut self, block: Block) {
        self.memory.leave(block);
    }

    /// The walk comes to an instruction that is not pure, and may remove it.
    pub fn pass(&mut self, ed: &mut Editor, inst: Inst) {
        match ed.node(inst) {
            node if node.access().is_some_and(|access| access.flags.volatile()) => {
                self.unseen.clear();
                if ed.opcode(inst).writes() {
                    self.memory.write(ed, inst);
                }
            }
            Node::Load { order, ext, access } | Node::LoadLanes { order, ext, access } => {
                if let Some(known) = self.known(ed, inst, order, ext, access) {
                    return ed.replace(inst, known);
                }
                let is_apart = |store: &mut Inst| !may_overlap(ed, access, access_of(ed, *store));
                self.unseen.retain(|store| access.flags.notrap() && is_apart(store));
            }
            Node::Store { order, x, access } if self.holds_already(ed, order, x, access) => {
                ed.fired("fold_idle_store", inst);
                ed.remove(inst);
            }
            Node::Store { access, .. } => {
                self.overwrite(ed, inst, access);
                self.memory.write(ed, inst);
            }
            _ if ed.has_effect(inst) => {
                self.unseen.clear();
                if ed.opcode(inst).writes() {
                    self.memory.write(ed, inst);
                }
            }
            _ => {}
        }
    }

    /// What the load gives, if an earlier store or load says.
    fn known(
        &mut self,
        ed: &mut Editor,
        load: Inst,
        order: Endianness,
        ext: Extension,
        access: Access,
    ) -> Option<Value> {
        let version = match self.memory.source(ed, access) {
            Source::Store(_, store) if is_read_back(ed, store, load, load) => {
                ed.fired("fold_load_of_stored", load);
                return Some(read_back(ed, store, load, load));
            }
            _ if access.flags.readonly() => FOREVER,
            Source::Store(version, _) | Source::Version(version) => version,
        };
        let read = Read::new(version, access, ed.ty(load), order, ext);
        let latest = self.loads.entry(read).or_insert(load);
        if *latest != load && ed.is_within_reach(*latest, load) {
            ed.fired("fold_repeated_load", load);
            return Some(*latest);
        }
        *latest = load;
        let param = self.across_join(ed, load, read, access)?;
        self.loads.insert(read, param);
        Some(param)
    }

    /// A new parameter for what the load gives, if each way into the last join has stored or loaded it.
    fn across_join(
        &self,
        ed: &mut Editor,
        load: Inst,
        read: Read,
        access: Access,
    ) -> Option<Value> {
        let join = self.memory.join(read.version)?;
        let edges = ed.incoming(join);
        if edges.len() > MAX_JOINED
            || !ed.flow.dominates(join, ed.block_of(load))
            || !ed.flow.order.same_loop(join, ed.block_of(load))
            || ed.flow.order.distance(join, ed.block_of(load)) > MAX_JOIN_DISTANCE
        {
            return None;
        }
        let known = |&edge: &Edge| {
            let end = ed.branch(edge);
            let version = match self.memory.source_after(ed.source(edge), ed, access)? {
                Source::Store(_, store) if is_read_back(ed, store, load, end) => {
                    return Some((edge, store));
                }
                Source::Store(version, _) | Source::Version(version) => version,
            };
            let earlier = *self.loads.get(&Read { version, ..read })?;
            ed.is_within_reach(earlier, end).then_some((edge, earlier))
        };
        let ways: SmallVec<[_; MAX_JOINED]> = edges.iter().map(known).collect::<Option<_>>()?;
        ed.fired("fold_load_across_join", load);
        let param = ed.func.append_param(join, ed.ty(load));
        for (edge, known) in ways {
            let is_store = ed.opcode(known) == Opcode::Store;
            let value = if is_store { read_back(ed, known, load, ed.branch(edge)) } else { known };
            ed.append_argument(edge, value);
        }
        Some(param)
    }

    /// Whether the store would write what is there.
    fn holds_already(&self, ed: &Editor, order: Endianness, x: Value, access: Access) -> bool {
        let version = match self.memory.source(ed, access) {
            Source::Store(version, store) => match ed.node(store) {
                Node::Store { order: its_order, x: its, access: other } => {
                    let is_same = (its_order, ed.resolve(its)) == (order, x);
                    if is_same && has_same_bytes(ed, access, other) && access.ty == other.ty {
                        return true;
                    }
                    version
                }
                _ => version,
            },
            Source::Version(version) => version,
        };
        // Bytes that could be read may still fault when they are written.
        access.flags.notrap()
            && matches!(ed.node(x), Node::Load { ext, .. }
                if self.loads.get(&Read::new(version, access, ed.ty(x), order, ext)) == Some(&x))
    }

    /// A store that may trap shows memory as it is, and so makes none dead.
    fn overwrite(&mut self, ed: &mut Editor, store: Inst, access: Access) {
        if !access.flags.notrap() {
            return self.unseen.clear();
        }
        let end = |access: Access| i64::from(access.offset) + i64::from(access.ty.bytes());
        self.unseen.retain(|&mut earlier| {
            let old = access_of(ed, earlier);
            let is_covered = ed.resolve(old.addr) == access.addr
                && access.offset <= old.offset
                && end(old) <= end(access);
            if is_covered {
                ed.fired("fold_dead_store", earlier);
                ed.remove(earlier);
            }
            !is_covered
        });
        if self.unseen.len() == MAX_UNSEEN {
            self.unseen.remove(0);
        }
        self.unseen.push(store);
    }
}

fn access_of(ed: &Editor, store: Inst) -> Access {
    ed.node(store).access().expect("it is a store")
}

fn has_same_bytes(ed: &Editor, a: Access, b: Access) -> bool {
    let bytes = |access: Access| (ed.resolve(access.addr), access.offset, access.ty.bytes());
    bytes(a) == bytes(b)
}

/// Whether the load reads just the bytes that the store wrote, and the store has run before `at`.
fn is_read_back(ed: &Editor, store: Inst, load: Inst, at: Inst) -> bool {
    matches!((ed.node(store), ed.node(load)),
        (Node::Store { order: written_as, access: written, .. }, Node::Load { order, access, .. })
            if has_same_bytes(ed, written, access)
                && order == written_as
                && (written.ty == access.ty || order == Endianness::Little)
                && ed.is_within_reach(store, at))
}

/// What such a load gives, computed before `at`.
fn read_back(ed: &mut Editor, store: Inst, load: Inst, at: Inst) -> Value {
    ed.subject = None;
    let bytes = ed.resize(at, Extension::None, access_of(ed, store).ty, ed.args(store)[0]);
    cell::as_loaded(ed, at, load, bytes)
}
