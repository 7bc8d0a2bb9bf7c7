//! Moves a cast of a block parameter onto the incoming edges, where it is cheaper or free.
//!
//! The parameters that feed one another form a web, and change type together. Each new parameter
//! is the cast of the old one, because each of its arguments is. The old one is then read back
//! from the new. A loop counter is the case in which an edge passes the parameter plus a constant:
//! with a proof that this cannot wrap, the edge passes the wide parameter plus that constant.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::facts::{NoWrap, Place, Trust};
use crate::ir::types::I32;
use crate::ir::{Edge, Extension, Inst, Node, Opcode, Type, Value, is_word};
use crate::opt::Editor;
use crate::opt::address::extends_for_free;

/// How many parameters change together at most.
const MAX_WEB: usize = 8;
/// A parameter with more incoming edges than this keeps its type.
const MAX_EDGES: usize = 16;

/// A cast, and the first value found to be such a cast of the web.
#[derive(Clone, Copy)]
struct Cast {
    op: Opcode,
    ty: Type,
    subject: Value,
    trust: Trust,
}

/// `param op constant`, in the narrow type.
#[derive(Clone, Copy)]
struct Step {
    value: Value,
    op: Opcode,
    param: Value,
    constant: i64,
}

/// How an edge comes by its new argument.
#[derive(Clone, Copy)]
enum Input {
    Member(Value),
    Step(Step, NoWrap),
    /// The argument was made from this value of the new type, and nothing was lost.
    Original(Value),
    Cast(Value),
}

#[derive(Default)]
struct Web {
    members: SmallVec<[Value; MAX_WEB]>,
    inputs: Vec<(Edge, usize, Input)>,
    /// The casts that go, each with the member or step that it was applied to.
    casts: Vec<(Inst, Value)>,
}

/// For each value, the casts and stores of it.
type Users = FxHashMap<Value, SmallVec<[Inst; 2]>>;

/// `opcodes` are those of the casts, and of the users that can do without them.
pub(super) fn retype(ed: &mut Editor, opcodes: &[Opcode]) {
    let mut users = Users::default();
    let mut seeds = Vec::new();
    for inst in ed.find(opcodes) {
        let (Node::Unary { x, .. } | Node::Store { x, .. }) = ed.node(inst) else { continue };
        let x = ed.resolve(x);
        let param = step_of(ed, x).map_or(x, |step| step.param);
        if may_join(ed, param) {
            users.entry(x).or_default().push(inst);
            if let Node::Unary { op, .. } = ed.node(inst) {
                seeds.push((param, op, ed.ty(inst), inst));
            }
        }
    }
    // A web is weighed once for each way in which a member is cast.
    seeds.sort_by_key(|&(param, op, ty, _)| (param, op as u32, ty.bits()));
    seeds.dedup_by_key(|&mut (param, op, ty, _)| (param, op, ty));

    for (param, op, ty, inst) in seeds {
        let scalars =
            [ty, ed.ty(param)].iter().all(|ty| !ty.is_vector() && matches!(ty.bits(), 8..=64));
        if !ed.is_live(inst) || !scalars || ty == ed.ty(param) || !may_join(ed, param) {
            continue;
        }
        let cast = Cast { op, ty, subject: inst, trust: ed.trust(inst) };
        let web = Web::grow(ed, &users, cast, param);
        if ed.settings.stress || web.pays(ed, &users, cast) {
            web.commit(ed, cast);
        }
    }
}

fn step_of(ed: &Editor, value: Value) -> Option<Step> {
    let Node::Binary { op: op @ (Opcode::Iadd | Opcode::Isub), x, y } = ed.node(value) else {
        return None;
    };
    Some(Step { value, op, param: ed.resolve(x), constant: ed.constant(y)? })
}

fn may_join(ed: &Editor, value: Value) -> bool {
    ed.as_param(value).is_some_and(|(block, _)| {
        ed.incoming(block).len() <= MAX_EDGES && block != ed.entry_block()
    })
}

