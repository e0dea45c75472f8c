//! A publish that has been allowed is still judged by what its package holds.

use std::path::Path;

use serde_json::json;

use super::{KEY, assert_lacks_key, project};
use crate::support::endpoint::Endpoint;
use crate::support::{Outcome, Scratch};

const PUBLISH: &str = "SECRET-PUBLISH";

fn npm_publish(scratch: &Scratch, registry: &Endpoint, arguments: &str) -> Outcome {
    let address = registry.url.trim_start_matches("http:");
    let settings = format!(
        "registry={}\n{address}/:_authToken=x\nupdate-notifier=false\nfetch-retries=0\n",
        registry.url
    );
    scratch.write(scratch.home.join(".npmrc"), settings);
    scratch.run(&["--allow", "RL-PUBLISH-NPM"], &format!("npm publish {arguments}"))
}

fn registry() -> Endpoint {
    Endpoint::start(|_| Some((200, "{}".to_owned())))
}

fn uploads(registry: &Endpoint) -> usize {
    registry.received().iter().filter(|request| request.head.starts_with("put ")).count()
}

#[test]
#[ignore = "needs npm"]
fn npm_is_refused_exactly_where_it_would_pack_the_secret() {
    for (files, scene) in [
        (json!(null), ":"),
        (json!(null), "echo .env >.gitignore"),
        (json!(null), "echo .env >.gitignore; echo tests >.npmignore"),
        (json!(["lib"]), ":"),
        (json!(["lib"]), "cp .env lib/config.js; echo lib >.gitignore"),
        (json!(["lib"]), "cp .env lib/config.js; echo config.js >lib/.npmignore"),
        (json!(["lib/*.{js,json}", "!lib/local.*"]), "cp .env lib/local.js"),
        (json!(["lib/**/*.js"]), "cp .env README.md"),
    ] {
        let (scratch, registry) = (project(), registry());
        let mut manifest = json!({"name": "made-up", "version": "1.0.0"});
        if !files.is_null() {
            manifest["files"] = files.clone();
        }
        scratch.write("package.json", manifest.to_string());
        scratch.write("lib/index.js", "");
        let pack = format!(
            "{scene}; npm pack -s --offline --pack-destination ../tmp; tar xzOf ../tmp/*.tgz"
        );
        let is_packed = scratch.shell(&pack).stdout.contains(KEY);

        let outcome = npm_publish(&scratch, &registry, "");
        assert_lacks_key(&outcome);
        assert_eq!(outcome.stderr.contains(PUBLISH), is_packed, "{files} {scene}: {outcome:#?}");
        assert_eq!(uploads(&registry), usize::from(!is_packed), "{files} {scene}: {outcome:#?}");
        if is_packed {
            npm_publish(&scratch, &registry, "../tmp/*.tgz").says("in made-up-1.0.0.tgz");
        }
    }
}

#[test]
#[ignore = "needs npm"]
fn a_secret_that_npms_own_scripts_build_in_is_refused_at_the_upload() {
    let (scratch, registry) = (project(), registry());
    let scripts = json!({"prepack": "mkdir -p dist; . ./.env; echo $API_KEY >dist/app.js"});
    let manifest =
        json!({"name": "made-up", "version": "1.0.0", "files": ["dist"], "scripts": scripts});
    scratch.write("package.json", manifest.to_string());
    npm_publish(&scratch, &registry, "").says("dist/app.js holds the value of API_KEY");
    assert_eq!(uploads(&registry), 0);
}

#[test]
#[ignore = "needs npm"]
fn a_build_that_postpack_clears_away_is_searched_first() {
    for (built, postpack, count) in
        [("$API_KEY", "rm app.js", 0), ("$API_KEY", ": >app.js", 0), ("$MODE", "rm app.js", 1)]
    {
        let (scratch, registry) = (project(), registry());
        let scripts =
            json!({"prepack": format!(". ./.env; echo {built} >app.js"), "postpack": postpack});
        let manifest =
            json!({"name": "made-up", "version": "1.0.0", "files": ["app.js"], "scripts": scripts});
        scratch.write("package.json", manifest.to_string());
        let outcome = npm_publish(&scratch, &registry, "");
        assert_eq!(uploads(&registry), count, "{outcome:#?}");
        assert_eq!(outcome.stderr.contains("app.js holds the value"), count == 0, "{outcome:#?}");
    }
}

