//! Has gdb stop at a source line of a C program that extfold compiled, and print its variables.

use std::process::Command;

use anyhow::{Context, Result, ensure};

const SOURCE: &str = include_str!("../programs/debugged.c");

pub fn run() -> Result<()> {
    let program = std::env::var("EXTFOLD_WASMTIME_DEBUGGED").context("start it through `run`")?;
    let line = 1 + SOURCE.lines().take_while(|line| !line.contains("The breakpoint")).count();
    let commands = [
        "set breakpoint pending on",
        &format!("break debugged.c:{line}"),
        "run",
        "print total",
        "backtrace 2",
        "continue",
    ];
    let expected = [
        &format!("debugged.c:{line}\n"),
        "weigh (count=10, weight=3)",
        "$1 = 165\n",
        " main () at ",
        "\n165\n",
        "exited normally",
    ];
    for level in ["none", "speed"] {
        let mut gdb = Command::new("gdb");
        gdb.args(["-batch", "-nx"]).args(commands.iter().flat_map(|command| ["-ex", command]));
        gdb.arg("--args").arg(std::env::current_exe()?).args(["exec", "--debug-info"]);
        let output = gdb.args((level == "none").then_some("--unoptimized")).arg(&program).output();
        let output = output.context("cannot start gdb")?;
        let [said, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        for text in expected {
            ensure!(said.contains(text), "at `{level}`, gdb did not say {text:?}:\n{said}{errors}");
        }
        println!("opt_level={level}: gdb stopped at debugged.c:{line}, where `total` is 165");
    }
    Ok(())
}
