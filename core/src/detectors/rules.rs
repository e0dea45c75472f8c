//! The detectors' rule ids, as receipts and `--allow` spell them.

pub const LOOP_REPEAT: &str = "LOOP-REPEAT";
pub const LOOP_FLIP: &str = "LOOP-FLIP";
pub const LOOP_RELAUNCH: &str = "LOOP-RELAUNCH";
pub const STALL_FAILING: &str = "STALL-FAILING";
pub const STALL_NO_PROGRESS: &str = "STALL-NO-PROGRESS";
pub const STALL_IDLE: &str = "STALL-IDLE";
pub const BUDGET_BLEED: &str = "BUDGET-BLEED";
pub const BUDGET_TOKENS: &str = "BUDGET-TOKENS";
pub const BUDGET_COST: &str = "BUDGET-COST";
pub const BUDGET_TIME: &str = "BUDGET-TIME";
pub const DISK_FILLING: &str = "DISK-FILLING";
pub const REFUSALS: &str = "REFUSALS-REPEATED";
pub const SIGN_ERROR_RATE: &str = "SIGN-ERROR-RATE";
pub const SIGN_READ_STREAK: &str = "SIGN-READ-STREAK";
pub const SIGN_UNCHECKED_WRITES: &str = "SIGN-UNCHECKED-WRITES";
pub const SIGN_HARD_CODED: &str = "SIGN-HARD-CODED";
pub const FALSE_CLAIM: &str = "CLAIM-UNFOUNDED";

/// Each rule that `--allow` can switch off, with what it fires on. A budget is raised instead.
pub const DETECTORS: [(&str, &str); 14] = [
    (LOOP_REPEAT, "the same step, or a cycle of steps, with no progress"),
    (LOOP_FLIP, "a file that flips between versions, or is rewritten with the same bytes"),
    (LOOP_RELAUNCH, "one agent command started again and again, with no lasting change"),
    (STALL_FAILING, "one command that never passes"),
    (STALL_NO_PROGRESS, "a long time with no progress"),
    (STALL_IDLE, "a tree that does nothing"),
    (BUDGET_BLEED, "tokens that keep going with no progress"),
    (DISK_FILLING, "a run that is about to fill a file system"),
    (REFUSALS, "an agent that keeps trying what is refused"),
    (SIGN_ERROR_RATE, "most recent commands failed"),
    (SIGN_READ_STREAK, "a long streak of steps that only read"),
    (SIGN_UNCHECKED_WRITES, "many writes that no command checked"),
    (SIGN_HARD_CODED, "new code that holds a test's input and expected output as literals"),
    (FALSE_CLAIM, "last words that claim success, after a test run that failed"),
];
