//! The files that the synthetic work starts from.

use std::path::Path;
use std::{fs, io};

const FILES_A_FOLDER: u32 = 100;
const FUNCTIONS_A_FILE: u32 = 12;

/// Small text files under `tree`, no two alike.
pub fn tree(workspace: &Path, files: u32) -> io::Result<()> {
    (0..files).try_for_each(|file| {
        let folder = workspace.join(format!("tree/{}", file / FILES_A_FOLDER));
        let text = format!("line of file {file}\n").repeat(10 + file as usize % 190);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{file}.txt")), text)
    })
}

pub fn c_project(workspace: &Path, files: u32) -> io::Result<()> {
    let write = |name: &str, text: &str| fs::write(workspace.join(name), text);
    write(".gitignore", "*.o\nprogram\n")?;
    write("Makefile", MAKEFILE)?;
    write("main.c", "int main(void) { return 0; }\n")?;
    (0..files).try_for_each(|file| {
        let function = |index| C_FUNCTION.replace("ID", &format!("{file}_{index}"));
        let functions: Vec<_> = (0..FUNCTIONS_A_FILE).map(function).collect();
        write(&format!("part{file}.c"), &format!("{C_HEADERS}{}\n", functions.join("\n")))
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
