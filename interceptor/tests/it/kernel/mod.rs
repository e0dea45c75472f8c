//! All of these face the kernel, so `cargo xtask suite` repeats them for each back end and level.

mod answers;
mod paths;
mod processes;
mod spellings;
