//! Compiles the ISLE rules to Rust.
//!
//! Each unit is one Rust module that defines a type `C`, the context its rules run in. An extern
//! term is a method of `C`, so that the units share their helpers through ordinary Rust, and each
//! rule tells `C::fired` when it applies.

use std::collections::HashMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use cranelift_isle::codegen::CodegenOptions;
use cranelift_isle::files::Files;
use cranelift_isle::lexer::Lexer;
use cranelift_isle::{ast, compile, parser};

mod units;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() {
    println!("cargo::rerun-if-changed=isle");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    for (name, parts) in units::UNITS {
        if let Err(error) = build(parts, &out.join(name).with_extension("rs")) {
            eprintln!("{error}");
            std::process::exit(1);
        }
    }
}

fn build(parts: &[&str], out: &Path) -> Result<()> {
    let paths = units::files(Path::new("isle"), parts)?;
    let options =
        CodegenOptions { exclude_global_allow_pragmas: true, emit_logging: true, ..<_>::default() };
    let code = compile::from_files(&paths, &options).map_err(|errors| errors.to_string())?;
    let names = rule_names(&paths)?;

    let mut rust = String::new();
    for line in code.lines() {
        if line.trim_start().starts_with("log::debug!(") {
            let place = line.rsplit('"').nth(1).ok_or("ISLE's log line names no place")?;
            let place = place.replace("\\\\", "\\");
            rust += &format!("ctx.fired({:?});", names[&place]);
        } else {
            rust += &line.replace("<C: Context>(", "(");
        }
        rust.push('\n');
    }
    Ok(fs::write(out, rust)?)
}

/// The name of each rule, by its place as ISLE prints it.
fn rule_names(paths: &[PathBuf]) -> Result<HashMap<String, String>> {
    let files = Files::from_paths(paths, &[]).map_err(|(_, error)| error)?;
    let mut names = HashMap::new();
    for (index, text) in files.file_texts.iter().enumerate() {
        let defs = Lexer::new(index, text).and_then(parser::parse).map_err(|e| format!("{e:?}"))?;
        for def in defs {
            let ast::Def::Rule(rule) = def else { continue };
            let place = rule.pos.pretty_print_line(&files);
            let name = rule.name.ok_or_else(|| format!("{place}: the rule has no name"))?;
            names.insert(place, name.0);
        }
    }
    Ok(names)
}
