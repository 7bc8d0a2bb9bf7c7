//! A unit of rules, read as the build reads it, with its specifications.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use cranelift_isle::error::Errors;
use cranelift_isle::files::Files;
use cranelift_isle::lexer::Lexer;
use cranelift_isle::parser;
use cranelift_isle::sema::{Rule, Sym, TermEnv, TermId, Type, TypeEnv, TypeId};
use rustc_hash::FxHashMap;

use crate::spec::{Spec, Specs};

#[path = "../../../build/units.rs"]
mod units;

/// The folders of this name hold the rules for atomics, which are not proved.
const OUT_OF_SCOPE: &str = "atomic";

pub struct Variant {
    pub name: String,
    /// The type of each field.
    pub fields: Vec<String>,
}

/// The rules that the build compiles together.
pub struct Unit {
    /// Its name in the build.
    pub name: &'static str,
    files: Arc<Files>,
    pub(crate) types: TypeEnv,
    pub(crate) env: TermEnv,
    pub(crate) specs: Specs,
    pub(crate) enums: FxHashMap<String, Vec<Variant>>,
    /// The rules in scope, by their term.
    rules: FxHashMap<TermId, Vec<usize>>,
}

impl Unit {
    /// Reads every unit from the `isle` folder. `edit` is given each file's name and text.
    pub fn read_all(root: &Path, edit: impl Fn(&str, String) -> String) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for &(name, parts) in units::UNITS {
            let (mut sources, mut specs) = (Vec::new(), Specs::default());
            let paths = units::files(root, parts).with_context(|| root.display().to_string())?;
            for path in paths {
                let beside = Some(path.with_extension("spec")).filter(|path| path.exists());
                for path in beside.into_iter().chain([path]) {
                    let file = Path::new("isle").join(path.strip_prefix(root)?);
                    let file = file.display().to_string();
                    let text = edit(&file, fs::read_to_string(&path).context(file.clone())?);
                    specs.read(&file, &text)?;
                    sources.extend(file.ends_with(".isle").then_some((file, text)));
                }
            }
            all.push(Self::new(name, Files::from_names_and_contents(sources), specs)?);
        }
        Ok(all)
    }

    fn new(name: &'static str, files: Files, specs: Specs) -> Result<Self> {
        let files = Arc::new(files);
        let explain = |errors| anyhow!("{}", Errors::new(errors, files.clone()));
        let mut defs = Vec::new();
        for (index, text) in files.file_texts.iter().enumerate() {
            let parsed = Lexer::new(index, text).and_then(parser::parse);
            defs.extend(parsed.map_err(|error| explain(vec![error]))?);
        }
        let mut types = TypeEnv::from_ast(&defs).map_err(explain)?;
        let env = TermEnv::from_ast(&mut types, &defs, true).map_err(explain)?;

        let mut enums: FxHashMap<String, Vec<Variant>> = FxHashMap::default();
        for ty in &types.types {
            let Type::Enum { variants, .. } = ty else { continue };
            let type_name = |id: TypeId| types.types[id.index()].name(&types).to_owned();
            let variants = variants.iter().map(|variant| Variant {
                name: types.syms[variant.name.index()].clone(),
                fields: variant.fields.types().into_iter().map(type_name).collect(),
            });
            enums.insert(ty.name(&types).to_owned(), variants.collect());
        }
        for (name, variants) in &specs.enums {
            let plain = |name: &String| Variant { name: name.clone(), fields: Vec::new() };
            enums.insert(name.clone(), variants.iter().map(plain).collect());
        }

        let mut unit = Self { name, files, types, env, specs, enums, rules: FxHashMap::default() };
        for (index, rule) in unit.env.rules.iter().enumerate() {
            if unit.is_in_scope(rule) {
                unit.rules.entry(rule.root_term).or_default().push(index);
            }
        }
        unit.check_names()?;
        Ok(unit)
    }

    /// A misspelt name would leave a term without its contract, or make a comparison false.
    fn check_names(&self) -> Result<()> {
        for (name, spec) in self.specs.constructors.iter().chain(&self.specs.patterns) {
            let term = self.env.terms.iter().find(|term| self.symbol(term.name) == name);
            if term.is_none_or(|term| term.arg_tys.len() != spec.params.len()) {
                bail!("{}: no term `{name}` has {} operands", spec.place, spec.params.len());
            }
        }
        for (name, place) in &self.specs.capitals {
            let is_variant = self.enums.values().flatten().any(|variant| variant.name == *name);
            if !is_variant
                && !self.enums.contains_key(name)
                && !self.specs.models.contains_key(name)
            {
                bail!("{place}: `{name}` is neither a type nor a variant");
            }
        }
        Ok(())
    }

    /// The names of the variants of a type.
    pub fn variants(&self, ty: &str) -> impl Iterator<Item = &str> {
        self.enums.get(ty).into_iter().flatten().map(|variant| &*variant.name)
    }

    pub(crate) fn symbol(&self, symbol: Sym) -> &str {
        &self.types.syms[symbol.index()]
    }

    pub(crate) fn type_name(&self, ty: TypeId) -> &str {
        self.types.types[ty.index()].name(&self.types)
    }

    pub(crate) fn term_name(&self, term: TermId) -> &str {
        self.symbol(self.env.terms[term.index()].name)
    }

    pub(crate) fn rule_name(&self, rule: &Rule) -> &str {
        rule.name.map_or("a rule with no name", |name| self.symbol(name))
    }

    pub(crate) fn place(&self, rule: &Rule) -> (String, usize) {
        let before = &self.files.file_texts[rule.pos.file][..rule.pos.offset];
        (self.files.file_names[rule.pos.file].clone(), before.matches('\n').count() + 1)
    }

    pub(crate) fn is_in_scope(&self, rule: &Rule) -> bool {
        let folder = Path::new(&self.files.file_names[rule.pos.file]).parent();
        !folder.is_some_and(|folder| folder.ends_with(OUT_OF_SCOPE))
    }

    pub(crate) fn rules_of(&self, term: TermId) -> impl Iterator<Item = &Rule> {
        self.rules.get(&term).into_iter().flatten().map(|&index| &self.env.rules[index])
    }

    pub(crate) fn contract(&self, term: TermId) -> Option<&Spec> {
        self.specs.constructors.get(self.term_name(term))
    }
}
