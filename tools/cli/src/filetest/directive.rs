//! The comments that state expectations: `; [TARGET...] KEYWORD: ...`.
//!
//! A comment that starts with a keyword, or with what looks like a target and a keyword, is never
//! taken for prose: if it cannot be understood, that is an error.

use anyhow::{Context, Result, anyhow, bail, ensure};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Signature, TrapCode};
use cranelift_reader::{Comment, RunCommand, parse_run_command};
use extfold_harness::{Arch, Exit, catch_panic};

use crate::source::Definition;

const FILECHECK: [&str; 6] = ["check", "sameln", "nextln", "unordered", "not", "regex"];
const OTHERS: [&str; 6] = ["run", "print", "trap", "fold", "no-fold", "remark"];

pub struct Directive<'a> {
    pub line: usize,
    /// Empty, or an architecture and then words that the target line must or must not have.
    selector: Vec<&'a str>,
    /// The comment from its keyword on.
    pub text: &'a str,
    pub kind: Kind<'a>,
}

pub enum Kind<'a> {
    Filecheck,
    Fold { rule: &'a str, expected: bool },
    Remark(&'a str),
    Call(Expectation),
}

pub enum Expectation {
    Result(RunCommand),
    Trap(Vec<DataValue>, TrapCode),
}

impl<'a> Directive<'a> {
    /// The directives of a function. Filecheck lines above the first function belong to all.
    pub fn all(definition: Definition<'a>, preamble: &'a [Comment<'a>]) -> Result<Vec<Self>> {
        let mut directives = Vec::new();
        for comment in preamble.iter().chain(&definition.details.comments) {
            let line = definition.source.line_of(comment);
            let signature = (line >= definition.line()).then_some(&definition.func.signature);
            let directive = Self::parse(comment.text, line, signature);
            directives.extend(directive.with_context(|| definition.source.at(line))?);
        }
        Ok(directives)
    }

    fn parse(comment: &'a str, line: usize, signature: Option<&Signature>) -> Result<Option<Self>> {
        let comment = comment.trim_start_matches(';').trim();
        let (head, rest) = comment.split_once(':').unwrap_or((comment, ""));
        let mut selector: Vec<_> = head.split_whitespace().collect();
        let Some(keyword) = selector.pop() else { return Ok(None) };
        let is_keyword = match comment.contains(':') {
            true => FILECHECK.contains(&keyword) || OTHERS.contains(&keyword),
            false => matches!(comment, "run" | "print"),
        };
        // An instruction in a precise-output block has its own comment, as in `ud2 ; trap: user1`.
        if !is_keyword || head.contains(';') {
            return Ok(None);
        }
        match selector[..] {
            [first, ..] if Arch::ALL.iter().any(|arch| arch.name() == first) => {}
            [] => {}
            [word] if word.contains(|c: char| c.is_ascii_digit()) => {
                bail!("unknown target `{word}` before `{keyword}:`; expected x86_64 or aarch64")
            }
            _ => return Ok(None),
        }

        let text = &comment[head.trim_end().len() - keyword.len()..];
        let kind = match (keyword, signature) {
            ("run" | "print" | "trap", None) => bail!("`{keyword}:` must follow its function"),
            ("run" | "print", Some(signature)) => {
                Kind::Call(Expectation::Result(command(text, signature)?))
            }
            ("trap", Some(signature)) => Kind::Call(trap(rest, signature)?),
            _ => {
                let spaced = rest.starts_with(char::is_whitespace);
                ensure!(spaced, "expected a space and a pattern after `{keyword}:`");
                match keyword {
                    "fold" | "no-fold" => {
                        Kind::Fold { rule: rest.trim(), expected: keyword == "fold" }
                    }
                    "remark" => Kind::Remark(rest.trim()),
                    _ => Kind::Filecheck,
                }
            }
        };
        Ok(Some(Self { line, selector, text, kind }))
    }

    /// Whether it is one of the forms that only extfold has, about the code rather than a call.
    pub fn needs_code(&self) -> bool {
        match self.kind {
            Kind::Filecheck => !self.selector.is_empty(),
            Kind::Fold { .. } | Kind::Remark(_) => true,
            Kind::Call(_) => false,
        }
    }

    /// Whether it applies to the target line that has `words`, its architecture among them.
    pub fn applies(&self, words: &[&str]) -> bool {
        self.selector.iter().all(|word| match word.strip_prefix('!') {
            Some(word) => !words.contains(&word),
            None => words.contains(word),
        })
    }
}

fn command(text: &str, signature: &Signature) -> Result<RunCommand> {
    let parsed = catch_panic(|| parse_run_command(text, signature));
    let parsed = parsed.map_err(|panic| anyhow!("Cranelift's parser {panic}"))?;
    parsed.map_err(|error| anyhow!(error.message))?.context("expected a run command")
}

fn trap(text: &str, signature: &Signature) -> Result<Expectation> {
    let (call, code) = text.split_once("==").context("expected `trap: %f(ARGUMENTS) == CODE`")?;
    let code = code.split(';').next().unwrap_or_default().trim();
    let code = code.parse().map_err(|()| anyhow!("unknown trap code `{code}`"))?;
    let (RunCommand::Print(call) | RunCommand::Run(call, ..)) =
        command(&format!("print: {call}"), signature)?;
    Ok(Expectation::Trap(call.args, code))
}

impl Expectation {
    pub fn args(&self) -> &[DataValue] {
        match self {
            Self::Result(RunCommand::Print(call) | RunCommand::Run(call, ..)) => &call.args,
            Self::Trap(args, _) => args,
        }
    }

    pub fn is_print(&self) -> bool {
        matches!(self, Self::Result(RunCommand::Print(_)))
    }

    pub fn is_met(&self, exit: &Exit) -> bool {
        match (self, exit) {
            (Self::Result(RunCommand::Print(_)), Exit::Returned(_)) => true,
            (Self::Result(command), Exit::Returned(values)) => {
                command.run(|_, _| Ok(values.clone())).is_ok()
            }
            (Self::Trap(_, expected), Exit::Trapped(code)) => expected == code,
            _ => false,
        }
    }
}
