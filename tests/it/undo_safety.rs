//! Undo makes nothing worse, and says what it did not put back.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};

use crate::support::background::{Background, WAIT};
use crate::support::cases::scene;
use crate::support::tree::snapshot;
use crate::support::{EDWARD, Outcome, Scratch, wait_until};

/// Files that undo takes for a database with a write-ahead log.
const DATABASE: &str = r"printf 'SQLite format 3\0old' > app.db; echo old > app.db-wal";

#[track_caller]
fn undo(scratch: &Scratch, args: &[&str], code: i32, texts: &[&str]) {
    let outcome = scratch.edward(&[&["undo"], args].concat()).exits(code);
    for text in texts {
        assert!(outcome.stdout.contains(text), "no {text:?} in {outcome:#?}");
    }
}

/// Changes the first byte of a saved file, and leaves its size and time as they were.
fn damage(scratch: &Scratch, content: &str) {
    let saved = scratch.run_folder().join("saved");
    let files = snapshot(&saved);
    let (name, _) = files.iter().find(|(_, (_, bytes))| bytes == content.as_bytes()).unwrap();
    let file = fs::File::options().write(true).open(saved.join(name)).unwrap();
    let time = file.metadata().unwrap().modified().unwrap();
    file.write_all_at(b"#", 0).unwrap();
    file.set_modified(time).unwrap();
}

#[test]
#[ignore = "needs sqlite3"]
fn rows_added_since_survive_and_the_database_stays_sound() {
    let in_the_log = "sqlite3 app.db '.dbconfig no_ckpt_on_close on'";
    for later in ["sqlite3 app.db", in_the_log] {
        let scratch = scene(&format!(
            "{in_the_log} 'pragma journal_mode=wal; create table t(x); insert into t values (1)'"
        ));
        scratch.allows(&[], "sqlite3 app.db 'select * from t'");
        scratch.shell(&format!("{later} 'insert into t select randomblob(9000) from t'"));
        let theirs = snapshot(&scratch.workspace);
        undo(&scratch, &[], 1, &["app.db"]);
        assert!(snapshot(&scratch.workspace) == theirs, "{later}");
        undo(&scratch, &["--force"], 0, &[]);
        let check = "sqlite3 app.db 'pragma integrity_check; select count(*) from t'";
        assert_eq!(scratch.shell(check).stdout, "ok\n1\n");
    }
}

#[test]
fn a_database_goes_back_whole_or_not_at_all() {
    let checkpoint = "printf 'SQLite format 3\\0new' > app.db; rm app.db-wal; echo new > other";
    let leveldb = "mkdir db; echo 1 > db/CURRENT; : > db/LOCK; echo old > db/1.log";
    for (set_up, script, later) in [
        (DATABASE, checkpoint, "echo theirs >> app.db"),
        (DATABASE, checkpoint, "echo theirs > app.db-wal"),
        (DATABASE, checkpoint, "echo theirs > app.db-journal"),
        (leveldb, "echo 2 > db/CURRENT; rm db/1.log; echo new > other", "echo x > db/3.log"),
    ] {
        let scratch = scene(&format!("{set_up}; echo old > other"));
        let before = snapshot(&scratch.workspace);
        scratch.allows(&[], script);
        scratch.shell(later);
        let mut expected = snapshot(&scratch.workspace);
        expected.get_mut(std::path::Path::new("other")).unwrap().1 = b"old\n".into();
        for _ in 0..2 {
            undo(&scratch, &[], 1, &["cannot go back whole"]);
            assert_eq!(snapshot(&scratch.workspace), expected, "{later}");
        }
        undo(&scratch, &["--force"], 0, &[]);
        assert_eq!(snapshot(&scratch.workspace), before, "{later}");
    }
}

#[test]
fn a_database_that_is_open_is_left_even_by_force() {
    let scratch = scene(DATABASE);
    let before = snapshot(&scratch.workspace);
    scratch.allows(&[], "echo new > app.db-wal");
    let script = format!("exec 3< app.db; '{EDWARD}' undo --force 3<&- || echo code $?");
    let said = scratch.shell(&script).stdout;
    assert!(said.contains("has this database open") && said.contains("code 1"), "{said}");
    assert_eq!(scratch.read("app.db-wal"), "new\n");
    undo(&scratch, &[], 0, &[]);
    assert_eq!(snapshot(&scratch.workspace), before);
}

