//! What a command is about to send away or commit, and the secrets found in it.

use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outgoing {
    Push {
        git: Git,
        /// A name or an address.
        remote: Option<String>,
        /// With none, git's settings decide.
        refspecs: Vec<String>,
    },
    Commit {
        git: Git,
        /// Tracked files under these paths are taken as they are in the work tree.
        unstaged: Vec<PathBuf>,
        messages: Vec<String>,
    },
    Package(Package),
}

/// How a git command finds its repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Git {
    pub directory: PathBuf,
    pub git_directory: Option<PathBuf>,
    /// From `-c`, as `key=value`.
    pub settings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Package {
    /// Files that are uploaded as they are. A folder stands for the files in it, and a name may
    /// be a glob.
    Files(Vec<PathBuf>),
    /// What npm would pack from the project around this folder.
    Npm(PathBuf, Members),
    /// What cargo would.
    Crate(PathBuf, Members),
}

/// Which packages of a workspace a command takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Members {
    Nearest,
    All,
    /// By name or by folder.
    Named(Vec<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Carried {
    /// The first few, the oldest commit first.
    pub leaks: Vec<Leak>,
    /// For a push, how to take back the commits that hold them.
    pub rewind: Option<Rewind>,
    /// Why a part could not be searched.
    pub unsearched: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leak {
    pub holder: Holder,
    /// From the top of the work tree or the package. `None` for a message.
    pub file: Option<PathBuf>,
    /// The file within it, where that is an archive.
    pub member: Option<String>,
    pub secret: Leaked,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    /// By its short id.
    Commit(String),
    Tag(String),
    /// The commit or the package that the command is about to make.
    New,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leaked {
    File,
    /// `source` is the secret file, or `None` for the environment.
    Value {
        name: String,
        source: Option<PathBuf>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rewind {
    /// The branch or tag that reaches the commits, unless HEAD is there.
    pub reference: Option<String>,
    /// The newest commit before them. `None` where the first commit holds a secret.
    pub base: Option<String>,
}

/// A supervised run that made commits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committer {
    /// The commit that HEAD was on at its launch.
    pub head: Option<String>,
    pub commits: Vec<String>,
    /// Where it made the repository, its end in Unix seconds. All commits until then are its own.
    pub made_until: Option<i64>,
}
