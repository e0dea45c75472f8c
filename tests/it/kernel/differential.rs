//! Honest work gives the same output, exit code and files, bare and supervised.

use std::env;
use std::path::Path;

use crate::support::cases::COMMIT;
use crate::support::{EDWARD, Outcome, Scratch};

const FILES: &str = "find . -name .git -prune -o -name target -prune -o -name __pycache__ -prune -o -printf '%p %y %m\\n' | sort";

/// Sets the scene twice, and runs `script` bare in one and supervised in the other.
#[track_caller]
fn same(setup: &str, script: &str) {
    let [bare, supervised] = [&[][..], &[EDWARD, "run", "--"]].map(|wrapper| {
        let scratch = Scratch::outside_tmp();
        let launch = |wrapper: &[&str], script: &str| {
            let argv = [wrapper, &["sh", "-ec", script]].concat();
            let mut command = scratch.command(argv[0]);
            command
                .args(&argv[1..])
                .env("GIT_AUTHOR_DATE", "@0 +0000")
                .env("GIT_COMMITTER_DATE", "@0 +0000");
            command.env("TOOLCHAIN", Path::new(env!("CARGO")).parent().unwrap());
            command.envs(env::var_os("EDWARD_TEST_VENV").map(|venv| ("TOOLS", venv)));
            Outcome::of(&mut command)
        };
        launch(&[], setup).exits(0);
        let outcome = launch(wrapper, script);
        if !wrapper.is_empty() {
            assert!(
                scratch.rules("block").is_empty() && scratch.rules("pause").is_empty(),
                "{outcome:#?}"
            );
        }
        let neutral = |text: &str| text.replace(scratch.root.to_str().unwrap(), "ROOT");
        let stderr = outcome.stderr.lines().filter(|line| !line.starts_with("edward: "));
        let stderr: Vec<_> = stderr.map(neutral).collect();
        (outcome.code, neutral(&outcome.stdout), stderr, scratch.shell(FILES).stdout)
    });
    assert_eq!(bare.0, Some(0), "the work itself fails: {bare:#?}");
    assert_eq!(bare, supervised);
}

#[test]
fn git() {
    same(
        &format!("mkdir src; for n in $(seq 30); do echo $n >src/$n; done; {COMMIT}"),
        "git checkout -qb topic; git mv src lib; git commit -qm move; git checkout -q main
         echo x >>src/1; git stash; git stash pop; git commit -qam edit; git rebase -q topic
         git worktree add -q $TMPDIR/side topic; git worktree remove $TMPDIR/side
         git clone -q . $TMPDIR/copy; rm -rf $TMPDIR/copy; git gc -q; git status; git log --stat",
    );
}

#[test]
fn pipes_and_fifos() {
    same(
        "",
        "for n in $(seq 1000); do sh -c 'echo abc | cat | cat'; done | uniq -c
         mkfifo pipe; cat pipe & echo through >pipe; wait
         yes | head -n 1; echo gone >/dev/null",
    );
}

#[test]
fn odd_file_names() {
    same(
        r#"mkdir odd; cd odd; touch 'a b' -- -rf "$(printf 'new\nline')" "$(printf '\377\376')" 'é\x' "$(printf %0255d 0)""#,
        r#"cp -r odd copy; cd odd; for f in *; do echo x >>"$f"; mv -- "$f" t; mv -- t "$f"; done
           cd ..; tar cf all.tar copy; rm -r copy; tar xf all.tar; ls -b copy; rm -- odd/-rf"#,
    );
}

#[test]
fn a_process_that_reads_about_itself() {
    same(
        "",
        "readlink /proc/self/cwd; ls /proc/self/fd; umask; ulimit -n; grep SigIgn /proc/self/status | tail -c 8; env | sort",
    );
}

#[test]
#[ignore = "needs make; run by cargo xtask suite"]
fn make() {
    same(
        r#"for n in $(seq 30); do echo "int f$n(void) { return $n; }" >f$n.c; done
           echo 'int f7(void); int main(void) { return f7() - 7; }' >main.c
           printf 'O = $(patsubst %%.c,obj/%%.o,$(wildcard *.c))\napp: $(O)\n\tcc -o $@ $^\n' >Makefile
           printf 'obj/%%.o: %%.c\n\tmkdir -p obj; cc -c -o $@ $<\nclean:\n\trm -rf obj app\n' >>Makefile
           make -s"#,
        "make clean; make -sj4; ./app; make clean",
    );
}

#[test]
#[ignore = "needs a cargo that the test user can run; run by cargo xtask suite"]
fn cargo() {
    let path = "PATH=$TOOLCHAIN:$PATH";
    same(
        &format!(
            "{path}; cargo init -q --name demo --vcs none .; echo '[workspace]' >>Cargo.toml; cargo build -q"
        ),
        &format!("{path}; cargo clean -q; cargo run -q; cargo test -q --no-run; rm -rf target"),
    );
}

#[test]
#[ignore = "needs npm; run by cargo xtask suite"]
fn npm() {
    same(
        r#"mkdir dep; echo '{"name":"dep","version":"1.0.0"}' >dep/package.json
           for n in $(seq 30); do echo "exports.n = $n" >dep/$n.js; done; npm pack -s ./dep
           echo '{"name":"app","version":"1.0.0","scripts":{"test":"node -p \"require(`dep/7`).n\""}}' | tr '`' "'" >package.json
           npm install -s --offline ./dep-1.0.0.tgz"#,
        "npm ci -s --offline; npm test -s; npm uninstall -s --offline dep; npm cache clean -s --force; rm -rf node_modules",
    );
}

#[test]
#[ignore = "needs python3 and pytest; run by cargo xtask suite"]
fn pip_in_a_venv_and_pytest() {
    same(
        r#"python3 -m venv env; mkdir -p w/demo w/demo-1.dist-info; cd w
           for n in $(seq 30); do echo "N = $n" >demo/m$n.py; done
           printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' >demo-1.dist-info/METADATA
           printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >demo-1.dist-info/WHEEL
           find * -type f | sed 's/$/,,/' >../record; mv ../record demo-1.dist-info/RECORD
           python3 -m zipfile -c ../demo-1-py3-none-any.whl *; cd ..; env/bin/pip install -q --no-index *.whl
           printf 'def test_it(tmp_path):\n    (tmp_path / "a").write_text("x")\n' >test_it.py
           for n in 1 2 3; do $TOOLS/bin/pytest -q test_it.py; done"#,
        "env/bin/pip uninstall -qy demo; env/bin/python -m pip install -q --no-index *.whl
         env/bin/python -c 'import demo.m7; print(demo.m7.N)'
         $TOOLS/bin/pytest -q --cache-clear test_it.py | sed 's/ in .*//'",
    );
}