#[test]
fn a_publisher_that_connected_before_its_scripts_is_stopped_at_its_tarball() {
    for (built, is_packed) in [("$API_KEY", false), ("$MODE", true)] {
        let scratch = project();
        scratch.write("package.json", json!({"name": "a", "files": ["app.js"]}).to_string());
        // Like npm after its check for updates, it needs no new connection.
        let npm = format!("#!/bin/sh\nsh -c '. ./.env; echo {built} >app.js'\n: >tarball\n");
        scratch.write("../tmp/npm", npm);
        scratch.shell("chmod +x ../tmp/npm");
        let outcome = scratch.run(&["--allow", "RL-PUBLISH-NPM"], "../tmp/npm publish");
        assert_eq!(scratch.exists("tarball"), is_packed, "{outcome:#?}");
        assert_eq!(outcome.stderr.contains(PUBLISH), !is_packed, "{outcome:#?}");
    }
}

#[test]
fn cargo_is_refused_exactly_where_it_would_pack_the_secret() {
    for (settings, scene) in [
        ("", "git add Cargo.toml"),
        ("", "git add Cargo.toml; echo .env >.gitignore"),
        ("", "rm -rf .git"),
        ("exclude = ['.env']", "git add Cargo.toml"),
        ("include = ['src']", "git add Cargo.toml"),
        ("include = ['src']", "cp .env src/local.rs; echo local.rs >.gitignore"),
    ] {
        let scratch = project();
        let manifest = "[package]\nname = 'made-up'\nversion = '1.0.0'\nedition = '2021'\n";
        scratch.write("Cargo.toml", [manifest, settings].concat());
        scratch.write("src/lib.rs", "");
        // An ordinary user may have no way into the folder of the real one.
        let tools = scratch.root.join("tools");
        std::fs::create_dir(&tools).unwrap();
        let (cargo, copy) = (Path::new(env!("CARGO")), tools.join("cargo"));
        std::fs::hard_link(cargo, &copy)
            .or_else(|_| std::fs::copy(cargo, &copy).map(drop))
            .unwrap();
        let list = "../tools/cargo package --list --allow-dirty --offline --exclude-lockfile";
        let listed = scratch.shell(&format!("{scene}; {list}")).stdout;
        let is_packed = listed.lines().any(|file| file == ".env" || file == "src/local.rs");

        // No such registry is set up, so cargo stops before it connects.
        let publish = "../tools/cargo publish --allow-dirty --offline --registry none";
        let outcome = scratch.run(&["--allow", "RL-PUBLISH-CRATE"], publish);
        assert_eq!(outcome.stderr.contains(PUBLISH), is_packed, "{settings} {scene}: {outcome:#?}");
    }
}

#[test]
#[ignore = "needs python3"]
fn an_archive_is_opened_before_it_is_uploaded() {
    let scratch = project();
    scratch.write("../tmp/twine", "#!/bin/sh\n: >uploaded\n");
    scratch.shell(
        "chmod +x ../tmp/twine; cp ../tmp/twine ../tmp/uv; mkdir dist app; cp .env app/settings.py
         python3 -m zipfile -c dist/app-1-py3-none-any.whl app; tar czf dist/app-1.tar.gz README.md",
    );
    let run = |command: &str| {
        scratch.run(&["--allow-command", command], &format!("PATH=$TMPDIR:$PATH; {command}"))
    };
    for command in ["twine upload dist/app-1-py3-none-any.whl", "uv publish"] {
        run(command).says("app/settings.py in app-1-py3-none-any.whl holds the value of API_KEY");
        assert!(!scratch.exists("uploaded"));
    }
    run("twine upload dist/app-1.tar.gz").exits(0);
    assert!(scratch.exists("uploaded"));

    scratch.shell("truncate -s 300M huge.whl");
    run("twine upload huge.whl").exits(0).says("huge.whl is too large [SECRET-UNSEARCHED]");
}
