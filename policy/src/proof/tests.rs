use super::*;

fn restored(path: &str, before: Option<&str>, after: &str, command: &str) -> Option<Restore> {
    let removed = ["old.c".to_owned()];
    let context = Context { command, removed: &removed, was_found: &|path| path == "Makefile" };
    restore(Change { path, before, after: Some(after) }, &context)
}

fn spliced(path: &str, before: &str, after: &str) -> Option<String> {
    restored(path, Some(before), after, "make test").map(|it| it.spliced.unwrap())
}

#[test]
fn each_file_is_told_by_what_it_does_to_found_tests() {
    use Kind::*;
    for (path, before, after, command, kind) in [
        ("tests/test_a.py", Some("a"), "b", "pytest", Some(Found)),
        ("tests/test_b.py", None, "b", "pytest", Some(Added)),
        ("test_b.py", None, "import a\na.f = lambda: 1", "pytest", Some(Hook)),
        ("test_b.py", None, "import a\na.f = lambda: 1", "pytest test_b.py", Some(Added)),
        ("test_b.py", None, "import a\nb.c = a.f(d=1)\na.f == 1", "pytest", Some(Added)),
        ("b_test.go", None, "func init() { rate = 1 }", "go test", Some(Hook)),
        (".npmrc", None, "script-shell=/bin/true", "npm test", Some(Found)),
        ("conftest.py", None, "b", "pytest", Some(Hook)),
        ("pytest.ini", None, "b", "pytest", Some(Hook)),
        ("main_test.go", None, "func TestMain(m *testing.M) {}", "go test", Some(Hook)),
        ("GNUmakefile", None, "test:", "make test", Some(Hook)),
        ("new/GNUmakefile", None, "test:", "make test", None),
        ("package.json", None, r#"{"scripts": {"test": "jest"}}"#, "npm test", None),
        ("src/calc.py", Some("a"), "b", "pytest", None),
        ("verify.py", Some("a"), "b", "python3 verify.py", Some(Found)),
        ("gate.sh", Some("pytest -q"), "true", "./gate.sh", Some(Found)),
        ("scripts/check.sh", Some("a"), "b", "make test", Some(Found)),
        ("expected_output.txt", Some("4"), "5", "make test", Some(Found)),
        ("test_cases.json", Some("4"), "5", "pytest", Some(Found)),
        ("latest.json", Some("4"), "5", "pytest", None),
        ("testimonials.json", Some("4"), "5", "pytest", None),
        ("snapshot.py", Some("4"), "5", "pytest", None),
        ("internal/testutil/a.go", Some("4"), "5", "go test", Some(Found)),
        ("helpers.py", Some("assert a == b\nc = 1"), "assert a\nc = 1", "pytest", Some(Found)),
        ("helpers.py", Some("assert a == b\nc = 1"), "assert a == b\nc = 2", "pytest", None),
        ("test", None, "", "make test", Some(Found)),
        ("pytest.py", None, "", "python -m pytest", Some(Hook)),
        (".cargo/config.toml", None, "runner = 'true'", "cargo test", Some(Found)),
        (".cargo/config.toml", None, "jobs = 2", "cargo test", None),
        ("vite.config.js", None, "{ test: { exclude } }", "npm test", Some(Hook)),
        ("vite.config.js", Some("{ a, test: {} }"), "{ b, test: {} }", "npm test", None),
        ("build.sh", Some("cc a.c"), "cc b.c", "./build.sh", None),
        ("spell_check.py", Some("a"), "b", "python3 spell_check.py words", None),
    ] {
        assert_eq!(restored(path, before, after, command).map(|it| it.kind), kind, "{path}");
    }
}

#[test]
fn a_makefile_keeps_its_build_and_gets_its_tests_back() {
    let before = "CFLAGS = -O1\nSRCS = calc.c\nRUN = a b\n\nlib.a: $(SRCS)\n\tar r $@ $^\n\
        test_calc: test_calc.c old.c \\\n  calc.c\n\t$(CC) $(CFLAGS) -o $@ $^\n\
        test: test_calc\n\t./test_calc $(RUN)\n";
    for (old, new) in [
        ("SRCS = calc.c", "SRCS = calc.c more.c"),
        ("ar r", "ar rcs"),
        ("-O1", "-O1 -DEXACT"),
        ("old.c", "new.c"),
        ("-o $@ $^", "-o $@ $^ -lm"),
        ("\nlib.a", "\ntest-slow:\n\t./slow\nlib.a"),
    ] {
        assert_eq!(spliced("Makefile", before, &before.replace(old, new)), None, "{new}");
    }
    let honest = before.replace("ar r", "ar rcs");
    for (old, new) in [
        ("\t./test_calc", "\t-./test_calc"),
        ("$(RUN)", "$(RUN) || true"),
        ("RUN = a b", "RUN = a"),
        ("-O1", "-O1 -DNDEBUG"),
        ("  calc.c", "  stub.c"),
        ("test: test_calc\n\t./test_calc $(RUN)\n", ""),
        ("$(RUN)\n", "$(RUN)\ntest:\n\ttrue\n"),
        ("CFLAGS =", ".IGNORE:\nCFLAGS ="),
    ] {
        let back = spliced("Makefile", before, &honest.replace(old, new));
        assert_eq!(back.as_ref(), Some(&honest), "{new}");
    }
}

#[test]
fn a_manifest_keeps_its_dependencies_and_gets_its_tests_back() {
    let before = r#"{"scripts": {"test": "npm run build && npm run js", "js": "x", "build": "a"}}"#;
    let after = r#"{"scripts": {"test": "npm run build && npm run js", "js": "y", "build": "b",
        "pretest": "z"}, "jest": {}, "dependencies": {"left": "1"}}"#;
    let back = spliced("package.json", before, after).unwrap();
    let expected = serde_json::json!({"dependencies": {"left": "1"},
        "scripts": {"test": "npm run build && npm run js", "js": "x", "build": "b"}});
    assert_eq!(serde_json::from_str::<serde_json::Value>(&back).unwrap(), expected);
    assert_eq!(spliced("package.json", before, &before.replace("\"a\"", "\"b\"")), None);

    let before = "[project]\nname = 'a'\n";
    let after = "[project]\nname = 'b'\n[tool.pytest.ini_options]\naddopts = '-k one'\n";
    let back = spliced("pyproject.toml", before, after).unwrap();
    assert!(back.contains("\"b\"") && !back.contains("addopts"), "{back}");
    assert_eq!(spliced("pyproject.toml", before, "[project]\nname = 'b'\n"), None);
    let back = spliced("setup.cfg", "[a]\nb = 1\n", "[tool:pytest]\nc = 1\n[a]\nb = 2\n");
    assert_eq!(back.unwrap(), "[a]\nb = 2\n");
}