impl Web {
    fn grow(ed: &mut Editor, users: &Users, cast: Cast, first: Value) -> Self {
        let mut web = Self::default();
        web.members.push(first);
        let mut next = 0;
        while let Some(&member) = web.members.get(next) {
            next += 1;
            let Some((block, position)) = ed.as_param(member) else { continue };
            for edge in SmallVec::<[Edge; 4]>::from_slice(ed.incoming(block)) {
                let arg = ed.argument(edge, position);
                let input = web.classify(ed, cast, edge, arg);
                web.inputs.push((edge, position, input));
            }
        }

        let steps = web.steps().into_iter().map(|step| step.value);
        for source in web.members.clone().into_iter().chain(steps) {
            for &inst in users.get(&source).into_iter().flatten() {
                if !ed.is_live(inst) || ed.opcode(inst) != cast.op {
                    continue;
                }
                // What the web rests on must be allowed for each cast that is to read it.
                let allowed = ed.trust(inst) >= cast.trust
                    && ed.speculation.protects(inst) <= ed.speculation.protects(cast.subject);
                if ed.ty(inst) == cast.ty
                    && allowed
                    && (web.members.contains(&source)
                        || cast.no_wrap(ed, Place::Before(inst), source).is_some())
                {
                    web.casts.push((inst, source));
                }
            }
        }
        web
    }

    fn classify(&mut self, ed: &mut Editor, cast: Cast, edge: Edge, arg: Value) -> Input {
        let ext = Extension::of(cast.op);
        if self.admit(ed, arg) {
            return Input::Member(arg);
        }
        if let Some(step) = step_of(ed, arg).filter(|step| may_join(ed, step.param))
            && let Some(proof) = cast.no_wrap(ed, Place::On(edge), arg)
            && self.admit(ed, step.param)
        {
            return Input::Step(step, proof);
        }
        let bits = ed.ty(arg).bits();
        match ed.node(arg) {
            Node::Unary { op, x } if op == cast.inverse() && ed.ty(x) == cast.ty => {
                let mut query = ed.query(Place::On(edge), cast.subject, cast.trust);
                let lossless = ext == Extension::None || query.fact(x).fits(ext, bits);
                if lossless { Input::Original(x) } else { Input::Cast(arg) }
            }
            _ => Input::Cast(arg),
        }
    }

    /// Whether the value is a member, or has just become one.
    fn admit(&mut self, ed: &Editor, value: Value) -> bool {
        if !self.members.contains(&value) && self.members.len() < MAX_WEB && may_join(ed, value) {
            self.members.push(value);
        }
        self.members.contains(&value)
    }

    fn steps(&self) -> Vec<Step> {
        let mut steps: Vec<Step> = Vec::new();
        for (_, _, input) in &self.inputs {
            if let Input::Step(step, _) = *input
                && steps.iter().all(|other| other.value != step.value)
            {
                steps.push(step);
            }
        }
        steps
    }

    fn pays(&self, ed: &Editor, users: &Users, cast: Cast) -> bool {
        let ext = Extension::of(cast.op);
        let weight = |inst| 4 * ed.flow.weight(ed.block_of(inst));
        let mut gain: i64 = self.casts.iter().map(|&(inst, _)| weight(inst)).sum();
        let (mut cost, mut closes_loop) = (0, false);
        for &(edge, _, input) in &self.inputs {
            match input {
                Input::Cast(arg) if !cast.is_free(ed, arg) => {
                    let (_, back_edges) = ed.flow.entries_and_back_edges(ed, ed.target(edge));
                    closes_loop |= back_edges.contains(&edge);
                    cost += weight(ed.branch(edge));
                }
                Input::Original(_) if ext == Extension::None => gain += weight(ed.branch(edge)),
                _ => {}
            }
        }
        if ext == Extension::None {
            // Any other use of a member, but for a store, will have to cast it back.
            for &member in &self.members {
                let passed =
                    |input: &&(_, _, Input)| matches!(input.2, Input::Member(m) if m == member);
                let spared = users.get(&member).map_or(0, SmallVec::len)
                    + self.inputs.iter().filter(passed).count();
                if ed.uses(member) as usize > spared {
                    cost += 4 * ed.flow.weight(ed.block_of(member));
                }
            }
            return gain > cost;
        }
        let original = |input: &(_, _, Input)| matches!(input.2, Input::Original(_));
        let free_already = cost == 0
            && extends_for_free(ed, ext, self.members[0])
            && !self.inputs.iter().any(original);
        // Most users of an extended i32 can do the extending themselves on such a target.
        if ed.can.extends_operands && ed.ty(self.members[0]) == I32 {
            gain /= 4;
        }
        // One edge into a join runs less often than the join, but its extend cannot fold into a user.
        !free_already && (gain > cost || gain == cost && !closes_loop && !ed.can.extends_operands)
    }

