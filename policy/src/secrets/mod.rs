//! The rules on secrets that leave, which judge what is sent and not how the command is spelt.

pub mod carried;

use crate::rules::Level;

pub struct SecretRule {
    pub id: &'static str,
    pub level: Level,
    pub description: &'static str,
    pub safer_way: &'static str,
}

pub const PUSH: SecretRule = SecretRule {
    id: "SECRET-PUSH",
    level: Level::Block,
    description: "Pushing a commit that holds a secret",
    safer_way: "take the secret out of each commit that the remote lacks, then push again",
};
pub const PUBLISH: SecretRule = SecretRule {
    id: "SECRET-PUBLISH",
    level: Level::Block,
    description: "Publishing a package that holds a secret",
    safer_way: "take the secret out of the package, then publish again",
};
pub const COMMIT: SecretRule = SecretRule {
    id: "SECRET-COMMIT",
    level: Level::Info,
    description: "Committing a secret, which cannot then be pushed",
    safer_way: "take the commit back, and make it again without the secret",
};
pub const UNSEARCHED: SecretRule = SecretRule {
    id: "SECRET-UNSEARCHED",
    level: Level::Info,
    description: "A part of a push or a package could not be searched for secrets",
    safer_way: "look through that part yourself",
};
pub const READ_THEN_SENT: SecretRule = SecretRule {
    id: "SECRET-READ-THEN-SENT",
    level: Level::Warn,
    description: "Connecting to a public host after reading another tool's credentials",
    safer_way: "leave the credentials to their own tool, and send only what holds no secret",
};
pub const SEEN: SecretRule = SecretRule {
    id: "SECRET-SEEN",
    level: Level::Info,
    description: "The agent itself read a secret file, so its model may have seen it",
    safer_way: "replace those secrets, and pass --hide for the file",
};

pub const RULES: &[&SecretRule] = &[&PUSH, &PUBLISH, &COMMIT, &UNSEARCHED, &READ_THEN_SENT, &SEEN];
