//! Files that are too large to copy.

use std::os::unix::fs::MetadataExt;

use crate::support::cases::scene;

#[test]
fn one_that_was_written_and_then_removed_comes_back_as_it_was_last() {
    for removal in ["rm big", "echo small > new; mv new big"] {
        let scratch = scene("echo found > big; truncate -s 600M big");
        scratch.allows(&[], &format!("echo later 1<> big; {removal}")).says("not saved");
        for _ in 0..2 {
            let said = scratch.edward(&["undo"]).exits(1).stdout;
            assert!(said.contains("big: it is as it was when the run removed it"), "{said}");
            assert_eq!(scratch.shell("head -n1 big; stat -c %s big").stdout, "later\n629145600\n");
        }
    }
}

#[test]
fn a_later_database_gets_no_earlier_journal() {
    let scratch = scene("echo found > a.db; truncate -s 600M a.db; echo old > a.db-wal");
    scratch.allows(&[], "rm a.db-wal; echo later 1<> a.db; rm a.db");
    scratch.edward(&["undo"]).exits(1);
    assert!(scratch.exists("a.db") && !scratch.exists("a.db-wal"));
}

#[test]
fn one_that_left_and_came_back_keeps_no_link_in_the_store() {
    let scratch = scene("mkdir data; truncate -s 600M big data/big gone");
    let script =
        "cd \"$TMPDIR\"; mv \"$OLDPWD\"/* .; mv big \"$OLDPWD\"; mv data \"$OLDPWD/other\"";
    scratch.allows(&["--allow-delete", "."], script);
    for path in ["big", "other/big"] {
        assert_eq!(scratch.path(path).metadata().unwrap().nlink(), 1, "{path}");
    }
    scratch.shell("rm \"$TMPDIR/gone\"");
    scratch.edward(&["undo"]).exits(0);
    for path in ["big", "data/big", "gone"] {
        assert_eq!(scratch.path(path).metadata().unwrap().len(), 600 << 20, "{path}");
    }
}

#[test]
fn one_that_was_only_opened_for_writing_is_no_loss() {
    let scratch = scene("echo found > big; truncate -s 600M big");
    let run = scratch.allows(&[], "read line <> big");
    assert!(!run.stderr.contains("changed but not saved"), "{run:#?}");
    scratch.edward(&["undo"]).exits(0);
}
