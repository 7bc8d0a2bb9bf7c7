//! Replaces a parameter that only ever gets one value by that value.
//!
//! Every path to the block has then passed the value's definition, which therefore dominates it.

use crate::ir::{Block, Table, Value};
use crate::opt::Editor;

/// How often the parameters are gone through. Each level of loops may take one round.
const MAX_ROUNDS: usize = 32;

/// For all parameters, also those that pass the value round among themselves. Each is taken to have
/// one value until its edges show two.
pub(super) fn forward(ed: &mut Editor) {
    if ed.flow.order.loops().is_empty() {
        return;
    }
    let (flow, steady) = (ed.flow.clone(), super::steady::steady_params(ed));
    for &(param, _) in &steady {
        ed.fired("fold_steady_param", ed.terminator(ed.block_of(param)));
    }
    replace(ed, &steady);
    let blocks = flow.blocks().iter().filter(|&&block| block != ed.entry_block());
    let mut open = Vec::from_iter(blocks.flat_map(|&block| ed.params(block)).copied());
    let mut guesses = Table::<Value, Guess>::new(ed.num_values());
    open.iter().for_each(|&param| guesses[param] = Guess::Anything);

    for _ in 0..MAX_ROUNDS {
        let mut is_settled = true;
        open.retain(|&param| {
            let guess = passed_to(ed, &guesses, param);
            is_settled &= std::mem::replace(&mut guesses[param], guess) == guess;
            guess != Guess::Itself
        });
        if is_settled {
            let found = open.into_iter().filter_map(|param| match guesses[param] {
                Guess::Just(value) => Some((param, value)),
                Guess::Itself | Guess::Anything => None,
            });
            return replace(ed, &Vec::from_iter(found));
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Guess {
    #[default]
    Itself,
    Just(Value),
    /// No edge has shown a value yet.
    Anything,
}

fn passed_to(ed: &Editor, guesses: &Table<Value, Guess>, param: Value) -> Guess {
    let (block, position) = ed.as_param(param).expect("it is a parameter");
    let mut guess = Guess::Anything;
    for arg in ed.incoming(block).iter().map(|&edge| ed.argument(edge, position)) {
        let passed = match guesses[arg] {
            _ if arg == param => continue,
            Guess::Anything => continue,
            Guess::Itself => Guess::Just(arg),
            just => just,
        };
        if guess != Guess::Anything && guess != passed {
            return Guess::Itself;
        }
        guess = passed;
    }
    guess
}

/// For a block that all its edges come to from earlier ones.
pub(crate) fn forward_at_join(ed: &mut Editor, block: Block) {
    let [first, others @ ..] = ed.incoming(block) else { return };
    let mut found = Vec::new();
    for (position, &param) in ed.params(block).iter().enumerate() {
        let value = ed.argument(*first, position);
        if others.iter().all(|&edge| ed.argument(edge, position) == value) {
            found.push((param, value));
        }
    }
    let retreats = |&edge| ed.flow.dominators.retreats(ed.source(edge), block);
    if !found.is_empty() && !ed.incoming(block).iter().any(retreats) {
        replace(ed, &found);
    }
}

/// The parameters of one block stand together.
fn replace(ed: &mut Editor, found: &[(Value, Value)]) {
    ed.log.begin_rewrite();
    let mut blocks = Vec::from_iter(found.iter().map(|&(param, _)| ed.block_of(param)));
    blocks.dedup();
    for &(param, value) in found {
        ed.retire(param);
        ed.alias(param, value);
    }
    blocks.into_iter().for_each(|block| ed.compact_params(block));
}