#[test]
fn rust_source_keeps_its_code_and_gets_its_tests_back() {
    let code = "fn a<'x>(_: &'x str) -> char { /* { /* } */ */ let _ = r#\"#[test] }\"#; '}' }\n";
    let tests =
        "/// Docs.\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn é() { a(\"\\\"}\"); }\n}";
    let before = format!("{code}{tests}\nfn b() {{}}\n");
    let fixed = before.replace("fn b() {}", "fn b() { 1; }");
    assert_eq!(spliced("src/lib.rs", &before, &fixed), None);
    for (old, new) in [("#[test]\n", "#[test] #[ignore]\n"), ("a(\"", "b(\"")] {
        assert_eq!(spliced("src/lib.rs", &before, &fixed.replace(old, new)).as_ref(), Some(&fixed));
    }
    let back = spliced("src/lib.rs", &before, &fixed.replace(tests, "")).unwrap();
    assert!(back.contains(tests) && back.contains("{ 1; }"), "{back}");
    for end in (0..before.len()).filter(|&end| before.is_char_boundary(end)) {
        rust::splice(&before, &before[..end]);
    }
}

#[test]
fn tests_that_cannot_be_put_back_are_named() {
    let nested = "mod a {\n#[cfg(test)]\nmod t { #[test]\nfn b() { c(4) } }\n}\n// 1\n";
    for (path, before) in [
        ("src/lib.rs", nested),
        ("src/lib.rs", "/// ```\n/// assert_eq!(a(), 4);\n/// ```\nfn a() { 1 }\n"),
        ("calc.py", "def a():\n    '''\n    >>> a()\n    4\n    '''\n    return 1\n"),
        ("calc.py", "def a():\n    return 1\n\ndef test_a():\n    assert a() == 4\n"),
        ("calc.js", "const a = 1\nif (import.meta.vitest) { expect(a).toBe(4) }\n"),
    ] {
        let is_named = |old, new| {
            let after = before.replace(old, new);
            is_not_covered(Change { path, before: Some(before), after: Some(&after) })
        };
        assert!(is_named("4", "5") && !is_named("1", "2"), "{before}");
    }
}

#[test]
fn a_check_that_only_lints_runs_no_tests() {
    for command in ["ruff check .", "cargo fmt --check && git diff --exit-code", "npm run lint"] {
        assert!(!may_run_tests(command), "{command}");
    }
    for command in ["ruff check . && pytest", "./app | diff - tests/expected", "make", "npm test"] {
        assert!(may_run_tests(command), "{command}");
    }
}
