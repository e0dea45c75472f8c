//! The work that is timed. A run of it reaches nothing beyond loopback.

use std::io;
use std::path::Path;

use clap::ValueEnum;

use super::{server, sources};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Workload {
    Startup,
    Execs,
    CBuild,
    Clone,
    Unpack,
    Commit,
    NpmCi,
    UvInstall,
    GitClone,
    Pytest,
    CargoBuild,
    Download,
    Connections,
    Pgbench,
    Memory,
}

/// How a contender's runs are stated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    TimesBare,
    AddedMs,
    /// Divided by the size of the work.
    AddedMicrosEach,
    PeakMb,
}

#[derive(Clone, Copy)]
pub enum Aim {
    /// For edward's time over the unread supervisor's.
    OverUnread(f64),
    /// For edward's own figure.
    AtMost(f64),
}

/// Shell text, run in the workspace. It has `$SIZE`, `$PORT`, and the folders `$CACHE`, `$TOOLS`
/// and `$INPUT`. A contender may only read the last two.
#[derive(Default)]
pub struct Scripts {
    pub set_up: &'static str,
    pub before_each: &'static str,
    pub timed: &'static str,
    /// Fails where the work was not done, so that a refusal cannot pass for speed.
    pub check: &'static str,
    pub tear_down: &'static str,
}

impl Workload {
    /// Real tools on real packages. Its size is a number of projects, each in a folder of its own.
    pub fn is_real(self) -> bool {
        use Workload::*;
        matches!(self, NpmCi | UvInstall | GitClone | Pytest | CargoBuild)
    }

    pub fn scales(self) -> bool {
        !matches!(self, Self::Startup | Self::Memory)
    }

    /// Whether its cost for each call could grow with the number of calls before.
    pub fn may_scale_badly(self) -> bool {
        matches!(self, Self::Execs | Self::CBuild | Self::Clone | Self::Unpack | Self::UvInstall)
    }

    pub fn size(self, scale: u32) -> u32 {
        let plain = match self {
            Self::Execs => 700,
            Self::CBuild => 12,
            Self::Commit => 1_000,
            Self::Clone | Self::Unpack | Self::Connections => 5_000,
            Self::Download => 1_024,
            Self::Pgbench => 2_000,
            Self::Memory => 1_000_000,
            _ => 1,
        };
        plain * scale
    }

    pub fn title(self, scale: u32) -> String {
        let size = with_commas(self.size(scale));
        let title = match self {
            Self::Startup => "Start-up".into(),
            Self::Execs => format!("{size} execs"),
            Self::CBuild => format!("C build, {size} files"),
            Self::Clone => format!("Clone and remove {size} files"),
            Self::Unpack => format!("Unpack and remove {size} files"),
            Self::Commit => format!("`git add` and `commit` of {size} files"),
            Self::NpmCi => "`npm ci` of ESLint and Express".into(),
            Self::UvInstall => "`uv pip install` of Django".into(),
            Self::GitClone => "`git clone` of Django's package".into(),
            Self::Pytest => "`pytest` on toolz".into(),
            Self::CargoBuild => "`cargo build`, 5 crates".into(),
            Self::Download => format!("Download {size} MiB from loopback"),
            Self::Connections => format!("Each of {size} connections"),
            Self::Pgbench => format!("`pgbench`, {size} transactions"),
            Self::Memory => format!("Peak memory, {size} events"),
        };
        if self.is_real() && scale > 1 { format!("{title}, {scale} times") } else { title }
    }

    pub fn figure(self) -> Figure {
        match self {
            Self::Startup => Figure::AddedMs,
            Self::Connections => Figure::AddedMicrosEach,
            Self::Memory => Figure::PeakMb,
            _ => Figure::TimesBare,
        }
    }

    pub fn aim(self) -> Option<Aim> {
        Some(match self {
            Self::Startup => Aim::AtMost(8.0),
            Self::Execs => Aim::OverUnread(1.10),
            Self::CBuild | Self::CargoBuild => Aim::OverUnread(1.06),
            Self::Clone | Self::Unpack => Aim::OverUnread(1.5),
            Self::Download => Aim::AtMost(1.05),
            Self::Connections => Aim::AtMost(100.0),
            Self::Pgbench => Aim::AtMost(1.3),
            Self::Memory => Aim::AtMost(60.0),
            Self::Commit | Self::NpmCi | Self::UvInstall | Self::GitClone | Self::Pytest => {
                return None;
            }
        })
    }

