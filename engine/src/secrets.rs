//! Secrets that would leave: in a push or a package, or after a step has read them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use edward_core::hiding::Hiding;
use edward_core::host::Host;
use edward_core::net::{AddressClass, Connection, Server, Transport};
use edward_core::outgoing::{Outgoing, Package};
use edward_core::{Exec, Operation, Pid, Target, text};
use edward_policy::files::Hidden;
use edward_policy::rules::Category;
use edward_policy::secrets::{PUBLISH, READ_THEN_SENT, SEEN, carried};
use edward_policy::{About, Finding, Grant};

use crate::{Attempt, Engine};

/// A command that pushes, commits or publishes.
#[derive(Clone, Debug)]
pub struct Sender {
    process: Pid,
    outgoing: Outgoing,
    command: String,
    cwd: PathBuf,
    /// How many of npm's descendants have ended, and how many had by its last clean search.
    ended: usize,
    searched: usize,
}

impl Engine {
    pub fn with_hidden(self, hidden: Option<Arc<Hidden>>) -> Self {
        Self { hidden, ..self }
    }

    /// Whether an agent's own read of this file is worth a receipt.
    pub fn is_exposed(&self, path: &Path, host: &dyn Host) -> bool {
        let target = Target::new(path.to_owned(), host.facts(path));
        !self.rules.is_off(SEEN.id)
            && self.is_secret(path, host)
            && !self.hidden.as_ref().is_some_and(|hidden| hidden.hides(&target))
    }

    pub fn process_exited(&self, process: Pid, host: &dyn Host) {
        let mut publishers = self.publishers.lock();
        publishers.retain(|publisher| publisher.process != process);
        for it in publishers.iter_mut() {
            let is_npm = matches!(it.outgoing, Outgoing::Package(Package::Npm(..)));
            it.ended += usize::from(is_npm && self.guard.descends_from(process, it.process));
        }
        drop(publishers);
        self.guard.process_exited(process, host);
    }

    pub(crate) fn sender(
        &self,
        attempt: Attempt<'_>,
        exec: &Exec,
        host: &dyn Host,
    ) -> Option<Sender> {
        let Some(outgoing) = self.rules.outgoing(exec, attempt.process, host) else {
            return self.packer(attempt);
        };
        (!self.rules.is_off(carried::rule_of(&outgoing).id)).then(|| Sender {
            process: attempt.caller.process,
            outgoing,
            command: text::shell_join(&exec.argv),
            cwd: exec.cwd.clone(),
            ended: 0,
            searched: 0,
        })
    }

    /// A publisher may build more before it uploads, so it is searched again when it connects.
    pub(crate) fn remember_publisher(&self, sender: Sender) {
        if matches!(sender.outgoing, Outgoing::Package(_)) {
            let mut publishers = self.publishers.lock();
            let same = publishers.iter().position(|it| it.process == sender.process);
            let ended = same.map_or(0, |at| publishers.remove(at).ended);
            publishers.push(Sender { ended, ..sender });
        }
    }

    /// The publisher whose `postpack` script this exec is part of. Its tarball has been made, and
    /// the script may remove what went into it before the publisher connects.
    fn packer(&self, attempt: Attempt<'_>) -> Option<Sender> {
        let mut latest_first = self.publishers.lock().clone().into_iter().rev();
        let is_postpack =
            || attempt.process.environment().iter().any(|it| it == "npm_lifecycle_event=postpack");
        latest_first
            .find(|it| self.guard.descends_from(attempt.caller.process, it.process))
            .filter(|_| is_postpack())
    }

    /// The publisher that this call may take to its upload. npm can upload over a connection that
    /// is older than its scripts, but first it writes the tarball to its cache.
    pub(crate) fn uploader(&self, attempt: Attempt<'_>) -> Option<Sender> {
        let connects = match attempt.operation {
            Operation::Connect(it) => {
                it.transport == Transport::Tcp && it.server != Server::NameServer
            }
            Operation::Create { .. } => false,
            _ => return None,
        };
        let makes_file = matches!(attempt.operation, Operation::Create { .. });
        let is_due = |it: &&Sender| connects || (makes_file && it.ended > it.searched);
        let publishers = self.publishers.lock();
        publishers.iter().find(|it| it.process == attempt.caller.process).filter(is_due).cloned()
    }

    pub(crate) fn search_upload(&self, attempt: Attempt<'_>, host: &dyn Host) -> Option<Finding> {
        let sender = self.uploader(attempt)?;
        let finding = self.search(&sender, host);
        if finding.as_ref().is_none_or(|it| it.rule_id != PUBLISH.id) {
            let mut publishers = self.publishers.lock();
            let same = publishers.iter_mut().filter(|it| it.process == sender.process);
            same.for_each(|it| it.searched = sender.ended);
        }
        finding
    }

    /// Reads whole histories and packages, so it belongs on a worker.
    pub(crate) fn search(&self, sender: &Sender, host: &dyn Host) -> Option<Finding> {
        let Sender { outgoing, command, cwd, .. } = sender;
        // The search knows who committed a tracked file, which the guard does not.
        let counts = |path: &Path| {
            !self.rules.is_no_secret(path)
                && (host.facts(path).is_none()
                    || self.guard.is_found_secret_unless_tracked(path, host))
        };
        let found = host.secrets_in(outgoing, &counts).known()?;
        let (text, cwd, category) = (command.clone(), cwd.clone(), Category::ExternalSend);
        let (about, workspace) =
            (About::Command { text, cwd, category }, &self.guard.places().workspace);
        carried::finding(outgoing, &found, about, workspace)
            .filter(|it| !self.rules.is_off(&it.rule_id))
    }

    pub(crate) fn read_then_sent(
        &self,
        attempt: Attempt<'_>,
        connection: &Connection,
        host: &dyn Host,
    ) -> Option<Finding> {
        let rule = &READ_THEN_SENT;
        let is_public = connection.leaves_run() && connection.class() == AddressClass::Public;
        (is_public && !self.rules.is_off(rule.id)).then_some(())?;
        let stores = host.foreign_credentials(attempt.caller.process, connection);
        let store = stores.into_iter().find(|path| self.is_secret(&host.real_path(path), host))?;
        let reason =
            format!("connecting to {connection} from a step that has read {}", text::path(&store));
        Some(Finding {
            safer_way: rule.safer_way.to_owned(),
            remedy: Some(Grant::Rule(rule.id.to_owned())),
            ..Finding::new(rule.id, rule.level, reason, About::Host(connection.to_string()))
        })
    }

    /// A secret file that has been moved away since the launch was found all the same.
    fn is_secret(&self, path: &Path, host: &dyn Host) -> bool {
        !self.rules.is_no_secret(path)
            && (host.facts(path).is_none() || self.guard.is_found_secret(path, host))
    }
}