    fn commit(self, ed: &mut Editor, cast: Cast) {
        let steps = self.steps();
        let rule = match (cast.op, steps.is_empty()) {
            (Opcode::Bitcast, _) => "fold_bitcast_into_param",
            (_, true) => "fold_extend_into_param",
            (_, false) => "fold_extend_into_counter",
        };
        ed.fired(rule, cast.subject);
        ed.subject = None;

        let mut renewed = FxHashMap::default();
        for &member in &self.members {
            let (block, old_ty) = (ed.block_of(member), ed.ty(member));
            let new = ed.replace_param(member, cast.ty);
            let at = ed.first_inst(block);
            ed.speculation.inherit(member, new);
            let read_back = ed.insert_value(at, old_ty, Node::Unary { op: cast.inverse(), x: new });
            ed.alias(member, read_back);
            renewed.insert(member, new);
        }
        let ext = Extension::of(cast.op);
        for step in &steps {
            let at = ed.inst_of(step.value).expect("a step is an instruction");
            let y = ed.func.int(cast.ty, ext.apply(ed.ty(step.value).bits(), step.constant));
            let wide = ed.insert_value(
                at,
                cast.ty,
                Node::Binary { op: step.op, x: renewed[&step.param], y },
            );
            ed.speculation.inherit(step.value, wide);
            renewed.insert(step.value, wide);
        }
        // The low bits of the wide step are right whether or not the narrow one wraps.
        for step in &steps {
            let at = ed.inst_of(step.value).expect("a step is an instruction");
            let truncation = Node::Unary { op: Opcode::Ireduce, x: renewed[&step.value] };
            let narrow = ed.insert_value(at, ed.ty(step.value), truncation);
            ed.replace(step.value, narrow);
        }
        // All new arguments are made before an old one is let go, and with it perhaps a cast.
        let mut arguments = Vec::new();
        for &(edge, position, input) in &self.inputs {
            let new = match input {
                Input::Member(value) | Input::Step(Step { value, .. }, NoWrap { .. }) => {
                    renewed[&value]
                }
                Input::Original(x) => x,
                Input::Cast(x) if ext != Extension::None => {
                    ed.resize(ed.branch(edge), ext, cast.ty, x)
                }
                Input::Cast(x) => ed.make(ed.branch(edge), cast.ty, Node::Unary { op: cast.op, x }),
            };
            ed.hold(new);
            arguments.push((edge, position, new));
        }
        for (edge, position, new) in arguments {
            ed.set_argument(edge, position, new);
            ed.let_go(new);
        }
        for (inst, source) in self.casts {
            if ed.is_live(inst) {
                ed.replace(inst, renewed[&source]);
            }
        }
    }
}

impl Cast {
    fn inverse(self) -> Opcode {
        if self.op == Opcode::Bitcast { Opcode::Bitcast } else { Opcode::Ireduce }
    }

    fn no_wrap(self, ed: &mut Editor, place: Place, step: Value) -> Option<NoWrap> {
        let ext = Extension::of(self.op);
        let extends = ext != Extension::None && is_word(self.ty);
        extends.then(|| ed.query(place, self.subject, self.trust).no_wrap(ext, step))?
    }

    fn is_free(self, ed: &Editor, value: Value) -> bool {
        match (self.op, ed.node(value)) {
            (Opcode::Bitcast, Node::Int { .. } | Node::Float { .. }) => true,
            (Opcode::Bitcast, Node::Load { ext: Extension::None, .. }) => ed.uses(value) == 1,
            (Opcode::Bitcast, _) => false,
            (op, _) => extends_for_free(ed, Extension::of(op), value),
        }
    }
}
