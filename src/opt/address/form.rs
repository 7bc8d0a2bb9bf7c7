//! An address as a linear form: a sum of extended and scaled values, and a constant.
//!
//! Finding a form changes nothing. It equals the address at the access that it was found for; the
//! checks that dominate that access may be all that makes it so.

use smallvec::SmallVec;

use crate::analysis::address::{Step, split};
use crate::analysis::facts::{Place, Trust};
use crate::ir::types::I64;
use crate::ir::{Access, Block, Extension, Inst, Node, Opcode, Table, Type, Value};
use crate::opt::Editor;

/// How many steps are taken into one address.
const MAX_STEPS: usize = 16;
/// How many terms a form may have. Each beyond the second costs an instruction.
const MAX_TERMS: usize = 4;

/// How far extends are moved down through the arithmetic under them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Depth {
    None,
    /// Through the adding of constants.
    Offsets,
    /// Also through shifts and multiplies by constants.
    Scales,
    /// Also through sums of two values, which makes two extends of one.
    Sums,
}

impl Depth {
    pub fn shallower(self) -> Option<Self> {
        [Self::Scales, Self::Offsets, Self::None].into_iter().find(|&depth| depth < self)
    }
}

/// `extend(value) * factor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Term {
    pub value: Value,
    pub ext: Extension,
    pub factor: i64,
}

/// A value that the form has taken apart.
#[derive(Clone, Copy)]
pub(crate) struct Opened {
    pub value: Value,
    pub rule: &'static str,
    /// Whether it stood under an extend.
    pub promoted: bool,
}

#[derive(Clone)]
pub(crate) struct Form {
    pub terms: SmallVec<[Term; MAX_TERMS]>,
    pub disp: i32,
    /// The constants that no displacement holds.
    pub far: i64,
    pub opened: SmallVec<[Opened; 4]>,
    /// The least depth that gives this form.
    pub(super) depth: Depth,
    /// Whether it took steps that lowering would not take, or not for every access alike.
    pub(super) reshaped: bool,
    /// What may be relied on to widen its narrow terms further.
    pub trust: Trust,
}

/// What a value is used for, besides computing addresses.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    #[default]
    Nothing,
    Operand,
    /// A branch passes it on, as a loop does its next counter.
    Argument,
}

pub(super) struct Needs(Table<Value, Need>);

impl Needs {
    pub fn new(ed: &Editor) -> Self {
        use Opcode::{Bor, Bxor, Iadd, Imul, Ireduce, Ishl, Isub, Sextend, Uextend};
        let mut needs = Table::<Value, Need>::new(ed.num_values());
        for &block in ed.flow.blocks().iter().rev() {
            for &edge in ed.edges(block) {
                ed.arguments(edge).for_each(|value| needs[value] = Need::Argument);
            }
            for inst in ed.insts_backwards(block) {
                let is_needed = needs[inst] != Need::Nothing;
                let mut note = |value| needs[value] = Need::Operand.max(needs[value]);
                match (ed.opcode(inst), ed.node(inst)) {
                    (Iadd | Isub | Imul | Ishl | Bor | Bxor | Uextend | Sextend | Ireduce, _)
                        if !is_needed => {}
                    (_, Node::Store { x, .. }) => note(ed.resolve(x)),
                    (Opcode::Load, _) => {}
                    _ => ed.for_args(inst, note),
                }
            }
        }
        Self(needs)
    }

    /// Whether the value would die if no address used it.
    pub fn only_addresses(&self, value: Value) -> bool {
        self.0[value] == Need::Nothing
    }
}

/// The type that an access reads or writes, and its address with all that the loop at `header`
/// computes taken apart.
pub(crate) fn form_within(ed: &mut Editor, inst: Inst, header: Block) -> Option<(Type, Form)> {
    let access = ed.node(inst).access()?;
    let analyst = Analyst { scope: Scope::Within(header), inst, access };
    Some((access.ty, analyst.form(ed, Depth::Sums)))
}

/// Which values are opened.
#[derive(Clone, Copy)]
pub(super) enum Scope<'a> {
    /// Those whose opening could pay.
    Paying(&'a Needs),
    All,
    /// Those that this loop header dominates.
    Within(Block),
}

/// Takes apart the address of one access.
pub(super) struct Analyst<'a> {
    pub scope: Scope<'a>,
    pub inst: Inst,
    pub access: Access,
}

/// A term that may yet be opened, and the outermost extend above it.
#[derive(Clone, Copy)]
struct Pending {
    term: Term,
    subject: Value,
    trust: Trust,
}

