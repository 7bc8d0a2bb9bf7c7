//! The optimizer: a file or a folder for each pass. All of them work through the [`Editor`], and
//! know a target only by its [`Costs`].

mod address;
mod branches;
mod carries;
mod cell;
mod checks;
mod combine;
mod costs;
mod editor;
mod explain;
mod loads;
mod loops;
mod nans;
mod numbering;
mod params;
mod paths;
mod place;
mod products;
mod schedule;
mod simplify;
mod slots;
mod switches;
mod tidy;
mod variable;
mod vectorize;

pub(crate) use address::promote;
pub(crate) use branches::simplify_branches;
pub(crate) use carries::chain_carries;
pub(crate) use checks::prove_checks;
pub(crate) use combine::{combine, expand_divisions, settle, trim};
pub(crate) use costs::{Abilities, Costs, VectorUnit};
pub(crate) use editor::Editor;
pub(crate) use explain::explain;
pub(crate) use loads::merge;
pub(crate) use loops::{finish, hoist, reduce};
pub(crate) use nans::canonicalize_nan;
pub(crate) use numbering::Numbering;
pub(crate) use params::{move_across_params, widen};
pub(crate) use paths::{peel, thread, unroll, unswitch};
pub(crate) use place::place;
pub(crate) use products::join_products;
pub(crate) use schedule::schedule;
pub(crate) use simplify::{expire_hints, simplify};
pub(crate) use slots::dissolve_slots;
pub(crate) use tidy::tidy;
pub(crate) use vectorize::vectorize;
