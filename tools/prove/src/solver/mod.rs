//! Talks SMT-LIB to a Z3 process.

mod integers;

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};
use rustc_hash::FxHashMap;

use crate::term::{Float, Op, Term, Terms, canonical_nan, exponent_bits, ones};

/// On these small queries it is twice as fast as Z3's default.
const TACTIC: &str = "simplify propagate-values solve-eqs simplify bit-blast sat";

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// With the values of the terms that were to be shown.
    Sat(Vec<u128>),
    Unsat,
    Unknown,
}

pub struct Solver {
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// Many cases of a rule come to the same query.
    answers: FxHashMap<String, Answer>,
}

impl Solver {
    /// Starts the program that `Z3` names, or `z3`.
    pub fn start() -> Result<Self> {
        let program = std::env::var_os("Z3").unwrap_or("z3".into());
        let mut process = Command::new(&program)
            // No query depends on the bits of a NaN, so Z3 may fix them.
            .args(["-in", "rewriter.hi_fp_unspecified=true"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot run {}", program.display()))?;
        let input = process.stdin.take().expect("it is piped");
        let output = BufReader::new(process.stdout.take().expect("it is piped"));
        Ok(Self { process, input, output, answers: FxHashMap::default() })
    }

    /// Whether the claims can all hold. `effort` is in Z3's own steps, not in time, so that the
    /// answer does not depend on the machine's load.
    pub fn check(
        &mut self,
        terms: &Terms,
        claims: &[Term],
        shown: &[Term],
        effort: u64,
    ) -> Result<Answer> {
        self.answer(query(terms, claims, shown, effort), shown.len())
    }

    /// Whether the claims cannot all hold, for reasons of arithmetic.
    pub fn refutes_as_integers(
        &mut self,
        terms: &Terms,
        claims: &[Term],
        effort: u64,
    ) -> Result<bool> {
        Ok(self.answer(integers::query(terms, claims, effort), 0)? == Answer::Unsat)
    }

    fn answer(&mut self, query: String, shown: usize) -> Result<Answer> {
        if let Some(answer) = self.answers.get(&query) {
            return Ok(answer.clone());
        }
        let answer = match self.ask(&query)?.as_str() {
            "sat" => Answer::Sat((0..shown).map(|index| self.shown(index)).collect::<Result<_>>()?),
            "unsat" => Answer::Unsat,
            "unknown" => Answer::Unknown,
            other if other.contains("resource limit") || other.contains("canceled") => {
                Answer::Unknown
            }
            other => bail!("Z3 says: {other}"),
        };
        writeln!(self.input, "(set-option :rlimit 0)(pop)")?;
        self.answers.insert(query, answer.clone());
        Ok(answer)
    }

    fn ask(&mut self, command: &str) -> Result<String> {
        self.input.write_all(command.as_bytes())?;
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        Ok(line.trim().to_owned())
    }

    fn shown(&mut self, index: usize) -> Result<u128> {
        let line = self.ask(&format!("(eval s{index} :completion true)\n"))?;
        let value = match line.split_at_checked(2) {
            Some(("#x", digits)) => u128::from_str_radix(digits, 16).ok(),
            Some(("#b", digits)) => u128::from_str_radix(digits, 2).ok(),
            _ => None,
        };
        value.with_context(|| format!("Z3 says: {line}"))
    }
}

impl Drop for Solver {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// Terms are numbered as they are met, so that queries that differ only in names are equal.
fn query(terms: &Terms, claims: &[Term], shown: &[Term], effort: u64) -> String {
    let (mut text, mut body) = ("(push)".to_owned(), String::new());
    let mut names = FxHashMap::default();
    let (mut depth, mut floats) = (0, "");
    for term in terms.parts(&[claims, shown].concat()) {
        let (node, name) = (terms.node(term), format!("t{}", names.len()));
        if let Op::Var(_) = node.op {
            _ = write!(text, "(declare-const {name} (_ BitVec {}))", node.width);
        } else {
            let args: Vec<&str> =
                node.args().iter().map(|arg| &names[arg]).map(String::as_str).collect();
            _ = write!(body, "(let (({name} {}))", expression(terms, term, &args));
            depth += 1;
        }
        if let Op::Float(_) = node.op {
            floats = "simplify fpa2bv";
        }
        names.insert(term, name);
    }
    body += "(and true";
    for claim in claims {
        _ = write!(body, " (= #b1 {})", names[claim]);
    }
    for (index, term) in shown.iter().enumerate() {
        _ = write!(text, "(declare-const s{index} (_ BitVec {}))", terms.width(*term));
        _ = write!(body, " (= s{index} {})", names[term]);
    }
    let tactic = format!("(then {floats} {TACTIC})");
    let close = ")".repeat(depth + 1);
    format!("{text}(assert {body}{close})(set-option :rlimit {effort})(check-sat-using {tactic})\n")
}

fn expression(terms: &Terms, term: Term, args: &[&str]) -> String {
    let node = terms.node(term);
    let (width, list) = (node.width, args.join(" "));
    let from = node.args().first().map_or(0, |&arg| terms.width(arg));
    let apply = |name: &str| format!("({name} {list})");
    let test = |name: &str| format!("(ite ({name} {list}) #b1 #b0)");
    match node.op {
        Op::Var(_) => unreachable!("variables are declared"),
        Op::Const(value) => format!("(_ bv{value} {width})"),
        Op::Not => apply("bvnot"),
        Op::And => apply("bvand"),
        Op::Or => apply("bvor"),
        Op::Xor => apply("bvxor"),
        Op::Add => apply("bvadd"),
        Op::Mul => match terms.value(node.args()[0]) {
            Some(factor) => multiple(width, factor, args[1]),
            None => apply("bvmul"),
        },
        Op::Udiv => apply("bvudiv"),
        Op::Sdiv => apply("bvsdiv"),
        Op::Shl => apply("bvshl"),
        Op::Lshr => apply("bvlshr"),
        Op::Ashr => apply("bvashr"),
        Op::Concat => apply("concat"),
        Op::Slice(low) => apply(&format!("(_ extract {} {low})", low + width - 1)),
        Op::Sext => apply(&format!("(_ sign_extend {})", width - from)),
        Op::Eq => test("="),
        Op::Ult => test("bvult"),
        Op::Slt => test("bvslt"),
        Op::MulFits => {
            let wide = |term: &str| format!("((_ sign_extend {from}) {term})");
            let exact = format!("(bvmul {} {})", wide(args[0]), wide(args[1]));
            format!("(ite (= {exact} {}) #b1 #b0)", wide(&apply("bvmul")))
        }
        Op::Ite => format!("(ite (= #b1 {}) {} {})", args[0], args[1], args[2]),
        Op::Float(op) => float(op, from, width, args),
    }
}

/// A run of ones in the factor is one subtraction, where Z3 would make an adder of each.
fn multiple(width: u32, mut factor: u128, operand: &str) -> String {
    let mut sum = format!("(_ bv0 {width})");
    while factor != 0 {
        let place = factor.trailing_zeros();
        let (op, rest) = match factor >> place & 3 {
            3 => ("bvsub", factor.wrapping_add(1 << place)),
            _ => ("bvadd", factor - (1 << place)),
        };
        sum = format!("({op} {sum} (bvshl {operand} (_ bv{place} {width})))");
        factor = rest & ones(width);
    }
    sum
}

fn float(op: Float, from: u32, to: u32, args: &[&str]) -> String {
    let digits = |width: u32| {
        format!("{} {}", exponent_bits(width), width.saturating_sub(exponent_bits(width)))
    };
    let to_fp = |width| format!("(_ to_fp {})", digits(width));
    let floats: String = args.iter().map(|arg| format!(" ({} {arg})", to_fp(from))).collect();
    let result = match op {
        Float::Add => format!("fp.add RNE{floats}"),
        Float::Mul => format!("fp.mul RNE{floats}"),
        Float::Div => format!("fp.div RNE{floats}"),
        Float::Fma => format!("fp.fma RNE{floats}"),
        Float::Sqrt => format!("fp.sqrt RNE{floats}"),
        Float::Ceil => format!("fp.roundToIntegral RTP{floats}"),
        Float::Floor => format!("fp.roundToIntegral RTN{floats}"),
        Float::Trunc => format!("fp.roundToIntegral RTZ{floats}"),
        Float::Nearest => format!("fp.roundToIntegral RNE{floats}"),
        Float::Convert => format!("{} RNE{floats}", to_fp(to)),
        Float::FromSigned => format!("{} RNE {}", to_fp(to), args[0]),
        Float::FromUnsigned => format!("(_ to_fp_unsigned {}) RNE {}", digits(to), args[0]),
    };
    let nan = canonical_nan(to);
    format!("(let ((f ({result}))) (ite (fp.isNaN f) (_ bv{nan} {to}) (fp.to_ieee_bv f)))")
}