impl Analyst<'_> {
    pub fn form(&self, ed: &mut Editor, depth: Depth) -> Form {
        let addr = ed.resolve(self.access.addr);
        let home = ed.block_of(addr);
        let mut form = Form {
            terms: SmallVec::new(),
            disp: self.access.offset,
            far: 0,
            opened: SmallVec::new(),
            depth: Depth::None,
            reshaped: false,
            trust: Trust::Branches,
        };
        let term = Term { value: addr, ext: Extension::None, factor: 1 };
        let mut pending = SmallVec::<[Pending; MAX_TERMS]>::new();
        pending.push(Pending { term, subject: addr, trust: Trust::Branches });

        while let Some(mut next) = pending.pop() {
            let Term { value, ext, factor } = next.term;
            if ext == Extension::None {
                (next.subject, next.trust) = (value, ed.trust(value));
            }
            let may_fork = form.terms.len() + pending.len() + 2 <= MAX_TERMS;
            let found = (form.opened.len() < MAX_STEPS
                && self.may_open(ed, next.term, home, depth, may_fork))
            .then(|| {
                let mut query = ed.query(Place::Before(self.inst), next.subject, next.trust);
                split(query.func(), Some(&mut query), ext, value)
            });
            let Some((step, rule)) = found.flatten() else {
                form.add(ed, self.inst, next);
                continue;
            };

            let mut push = |x, ext, by: i64| {
                let (value, factor) = (ed.resolve(x), factor.wrapping_mul(by));
                let ext = if ed.ty(value) == I64 { Extension::None } else { ext };
                // A `uextend` below a `sextend` confines what is under it all the same.
                let trust = next.trust.min(ed.speculation.trust(next.subject, ext));
                pending.push(Pending { term: Term { value, ext, factor }, trust, ..next });
            };
            match step {
                Step::Constant { value } => form.add_constant(value.wrapping_mul(factor)),
                Step::Offset { x, offset } => {
                    form.add_constant(offset.wrapping_mul(factor));
                    form.reshaped = true;
                    push(x, ext, 1);
                }
                Step::Sum { x, y } | Step::Difference { x, y } if may_fork => {
                    push(y, ext, if matches!(step, Step::Sum { .. }) { 1 } else { -1 });
                    push(x, ext, 1);
                    form.reshaped |= ed.opcode(value) == Opcode::Bor;
                }
                Step::Scale { x, factor } => push(x, ext, factor),
                Step::Extend { ext, x } => push(x, ext, 1),
                Step::Slot { .. } | Step::Sum { .. } | Step::Difference { .. } => {
                    form.add(ed, self.inst, next);
                    continue;
                }
            }
            let promoted = ext != Extension::None;
            form.opened.push(Opened { value, rule, promoted });
            if promoted {
                form.depth = form.depth.max(depth_to_open(ed, value).unwrap_or(Depth::None));
            }
        }
        form.terms.retain(|term| term.factor != 0);
        form
    }

    /// Whether taking the term apart could pay. `home` is the block that computes the address.
    fn may_open(&self, ed: &Editor, term: Term, home: Block, depth: Depth, may_fork: bool) -> bool {
        let Some(needed) = depth_to_open(ed, term.value) else { return false };
        let promotes = term.ext != Extension::None;
        if promotes && needed > depth || needed == Depth::Sums && !may_fork {
            return false;
        }
        let block = ed.block_of(term.value);
        let need = match self.scope {
            _ if ed.constant(term.value).is_some() => return true,
            Scope::All => return true,
            Scope::Within(header) => return ed.flow.dominates(header, block),
            Scope::Paying(needs) => needs.0[term.value],
        };
        let near = ed.flow.order.same_loop(block, home);
        match needed {
            // A wide offset costs nothing to add again, wherever it was added first.
            Depth::Offsets if !promotes => need != Need::Argument,
            Depth::None | Depth::Offsets => near,
            Depth::Scales if promotes => near,
            Depth::Scales | Depth::Sums => need == Need::Nothing && near,
        }
    }
}

/// The depth at which an extend would cross the definition of the value. It only sorts the steps by
/// their cost; whether one is right is for the rules to say.
fn depth_to_open(ed: &Editor, value: Value) -> Option<Depth> {
    use Opcode::{Bor, Bxor, Iadd, Imul, Ireduce, Ishl, Isub, Sextend, Uextend};
    let by_constant = |y| ed.constant(y).is_some();
    match ed.node(value) {
        Node::Int { .. } | Node::Unary { op: Uextend | Sextend | Ireduce, .. } => Some(Depth::None),
        Node::Binary { op: Iadd | Isub | Bor | Bxor, y, .. } | Node::AddOrTrap { y, .. }
            if by_constant(y) =>
        {
            Some(Depth::Offsets)
        }
        Node::Binary { op: Ishl | Imul, y, .. } if by_constant(y) => Some(Depth::Scales),
        Node::Binary { op: Iadd | Isub | Bor, .. } => Some(Depth::Sums),
        _ => None,
    }
}

impl Form {
    fn add(&mut self, ed: &mut Editor, at: Inst, Pending { mut term, subject, trust }: Pending) {
        if term.ext != Extension::None {
            self.trust = self.trust.min(trust);
        }
        // Either extend gives the same for a value that is not negative, and zeros are cheaper.
        if term.ext == Extension::Sign
            && ed.query(Place::Before(at), subject, trust).fact(term.value).is_nonnegative()
        {
            term.ext = Extension::Zero;
        }
        match self.terms.iter_mut().find(|other| (other.value, other.ext) == (term.value, term.ext))
        {
            Some(same) => same.factor = same.factor.wrapping_add(term.factor),
            None => self.terms.push(term),
        }
    }

    fn add_constant(&mut self, value: i64) {
        match i32::try_from(value).ok().and_then(|value| self.disp.checked_add(value)) {
            Some(disp) => self.disp = disp,
            None => self.far = self.far.wrapping_add(value),
        }
    }
}