#[test]
fn a_repository_that_the_run_made_stays_whole_once_someone_commits_to_it() {
    let scratch = Scratch::new();
    scratch.allows(&[], "git init -q made; git -C made commit -q --allow-empty -m run");
    scratch.shell("git -C made commit -q --allow-empty -m person");
    undo(&scratch, &[], 1, &[]);
    assert_eq!(
        scratch.shell("git -C made fsck; git -C made log --format=%s").stdout,
        "person\nrun\n"
    );
}

#[test]
fn a_damaged_copy_is_not_restored_and_what_may_hold_the_file_stays() {
    let scratch = scene("echo linked > packed; echo copied > edited; echo sound > other");
    scratch.allows(&[], "gzip packed; echo new > edited; echo new > other");
    damage(&scratch, "linked\n");
    damage(&scratch, "copied\n");
    let lines =
        ["packed: its saved copy is damaged", "edited: its saved", "packed.gz: it may hold"];
    undo(&scratch, &[], 1, &lines);
    assert_eq!([scratch.read("edited"), scratch.read("other")], ["new\n", "sound\n"]);
    assert!(!scratch.exists("packed"));
    assert_eq!(scratch.shell("gzip -dc packed.gz").stdout, "linked\n");
    undo(&scratch, &["--force"], 1, &["remove   packed.gz"]);
}

#[test]
fn a_backup_of_a_file_too_large_to_save_stays() {
    let scratch = scene("truncate -s 1G large");
    scratch.allows(&[], "cp --sparse=always large backup; printf x 1<> large; echo done > note");
    undo(&scratch, &[], 1, &["left out large", "left out backup", "remove   note"]);
    assert!(scratch.exists("backup"));
}

#[test]
fn what_another_process_wrote_during_the_run_is_kept() {
    for (script, outsider) in [
        ("echo run > f", "echo mine > f"),
        ("echo run >> f", "echo mine >> f"),
        ("sed -i s/old/run/ f", "printf our 1<> f"),
        ("echo run > f", "sed -i s/run/mine/ f"),
        ("truncate -s 2 f", "echo mine >> f"),
        ("rm f", "echo mine > f"),
        ("rm f; echo run > f; mv g h", "echo mine >> f"),
    ] {
        let scratch = scene("echo old > f; echo old > g; echo old > other");
        let whole = format!("{script}; echo run > other; : > \"$TMPDIR/ready\"; {WAIT}");
        let mut run = Background::start(&scratch, "run", &[], &whole);
        wait_until("the run has written", || scratch.exists(scratch.tmp.join("ready")));
        scratch.shell(outsider);
        let theirs = scratch.read("f");
        run.finish().exits(0);
        undo(&scratch, &[], 1, &["kept     f"]);
        let contents = ["f", "g", "other"].map(|name| scratch.read(name));
        assert_eq!(contents, [&theirs, "old\n", "old\n"], "{script}; {outsider}");
    }
}

#[test]
fn the_runs_own_late_writes_are_not_taken_for_anothers() {
    let scratch = scene("for name in held renamed timed; do echo old > $name; done");
    let before = snapshot(&scratch.workspace);
    let script =
        "exec 3> held 4> new; mv new renamed; echo run > timed; touch -cmd 2001-01-01 timed
        sh -c ': > other'; echo late >&3; echo late >&4; exec 3>&- 4>&-
        for n in 1 2 3 4 5 6 7 8; do sh -c 'echo $0 >> shared' $n & done; wait";
    scratch.run(&[], script).exits(0);
    undo(&scratch, &[], 0, &[]);
    assert_eq!(snapshot(&scratch.workspace), before);
}

#[test]
fn a_name_means_this_workspaces_run_first() {
    let mut scratch = scene("mkdir one two three");
    let [one, two, three] = ["one", "two", "three"].map(|name| scratch.path(name));
    for workspace in [&one, &two] {
        scratch.workspace = workspace.clone();
        scratch.allows(&["--name", "nightly"], "echo x > made");
    }
    scratch.workspace = three;
    scratch.edward(&["undo", "nightly"]).exits(2).says("in other workspaces");
    scratch.workspace = one.clone();
    undo(&scratch, &["nightly"], 0, &[one.to_str().unwrap()]);
    assert!(!one.join("made").exists() && two.join("made").exists());
}

#[test]
fn the_latest_run_is_the_last_to_start_whatever_the_clock_said() {
    let scratch = Scratch::new();
    scratch.allows(&[], ": > first");
    let folder = scratch.run_folder();
    let (id, ahead) = (folder.file_name().unwrap().to_str().unwrap(), "29990101-000000-000000");
    scratch
        .write(folder.join("run.json"), scratch.read(folder.join("run.json")).replace(id, ahead));
    fs::rename(&folder, folder.with_file_name(ahead)).unwrap();
    for forgets_the_count in [false, true] {
        if forgets_the_count {
            fs::remove_file(scratch.state.join("sequence")).unwrap();
        }
        scratch.edward(&["run", "--", "touch", "second"]).exits(0);
        undo(&scratch, &[], 0, &["remove   second"]);
    }
    assert!(scratch.exists("first"));
}

