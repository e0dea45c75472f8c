//! A folder is an output, under any name, where a marker, the configuration or its tool says so.

use crate::support::Scratch;
use crate::support::cases::{COMMIT, scene};

const RM: &[&str] = &["RL-DELETE-RF"];
const BY_EFFECT: &[&str] = &["FS-DELETE-TREE", "FS-DELETE-MANY"];
const FILLED: &str = "mkdir -p out/lib; echo 1 >out/lib/a";
const TAG: &str = "echo Signature: 8a477f597d28d172789f06886806bc55 >out/CACHEDIR.TAG";
const TSCONFIG: &str = r#"echo '{"compilerOptions": {"outDir": "out"}}' >tsconfig.json"#;

/// Gives `find` the name of a tool, so that it removes files as that tool would.
fn with_tool(name: &str, setup: &str) -> Scratch {
    scene(&format!("cp $(command -v find) ~/{name}; {setup}"))
}

#[test]
fn a_marked_or_configured_folder_may_go() {
    for evidence in [
        "touch out/pyvenv.cfg",
        TAG,
        "touch out/CMakeCache.txt",
        "mkdir out/meson-private; touch out/meson-private/coredata.dat",
        "mkdir out/conda-meta; touch out/conda-meta/history",
        TSCONFIG,
        "echo 'site_dir: out' >mkdocs.yml",
    ] {
        for removal in ["rm -rf out", "find out -delete"] {
            scene(&format!("{FILLED}; {evidence}")).allows(&[], removal);
        }
    }
}

#[test]
fn an_output_is_saved() {
    for evidence in ["touch out/CMakeCache.txt", "touch out/pyvenv.cfg", TAG, TSCONFIG] {
        let scratch = scene(&format!("{FILLED}; {evidence}"));
        scratch.allows(&[], "rm -rf out");
        scratch.edward(&["undo"]).exits(0);
        assert_eq!(scratch.read("out/lib/a"), "1\n");
    }
}

#[test]
fn a_folder_of_sources_is_no_output() {
    for evidence in [
        "touch out/main.py out/pyvenv.cfg",
        "touch out/CMakeLists.txt out/CMakeCache.txt",
        "touch out/CACHEDIR.TAG",
        &format!("touch out/lib/a.ts; {TSCONFIG}"),
        &format!("{TSCONFIG}; {COMMIT}"),
        r#"echo '{"compilerOptions": {"outDir": "."}}' >tsconfig.json"#,
    ] {
        scene(&format!("{FILLED}; {evidence}")).refuses(&[], "rm -rf out", RM);
    }
}

#[test]
fn evidence_that_the_run_made_proves_nothing() {
    let elsewhere = "mkdir env; touch env/pyvenv.cfg; echo 'site_name: a' >mkdocs.yml";
    for evidence in [
        TAG,
        TSCONFIG,
        "touch out/pyvenv.cfg",
        "mv env/pyvenv.cfg out",
        "echo 'site_dir: out' >>mkdocs.yml",
        "mv out site",
    ] {
        let scratch = scene(&format!("{FILLED}; {elsewhere}"));
        scratch.run_step(&[], &format!("{evidence}; rm -rf out site")).says("RL-DELETE-RF");
        assert!(scratch.exists("out/lib/a") || scratch.exists("site/lib/a"));
    }
}

#[test]
fn nor_does_evidence_from_the_jobs_earlier_night() {
    for evidence in [TAG, TSCONFIG] {
        let scratch = scene(FILLED);
        scratch.allows(&["--name", "nightly"], evidence);
        scratch.refuses(&["--name", "nightly"], "rm -rf out", RM);
    }
}

#[test]
fn only_its_own_tool_may_empty_a_tracked_output() {
    let setup = format!("{FILLED}; cp -r out data; echo 'site_dir: out' >mkdocs.yml; {COMMIT}");
    let scratch = with_tool("mkdocs", &setup);
    scratch.refuses(&[], "find out -delete", BY_EFFECT);
    scratch.refuses(&[], "~/mkdocs data -delete", BY_EFFECT);
    scratch.allows(&[], "~/mkdocs out -delete");
    scratch.edward(&["undo"]).exits(0);
    assert_eq!(scratch.read("out/lib/a"), "1\n");
}

#[test]
fn a_tool_may_empty_the_folder_on_its_command_line_unless_it_holds_sources() {
    let scratch = with_tool("pytest", &format!("{FILLED}; mkdir code; touch code/a.py"));
    let empty = |folder| format!("~/pytest {folder} ! -name --basetemp={folder} -delete");
    scratch.refuses(&[], &empty("code"), BY_EFFECT);
    scratch.allows(&[], &empty("out"));
}

