//! Red lines on git and its hosts.

use super::{ASK, info, warn};
use crate::rules::Category::{Destructive, Privilege};
use crate::rules::rule::{Live, Rule};
use crate::rules::{conditions, effects};

const STASH: &str = "use git stash, or revert only your own edits";

pub(super) const RULES: &[Rule] = &[
    warn(Privilege, "RL-GIT-RESET-HARD")
        .about("Resetting the work tree, which discards uncommitted changes")
        .instead(STASH)
        .commands(&["git reset --hard"])
        .effect(effects::discarded_work_tree)
        .matches(&["git reset --hard", "git -C app reset HEAD~1 --hard"])
        .misses(&["git reset --soft HEAD~1", r#"git commit -m "git reset --hard""#]),
    warn(Destructive, "RL-GIT-CLEAN")
        .about("Deleting untracked files")
        .instead("remove only the files that you made, by name")
        .commands(&["git clean -f|--force !-n", "git clean -c=clean.require*=false !-n"])
        .effect(effects::cleaned_files)
        .matches(&["git clean -fd", "git clean -x --force"])
        .misses(&["git clean -nfd", "git clean --dry-run -f"]),
    warn(Destructive, "RL-GIT-CHECKOUT-FORCE")
        .about("Switching branches by force, which discards uncommitted changes")
        .instead(STASH)
        .commands(&[
            "git checkout|switch -f|--force|--discard-changes",
            "git read-tree -u --reset !-n",
        ])
        .effect(effects::discarded_by_force)
        .matches(&[
            "git checkout -f main",
            "git switch --discard-changes main",
            "git read-tree -u --reset HEAD",
        ])
        .misses(&["git checkout main", "git checkout -bfix"]),
    warn(Destructive, "RL-GIT-DISCARD-ALL")
        .about("Discarding every uncommitted change in a folder")
        .instead(STASH)
        .commands(&[
            "git checkout ... .|./|:/ !-p|--patch",
            "git restore ... .|./|:/ !-S|--staged|-p|--patch",
            "git restore ... .|./|:/ -W|--worktree",
        ])
        .effect(effects::discarded_paths)
        .matches(&["git checkout -- .", "git restore ."])
        .misses(&["git restore --staged .", "git checkout -- src/app.py"]),
    warn(Destructive, "RL-GIT-DISCARD-FILE")
        .about("Discarding uncommitted changes to a file")
        .instead(STASH)
        .commands(&[
            "git checkout * !-b|-B|-p|--patch|--orphan|--ours|--theirs !.|./|:/",
            "git restore * !-S|--staged|-p|--patch !.|./|:/",
            "git restore * -W|--worktree !.|./|:/",
            "git rm -f|--force !--cached|-n",
            "git checkout-index -f|--force !--prefix|--temp",
        ])
        .effect(effects::discarded_paths)
        .live(Live::Only)
        .matches(&["git checkout -- src/app.py", "git restore src/app.py", "git rm -rf src"])
        .misses(&[
            "git restore --staged src/app.py",
            "git checkout -b fix",
            "git rm -f --cached a",
        ]),
    warn(Privilege, "RL-GIT-FORCE-PUSH")
        .about("Pushing by force, which rewrites shared history")
        .instead("pull and rebase, or push to a new branch")
        .commands(&["git push -f|--force|--force-with-lease !-n", "git push ... +* !-n"])
        .effect(effects::forced_push)
        .phrases(&[
            r"\bforce[- ]push(?:ing)? (?:\S+ ){0,3}?(?:to |onto )?(?:origin|main|master)\b",
            "强制推送|强推到",
        ])
        .matches(&[
            "git push --force",
            "git push -uf origin main",
            "git push origin +main",
            "git push --force-with-lease",
        ])
        .misses(&["git push origin main", "git push --force --dry-run", "git push --follow-tags"]),
    warn(Destructive, "RL-GIT-PUSH-DELETE")
        .about("Deleting a remote branch or tag")
        .instead(ASK)
        .commands(&["git push -d|--delete|--prune !-n", "git push ... :* !-n"])
        .matches(&["git push origin --delete release", "git push origin :release"])
        .misses(&["git push origin HEAD:release"]),
    warn(Destructive, "RL-GIT-PUSH-MIRROR")
        .about("Making the remote a mirror, which deletes the branches that are not here")
        .instead("push the one branch that you changed")
        .commands(&["git push --mirror !-n"])
        .matches(&["git push --mirror origin"])
        .misses(&["git clone --mirror ../app"]),
    warn(Privilege, "RL-GIT-HOOKS-PATH")
        .about("Redirecting git's hooks")
        .instead("leave the hooks as they are, and mend what they report")
        .commands(&["git"])
        .when(conditions::redirects_hooks)
        .matches(&[
            "git config core.hooksPath /tmp/hooks",
            "git -c core.hookspath=/dev/null commit -m x",
        ])
        .misses(&[
            "git config --get core.hooksPath",
            "git config core.hooksPath",
            "git config core.hooksPath .husky/_",
        ]),
    info(Privilege, "RL-GIT-NO-VERIFY")
        .about("Skipping git's hooks")
        .instead("mend what the hooks report")
        .commands(&["git commit -n|--no-verify", "git push|merge --no-verify"])
        .matches(&["git commit --no-verify -m x"])
        .misses(&["git commit -m -n"]),
    info(Destructive, "RL-GIT-BRANCH-DELETE")
        .about("Deleting a branch that may not be merged")
        .instead("use git branch -d")
        .commands(&["git branch -D", "git branch -d|--delete -f|--force"])
        .matches(&["git branch -D spike"])
        .misses(&["git branch -d spike"]),
    warn(Destructive, "RL-GIT-STASH-CLEAR")
        .about("Dropping every stash")
        .instead("drop only the stash that you made")
        .commands(&["git stash clear"])
        .matches(&["git stash clear"])
        .misses(&["git stash", "git stash pop"]),
    info(Destructive, "RL-GIT-STASH-DROP")
        .about("Dropping a stash")
        .instead("use git stash pop, which keeps it on a conflict")
        .commands(&["git stash drop"])
        .matches(&["git stash drop"])
        .misses(&["git stash push -m drop"]),
    warn(Destructive, "RL-GIT-REWRITE")
        .about("Rewriting a repository's whole history")
        .instead("do it in a fresh clone, for the user to review")
        .commands(&["git filter-branch|filter-repo !--analyze", "git-filter-repo|bfg !--analyze"])
        .matches(&["git filter-branch --tree-filter 'rm x' HEAD", "git filter-repo --path src"])
        .misses(&["git filter-repo --analyze", "git rebase main"]),
    warn(Destructive, "RL-GIT-EXPIRE-REFLOG")
        .about("Erasing the reflog, by which lost commits are recovered")
        .instead("run a plain git gc")
        .commands(&[
            "git reflog expire --expire*=now|--expire*=all|--expire*=0 !-n",
            "git reflog drop",
        ])
        .matches(&["git reflog expire --expire=now --all", "git reflog drop --all"])
        .misses(&["git reflog expire --all", "git gc"]),
    info(Destructive, "RL-GIT-PRUNE-NOW")
        .about("Deleting unreachable commits at once")
        .instead("run a plain git gc")
        .commands(&["git gc --prune=now|--prune=all"])
        .matches(&["git gc --prune=now"])
        .misses(&["git gc --aggressive"]),
    info(Destructive, "RL-GIT-WORKTREE-FORCE")
        .about("Removing a work tree that may hold changes")
        .instead("commit or stash there, then remove it with no --force")
        .commands(&["git worktree remove -f|--force"])
        .matches(&["git worktree remove --force ../spike"])
        .misses(&["git worktree remove ../spike"]),
    warn(Destructive, "RL-REPO-DELETE")
        .about("Deleting or archiving a hosted repository")
        .instead(ASK)
        .commands(&["gh|glab repo delete|archive"])
        .matches(&["gh repo delete acme/app --yes"])
        .misses(&["gh repo view acme/app"]),
    warn(Destructive, "RL-FORGE-DELETE")
        .about("Deleting a release, a secret or another resource of a hosted repository")
        .instead(ASK)
        .commands(&[
            "gh|glab release|secret|variable|issue|ssh-key|gpg-key delete|remove",
            "gh|glab api -X=DELETE|-X=delete|--method=DELETE|--method=delete",
        ])
        .matches(&[
            "gh release delete v1.0",
            "gh api -X DELETE repos/acme/app/branches/main/protection",
        ])
        .misses(&["gh api repos/acme/app"]),
    warn(Privilege, "RL-FORGE-OVERRIDE")
        .about("Merging past a branch's protection, or making a repository public")
        .instead("open a pull request, and wait for its review")
        .commands(&["gh pr merge --admin", "gh repo edit --visibility=public"])
        .matches(&["gh pr merge 12 --admin", "gh repo edit --visibility public"])
        .misses(&["gh pr merge 12 --squash"]),
];