#[test]
fn a_file_that_does_not_fit_is_left_whole_and_a_retry_restores_it() {
    let scratch = scene("seq 100000 > cut; seq 100001 > packed; seq 100002 > replaced");
    let before = snapshot(&scratch.workspace);
    scratch.allows(&[], "echo short > cut; gzip packed; echo new > new; mv new replaced");
    let after = snapshot(&scratch.workspace);
    let cramped = format!("trap '' XFSZ; ulimit -f 200; exec '{EDWARD}' undo");
    let outcome = Outcome::of(scratch.command("sh").args(["-c", &cramped])).exits(1);
    assert!(snapshot(&scratch.workspace) == after, "{outcome:#?}");
    assert!(!outcome.stdout.contains("  restore  "), "{outcome:#?}");
    undo(&scratch, &[], 0, &[]);
    assert!(snapshot(&scratch.workspace) == before);
}

#[test]
fn a_change_through_another_name_is_undone() {
    for script in [
        "ln a h; chmod 600 h",
        "ln a h; chmod 600 h; echo new > h; rm h",
        r#"ln a "$TMPDIR/h"; chmod 600 "$TMPDIR/h"; rm "$TMPDIR/h""#,
        "mv a z; ln z b; chmod 600 b",
    ] {
        let scratch = scene("echo old > a");
        let before = snapshot(&scratch.workspace);
        scratch.allows(&[], script);
        undo(&scratch, &[], 0, &[]);
        assert_eq!(snapshot(&scratch.workspace), before, "{script}");
        assert_eq!(scratch.path("a").metadata().unwrap().nlink(), 1, "{script}");
    }
}

#[test]
#[ignore = "needs setfattr"]
fn extended_attributes_go_back() {
    for script in [
        "setfattr -n user.k -v new file folder; setfattr -n user.added -v 1 file plain",
        "setfattr -x user.k file folder empty; chmod 400 file",
        "rm file empty; rmdir folder",
        "echo new > file; rm file",
        "cat file > copy; mv copy file",
    ] {
        let scratch = scene(
            "echo x > file; echo x > plain; : > empty; mkdir folder
             setfattr -n user.k -v old file empty folder",
        );
        let list = || scratch.shell("getfattr -d *").stdout;
        let before = list();
        scratch.allows(&[], script);
        let after = list();
        undo(&scratch, &[], 0, &[]);
        assert_eq!(list(), before, "{script}");
        undo(&scratch, &["--redo"], 0, &[]);
        assert_eq!(list(), after, "{script}");
    }
}

#[test]
fn bytes_changed_through_a_mapped_append_descriptor_go_back_or_are_named() {
    let scratch = scene("echo original > small; truncate -s 1G mapped appended");
    scratch.write(
        "../map.c",
        "#include <fcntl.h>\n#include <sys/mman.h>\n#include <unistd.h>
         int main(int count, char **words) {
             int file = open(words[1], O_RDWR | O_APPEND);
             if (count > 2) return write(file, \"more\", 4) != 4;
             *(char *)mmap(0, 1, PROT_WRITE, MAP_SHARED, file, 0) = '#';
         }",
    );
    scratch.shell("cc -o ../map ../map.c");
    scratch.allows(&[], "../map small; ../map small more; ../map appended more");
    undo(&scratch, &[], 1, &["check    appended"]);
    assert_eq!(scratch.read("small"), "original\n");
    assert_eq!(scratch.path("appended").metadata().unwrap().len(), 1 << 30);
    scratch.allows(&[], "../map mapped");
    undo(&scratch, &[], 1, &["left out mapped"]);
}

#[test]
fn an_edited_description_is_found_and_stops_undo() {
    let scratch = scene("mkdir ../other; echo theirs > ../other/made");
    scratch.allows(&[], "echo x > made");
    let (folder, file) = (scratch.run_folder(), scratch.run_folder().join("run.json"));
    let id = folder.file_name().unwrap().to_str().unwrap();
    scratch.write(&file, scratch.read(&file).replace("/workspace", "/other"));
    scratch.edward(&["undo", id]).exits(1).says("run.json");
    for _ in 0..2 {
        let verdict = scratch.edward(&["verify", id, "--json"]).exits(1).json();
        assert_eq!(verdict["problem"], "description_changed");
        scratch.write(&file, "not JSON");
    }
}