    /// A program, and the Debian package that has it.
    pub fn needs(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::CBuild => Some(("make", "make")),
            Self::NpmCi => Some(("npm", "npm")),
            Self::Download => Some(("curl", "curl")),
            Self::Pgbench => Some(("pg_createcluster", "postgresql")),
            _ => None,
        }
    }

    /// Writes its files and starts its server. Returns the port that it connects to.
    pub fn prepare(self, scale: u32, workspace: &Path) -> io::Result<Option<u16>> {
        let size = self.size(scale);
        match self {
            Self::Clone | Self::Unpack | Self::Commit => {
                sources::tree(workspace, size).map(|()| None)
            }
            Self::CBuild => sources::c_project(workspace, size).map(|()| None),
            Self::Download => server::download(size).map(Some),
            Self::Connections => server::greeter().map(Some),
            Self::Pgbench => server::free_port().map(Some),
            _ => Ok(None),
        }
    }

    pub fn scripts(self) -> Scripts {
        let none = Scripts::default();
        match self {
            Self::Startup => Scripts { timed: ":", ..none },
            Self::Execs => Scripts {
                timed: "i=0; while [ $i -lt $SIZE ]; do /bin/true $i; i=$((i + 1)); done",
                ..none
            },
            Self::CBuild => Scripts {
                before_each: "rm -f *.o program",
                timed: "make -s -j$CORES",
                check: "./program",
                ..none
            },
            // The objects are loose, so the clone links each of them.
            Self::Clone => Scripts {
                set_up: "mv tree $INPUT; cd $INPUT/tree; git init -q; git add -A; git commit -qm files",
                before_each: "rm -rf copy",
                timed: "git clone -q $INPUT/tree copy; test -f copy/0/0.txt; rm -rf copy",
                check: "test ! -e copy",
                ..none
            },
            Self::Unpack => Scripts {
                set_up: "tar cf $INPUT/tree.tar tree; rm -r tree",
                before_each: "rm -rf tree",
                timed: "tar xf $INPUT/tree.tar; test -f tree/0/0.txt; rm -r tree",
                check: "test ! -e tree",
                ..none
            },
            Self::Commit => Scripts {
                before_each: "rm -rf .git; git init -q",
                timed: "git add -A; git commit -qm files",
                check: "git cat-file -e HEAD:tree/0/0.txt",
                ..none
            },
            Self::NpmCi => Scripts {
                set_up: "cp $TOOLS/npm/* .; cp -Rn $TOOLS/npm-cache $CACHE
                    echo node_modules > .gitignore
                    printf 'registry=%s\\ncache=%s\\n' $(cat $TOOLS/npm-registry) $CACHE/npm-cache > .npmrc",
                before_each: "rm -rf node_modules",
                timed: "npm ci --offline --no-audit --no-fund --no-update-notifier --loglevel error",
                check: "test -x node_modules/.bin/eslint",
                ..none
            },
            Self::UvInstall => Scripts {
                set_up: "echo .venv > .gitignore",
                before_each: "rm -rf .venv",
                timed: "uv venv -q --python /usr/bin/python3
                    uv pip install -q --offline --no-index --find-links $TOOLS/wheels django",
                check: "test -x .venv/bin/django-admin",
                ..none
            },
            Self::GitClone => Scripts {
                set_up: "test -d $INPUT/django || (
                        python3 -m zipfile -e $TOOLS/wheels/[Dd]jango-* $INPUT/django
                        cd $INPUT/django; git init -q; git add -A; git commit -qm files; git gc -q
                    )",
                before_each: "rm -rf django",
                timed: "git clone -q file://$INPUT/django",
                check: "test -f django/django/__main__.py",
                ..none
            },
            Self::Pytest => Scripts {
                set_up: "python3 -m zipfile -e $TOOLS/wheels/toolz-* .",
                before_each: "find . -name __pycache__ -prune -exec rm -r {} +; rm -rf .pytest_cache",
                timed: "PYTHONPATH=$TOOLS/python python3 -m pytest -q toolz >&2",
                check: "test -d .pytest_cache",
                ..none
            },
            Self::CargoBuild => Scripts {
                set_up: "cp -R $TOOLS/crate/. .; echo target > .gitignore",
                before_each: "rm -rf target",
                timed: "cargo build -q --offline",
                check: "target/debug/app",
                ..none
            },
            Self::Download => {
                Scripts { timed: "curl -fsS -o /dev/null http://127.0.0.1:$PORT/", ..none }
            }
            Self::Connections => Scripts { timed: "connect $PORT $SIZE", ..none },
            // PostgreSQL does not run as root. Debian keeps its programs off `PATH`.
            Self::Pgbench => Scripts {
                set_up: "for bin in /usr/lib/postgresql/*/bin; do ln -sfn $bin $INPUT/bin; done
                    cd $INPUT; chmod 777 .
                    $UNPRIVILEGED bin/initdb --no-sync -A trust -U bench data
                    $UNPRIVILEGED bin/pg_ctl -s -D data -l log -o \"-F -h 127.0.0.1 -p $PORT -k ''\" start
                    bin/createdb -h 127.0.0.1 -p $PORT -U bench bench
                    bin/pgbench -h 127.0.0.1 -p $PORT -U bench -iq bench",
                before_each: "$INPUT/bin/psql -h 127.0.0.1 -p $PORT -U bench -qc VACUUM",
                timed: "$INPUT/bin/pgbench -h 127.0.0.1 -p $PORT -U bench -n -t $SIZE bench",
                tear_down: "cd $INPUT; $UNPRIVILEGED bin/pg_ctl -s -D data -m immediate stop",
                ..none
            },
            Self::Memory => Scripts {
                before_each: "rm -rf churn",
                timed: "churn $SIZE",
                check: "test -d churn",
                ..none
            },
        }
    }
}

fn with_commas(number: u32) -> String {
    match number {
        ..1_000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1_000), number % 1_000),
    }
}
