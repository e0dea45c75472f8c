//! The work that is timed. All of it is generated, so that a run needs no network.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

const FILES_A_FOLDER: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Workload {
    Startup,
    Execs,
    CBuild,
    CargoBuild,
    Unpack,
    Git,
    Memory,
}

pub enum Target {
    AddedMs(f64),
    Ratio(f64),
    PeakMb(f64),
}

/// Shell text, run in the workspace. `$INPUT` is a folder beside it.
pub struct Scripts {
    pub set_up: &'static str,
    pub before_each: &'static str,
    pub timed: String,
    /// Fails where the work was not done, so that a refusal cannot pass for speed.
    pub check: &'static str,
}

impl Workload {
    fn size(self, scale: u32) -> u32 {
        scale
            * match self {
                Self::Startup => 1,
                Self::Execs | Self::Git => 1_000,
                Self::CBuild => 40,
                Self::CargoBuild => 6,
                Self::Unpack => 10_000,
                Self::Memory => 1_000_000,
            }
    }

    pub fn title(self, scale: u32) -> String {
        let size = self.size(scale);
        match self {
            Self::Startup => "Start-up".into(),
            Self::Execs => format!("{size} short execs"),
            Self::CBuild => format!("C build, {size} files"),
            Self::CargoBuild => format!("cargo build, {size} crates"),
            Self::Unpack => format!("Unpack and remove {size} files"),
            Self::Git => format!("git add and commit {size} files"),
            Self::Memory => format!("Peak memory, {size} events"),
        }
    }

    pub fn target(self) -> Target {
        match self {
            Self::Startup => Target::AddedMs(10.0),
            Self::Execs => Target::Ratio(1.15),
            Self::CBuild | Self::CargoBuild => Target::Ratio(1.05),
            Self::Unpack => Target::Ratio(2.0),
            Self::Git => Target::Ratio(1.4),
            Self::Memory => Target::PeakMb(60.0),
        }
    }

    pub fn scales(self) -> bool {
        !matches!(self, Self::Startup | Self::Memory)
    }

    pub fn rounds(self, asked: u32) -> u32 {
        match self {
            Self::Startup => asked * 10,
            // A run takes a second, and a shared host's speed wanders by a tenth in that time.
            Self::Execs | Self::Unpack | Self::Git => asked * 3,
            Self::Memory => 1,
            _ => asked,
        }
    }

    pub fn scripts(self, scale: u32) -> Scripts {
        let size = self.size(scale);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let only = |timed| Scripts { set_up: "", before_each: "", timed, check: "" };
        match self {
            Self::Startup => only(":".into()),
            Self::Execs => {
                only(format!("i=0; while [ $i -lt {size} ]; do /bin/true $i; i=$((i + 1)); done"))
            }
            Self::CBuild => Scripts {
                set_up: "git init -q; git add -A; git commit -qm sources",
                before_each: "rm -f *.o program",
                timed: format!("make -s -j{cores}"),
                check: "./program",
            },
            Self::CargoBuild => Scripts {
                set_up: "cargo generate-lockfile -q; git init -q; git add -A; git commit -qm sources",
                before_each: "rm -rf target",
                timed: "cargo build -q --offline".into(),
                check: "target/debug/part0",
            },
            Self::Unpack => Scripts {
                set_up: "tar cf $INPUT/tree.tar tree; rm -r tree; git init -q",
                before_each: "rm -rf tree",
                timed: "tar xf $INPUT/tree.tar; test -f tree/0/0.txt; rm -r tree".into(),
                check: "test ! -e tree",
            },
            Self::Git => Scripts {
                set_up: "",
                before_each: "rm -rf .git; git init -q; git config gc.auto 0; git config maintenance.auto false",
                timed: "git add -A; git commit -qm files".into(),
                check: "git cat-file -e HEAD:tree/0/0.txt",
            },
            Self::Memory => Scripts {
                set_up: "cc -O2 -o $INPUT/churn $INPUT/churn.c; git init -q",
                before_each: "rm -rf churn",
                timed: format!("$INPUT/churn {size}"),
                check: "test -d churn",
            },
        }
    }

    pub fn generate(self, scale: u32, workspace: &Path, input: &Path) -> Result<()> {
        let write = |path: &str, text: &str| {
            let path = workspace.join(path);
            fs::create_dir_all(path.parent().unwrap_or(workspace))?;
            fs::write(path, text)
        };
        let parts = 0..self.size(scale);
        match self {
            Self::Startup | Self::Execs => {}
            Self::Unpack | Self::Git => {
                for file in parts {
                    let text = format!("line of file {file}\n").repeat(10 + file as usize % 190);
                    write(&format!("tree/{}/{file}.txt", file / FILES_A_FOLDER), &text)?;
                }
            }
            Self::CBuild => {
                write(".gitignore", "*.o\nprogram\n")?;
                write("Makefile", MAKEFILE)?;
                write("main.c", "int main(void) { return 0; }\n")?;
                for part in parts {
                    write(&format!("part{part}.c"), &repeat(C_HEADERS, C_FUNCTION, part, 12))?;
                }
            }
            Self::CargoBuild => {
                write(".gitignore", "target\n")?;
                write("Cargo.toml", "[workspace]\nresolver = \"2\"\nmembers = [\"part*\"]\n")?;
                for part in parts {
                    let manifest =
                        format!("[package]\nname = \"part{part}\"\nedition = \"2021\"\n");
                    write(&format!("part{part}/Cargo.toml"), &manifest)?;
                    write(&format!("part{part}/src/lib.rs"), &repeat("", RUST_ITEM, part, 30))?;
                }
                write("part0/src/main.rs", "fn main() { part0::count_0_0(\"a b\"); }\n")?;
            }
            Self::Memory => fs::write(input.join("churn.c"), include_str!("churn.c"))?,
        }
        Ok(())
    }
}

/// `item` many times over, with `ID` made unique.
fn repeat(head: &str, item: &str, part: u32, times: u32) -> String {
    (0..times).fold(head.to_owned(), |mut text, index| {
        let _ = writeln!(text, "{}", item.replace("ID", &format!("{part}_{index}")));
        text
    })
}

const MAKEFILE: &str = "CFLAGS = -O2
program: $(patsubst %.c,%.o,$(wildcard *.c))
\t$(CC) -o $@ $^
";

const C_HEADERS: &str = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n";

const C_FUNCTION: &str = r#"int sort_ID(char **words, int count) {
    for (int i = 1; i < count; i++)
        for (int j = i; j > 0 && strcmp(words[j - 1], words[j]) > 0; j--) {
            char *word = words[j]; words[j] = words[j - 1]; words[j - 1] = word;
        }
    return printf("ID %s\n", words[rand() % count]);
}"#;

const RUST_ITEM: &str = "#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(non_camel_case_types)]
pub struct Word_ID(String);
pub fn count_ID(text: &str) -> Vec<Word_ID> {
    let mut words: Vec<_> = text.split(' ').map(|word| Word_ID(word.to_owned())).collect();
    words.dedup();
    words
}";