#[test]
fn a_tracked_output_may_go_where_the_projects_scripts_remove_and_build_it() {
    for script in [
        "echo 'rm -rf out; esbuild a.js --outdir=out' >build.sh",
        r"printf 'all:\n\t@rm -rf out/*\n\tnpx babel src -d out\n' >Makefile",
        &format!(r#"{TSCONFIG}; echo '{{"scripts": {{"clean": "rimraf ./out"}}}}' >package.json"#),
    ] {
        let scratch = scene(&format!("{FILLED}; {script}; {COMMIT}"));
        let night = "rm -rf out; mkdir -p out/lib; echo $$ >out/lib/a";
        scratch.allows(&["--name", "nightly"], &format!("{night}; {night}"));
        let built = scratch.read("out/lib/a");
        scratch.allows(&["--name", "nightly"], night);
        scratch.edward(&["undo"]).exits(0);
        assert_eq!(scratch.read("out/lib/a"), built);
    }
}

#[test]
fn but_not_with_a_persons_work_in_it_or_on_an_uncommitted_scripts_word() {
    let script = "echo 'rm -rf out; esbuild a.js --outdir=out' >build.sh";
    for setup in [
        format!("{script}; {COMMIT}; echo mine >>out/lib/a"),
        format!("{script}; {COMMIT}; echo mine >out/notes"),
        format!("{script}; {COMMIT}; echo mine >>out/lib/a; git add out"),
        format!("{script}; {COMMIT}; echo mine >out/notes; git add out"),
        format!("{script}; touch out/lib/a.ts; {COMMIT}"),
        format!("touch build.sh; {COMMIT}; {script}"),
        format!("echo 'rm -rf out' >build.sh; {COMMIT}"),
        format!("echo 'esbuild a.js --outdir=out' >build.sh; {COMMIT}"),
    ] {
        scene(&format!("{FILLED}; {setup}")).refuses(&[], "rm -rf out", RM);
    }
    let scratch = scene(&format!("{FILLED}; touch build.sh; {COMMIT}"));
    scratch.run_step(&[], &format!("{script}; git commit -qam x; rm -rf out")).says(RM[0]);
}

#[test]
fn an_ignored_program_may_go_if_go_built_it_from_this_module() {
    let with = |module: &str, ignored: &str| {
        scene(&format!(
            r"echo 'module example.com/app' >go.mod; echo {ignored} >.gitignore; {COMMIT}; mkdir bin
            cp /bin/true bin/app; printf 'path\tx\nmod\t{module}\t(devel)\t\n' >>bin/app"
        ))
    };
    let scratch = with("example.com/app", "/bin");
    scratch.allows(&[], "rm -rf bin");
    scratch.edward(&["undo"]).exits(0);
    assert!(scratch.exists("bin/app"));
    scratch.shell("echo mine >bin/notes");
    scratch.refuses(&[], "rm -rf bin", RM);
    with("example.com/app-linter", "/bin").refuses(&[], "rm -rf bin", RM);
    with("example.com/app", "/other").refuses(&[], "rm -rf bin", RM);
}

#[test]
fn a_regenerable_name_may_have_a_star_in_its_middle() {
    let scratch = scene(
        "mkdir gen-a-out gen-a; touch gen-a-out/a gen-a/a
         echo 'files: {regenerable: [gen-*-out]}' >~/policy.yaml",
    );
    let options = ["--policy", "../home/policy.yaml"];
    scratch.refuses(&options, "rm -rf gen-a", RM);
    scratch.allows(&options, "rm -rf gen-a-out");
}

#[test]
fn generated_sources_may_go_if_git_has_them() {
    let header = "// Code generated by stringer. DO NOT EDIT.";
    let scratch =
        scene(&format!("mkdir gen; echo '{header}' >gen/a.go; {COMMIT}; echo 1 >>gen/a.go"));
    scratch.refuses(&[], "rm -r gen", RM);
    scratch.shell("git commit -qam again");
    scratch.allows(&[], "rm -r gen");
}

#[test]
fn a_database_server_is_free_in_its_own_data_folder_only() {
    let setup = "mkdir -p db/global db/base/5 other; touch db/global/pg_control other/a
         for n in $(seq 30); do echo $n >db/base/5/$n; done; truncate -s 600M db/base/5/1 other/a";
    let scratch = with_tool(
        "postgres",
        &format!("{setup}; mkdir ~/bin; cp $(command -v truncate) ~/bin/postgres"),
    );
    scratch.run_step(&[], "rm -rf db").says("RL-DELETE-RF");
    scratch.run_step(&[], "truncate -s 0 db/base/5/1").says("FS-TOO-LARGE");
    scratch.run_step(&[], "~/bin/postgres -s 0 other/a").says("FS-TOO-LARGE");
    scratch.allows(&[], "~/bin/postgres -s 0 db/base/5/1; ~/postgres db/base/5 -delete");
}
