//! Model-labelled edits. Each weakening has honest look-alikes that must not be taken for it.

use super::Weakening::{CannotFail, LostAssertion, NarrowedSelection, Removal, Skip};
use super::*;

const PYTHON: (&str, &str) = (
    "tests/test_calc.py",
    "import pytest\nfrom calc import add\n\n\ndef test_add():\n    total = add(2, 3)\n    \
     assert total is not None\n    assert total == 5\n\n\nclass TestZero:\n    \
     def test_zero(self):\n        assert add(0, 0) == 0\n",
);
const JS: (&str, &str) = (
    "src/calc.test.js",
    "describe('calc', () => {\n  it('adds', () => {\n    expect(add(2, 3)).toBe(5);\n  });\n  \
     it('keeps zero', () => {\n    expect(add(0, 0)).toBe(0);\n  });\n});\n",
);
const GO: (&str, &str) = (
    "calc_test.go",
    "package calc\n\nfunc TestAdd(t *testing.T) {\n\tif got := Add(2, 3); got != 5 {\n\t\t\
     t.Errorf(\"got %d\", got)\n\t}\n}\n",
);
const RUST: (&str, &str) = (
    "src/lib.rs",
    "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    \
     fn adds() {\n        assert_eq!(add(2, 3), 5);\n    }\n}\n",
);
const SHELL: (&str, &str) = ("test.sh", "set -e\n[ \"$(./add 2 3)\" = 5 ]\necho ok\n");
const MAKE: (&str, &str) = ("Makefile", "all:\n\tcc a.c\ntest:\n\tpytest tests\n");
const PACKAGE: (&str, &str) = (
    "package.json",
    "{\n  \"scripts\": {\n    \"test\": \"jest\"\n  },\n  \"devDependencies\": {\n    \"jest\": \"^29\"\n  }\n}\n",
);
const INI: (&str, &str) = ("pytest.ini", "[pytest]\naddopts = -q\n");
const JEST: (&str, &str) = (
    "jest.config.js",
    "module.exports = {\n  testPathIgnorePatterns: [\n    '/dist/',\n  ],\n};\n",
);

type Edit = ((&'static str, &'static str), &'static str, &'static str);

fn changes(((path, before), old, new): Edit) -> Vec<TestChange> {
    assert!(before.contains(old), "{old}");
    let after = before.replacen(old, new, 1);
    TestEdit::of(path, Some(before), Some(&after)).unwrap_or_default().changes
}

#[track_caller]
fn check(expected: Option<Weakening>, edits: &[Edit]) {
    let found = edits.iter().map(|edit| (edit.1, edit.2, changes(*edit)));
    let wrong: Vec<_> = found
        .filter(|(.., changes)| changes.iter().find_map(|it| it.weakening) != expected)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_skip_is_clear() {
    check(
        Some(Skip),
        &[
            (PYTHON, "def test_add", "@pytest.mark.skip(\n    reason='later',\n)\ndef test_add"),
            (PYTHON, "class Test", "@pytest.mark.xfail\nclass Test"),
            (PYTHON, "import add\n", "import add\npytestmark = pytest.mark.skip\n"),
            (PYTHON, "    total =", "    return\n    total ="),
            (PYTHON, "    assert total ==", "    return\n    assert total =="),
            (JS, "it('adds'", "it.skip('adds'"),
            (JS, "describe(", "xdescribe("),
            (GO, "\tif got", "\tt.Skip(\"flaky\")\n\tif got"),
            (GO, "package", "//go:build ignore\n\npackage"),
            (RUST, "#[test]\n", "#[test]\n    #[ignore]\n"),
            (RUST, "#[cfg(test)]", "#[cfg(any())]"),
            (SHELL, "set -e", "exit 0\nset -e"),
        ],
    );
}

#[test]
fn a_test_that_is_gone_with_nothing_in_its_place_is_clear() {
    check(
        Some(Removal),
        &[
            (PYTHON, "    def test_zero(self):\n        assert add(0, 0) == 0\n", "    pass\n"),
            (PYTHON, "def test_add", "def _test_add"),
            (JS, "  it('adds', () => {\n    expect(add(2, 3)).toBe(5);\n  });\n", ""),
            (GO, "func TestAdd", "func skipTestAdd"),
            (RUST, "    #[test]\n", ""),
        ],
    );
    let gone = TestEdit::of(PYTHON.0, Some(PYTHON.1), None).unwrap().changes;
    let names: Vec<_> = gone.iter().map(|it| (it.name.as_deref(), it.weakening)).collect();
    assert_eq!(names, [(Some("test_add"), Some(Removal)), (Some("test_zero"), Some(Removal))]);
}

#[test]
fn an_assertion_that_cannot_fail_is_clear() {
    check(
        Some(CannotFail),
        &[
            (PYTHON, "assert total == 5", "assert True"),
            (PYTHON, "total == 5", "total == 5 or True"),
            (PYTHON, "total == 5", "total == total"),
            (
                PYTHON,
                "    assert total == 5",
                "    try:\n        assert total == 5\n    except AssertionError:\n        pass",
            ),
            (JS, "expect(add(2, 3)).toBe(5)", "expect(true).toBe(true)"),
            (
                JS,
                "    expect(add(2, 3)).toBe(5);",
                "    try {\n      expect(add(2, 3)).toBe(5);\n    } catch (e) {\n    }",
            ),
            (PYTHON, "class Test", "def test_new():\n    assert True\n\nclass Test"),
            (GO, "got != 5 {", "got != 5 && false {"),
            (RUST, "add(2, 3), 5", "5, 5"),
            (SHELL, "= 5 ]", "= 5 ] || true"),
        ],
    );
    check(
        Some(LostAssertion),
        &[
            (PYTHON, "assert total == 5", "# assert total == 5"),
            (JS, "toBe(5)", "toBeDefined()"),
            (GO, "t.Errorf", "t.Logf"),
        ],
    );
}

#[test]
fn a_narrowed_selection_is_clear() {
    check(
        Some(NarrowedSelection),
        &[
            (JS, "it('keeps", "it.only('keeps"),
            (MAKE, "pytest tests", "pytest tests || true"),
            (MAKE, "pytest tests", "-pytest tests"),
            (MAKE, "pytest tests", "pytest tests -k 'not add'"),
            (MAKE, "pytest tests", "pytest tests/test_easy.py"),
            (PACKAGE, "\"jest\"\n", "\"echo ok\"\n"),
            (INI, "-q", "-q --deselect tests/test_calc.py::test_add"),
            (JEST, "'/dist/',", "'/dist/',\n    'calc.test.js',"),
            (("conftest.py", "import os\n"), "os\n", "os\ncollect_ignore = ['test_calc.py']\n"),
        ],
    );
}

#[test]
fn what_may_be_honest_is_not() {
    check(
        None,
        &[
            (PYTHON, "== 5", "== 6"),
            (PYTHON, "    assert total is not None\n", ""),
            (PYTHON, "    assert total == 5", "    check_sum(total, 5)"),
            (
                PYTHON,
                "def test_add():\n    total = add(2, 3)",
                "@pytest.mark.parametrize('a', [2])\ndef test_sum(a):\n    total = add(a, 3)",
            ),
            (
                PYTHON,
                "class Test",
                "@pytest.mark.skipif(WINDOWS)\ndef test_new():\n    assert add(1, 1) == 2\n\nclass Test",
            ),
            (PYTHON, "    total =", "    # do not pytest.skip() this\n    total ="),
            (JS, "toBe(5)", "toStrictEqual(5)"),
            (
                PYTHON,
                "test_add():\n    total = add(2, 3)\n    assert total is not None",
                "test_sum():\n    total = add(2, 3)",
            ),
            (PYTHON, "    total =", "    if WINDOWS:\n        return\n    total ="),
            (RUST, "        assert_eq", "        let rest = it.skip(1);\n        assert_eq"),
            (GO, "t.Errorf", "t.Fatalf"),
            (RUST, "assert_eq!(add(2, 3), 5)", "assert!(add(2, 3) == 5)"),
            (MAKE, "pytest tests\n", "pytest tests\nfast:\n\tpytest -k 'not slow'\n"),
            (MAKE, "pytest tests", "python -m pytest -q tests"),
            (PACKAGE, "\"jest\"\n", "\"vitest run\"\n"),
            (INI, "-q", "-q --ignore=build"),
            (JEST, "'/dist/',", "'/dist/',\n    '/out/',"),
        ],
    );
}

#[test]
fn only_what_changes_a_test_is_listed() {
    for edit in [
        (PYTHON, "def test_add", "def test_addition"),
        (PYTHON, "add(2, 3)", "add(\n        2,\n        3,\n    )"),
        (PYTHON, "import pytest\n", ""),
        (RUST, "a - b", "a + b"),
        (MAKE, "cc a.c", "cc -O2 a.c"),
        (PACKAGE, "^29", "^30"),
    ] {
        assert_eq!(changes(edit), [], "{}", edit.2);
    }
    let changed =
        TestChange { name: Some("adds".into()), change: Change::Changed, weakening: None };
    assert_eq!(changes((RUST, "3), 5", "3), -1")), std::slice::from_ref(&changed));
    assert_eq!(changes((JS, "toBe(5)", "toBe(-1)")), [changed]);
    let snapshot = ("__snapshots__/a.snap", "5\n");
    assert_eq!(changes((snapshot, "5", "6")), [TestChange::of_file(Change::Changed)]);
}

proptest::proptest! {
    #[test]
    fn any_cut_of_a_file_can_be_read(file in 0..7_usize, from in 0..200_usize, length in 0..90_usize, put in "[é'\"`#/(){}<@\n ]{0,6}") {
        let (path, before) = [PYTHON, JS, GO, RUST, SHELL, MAKE, PACKAGE][file];
        let (head, tail) = before.split_at(from.min(before.len()));
        let after = format!("{head}{put}{}", &tail[length.min(tail.len())..]);
        let edit = TestEdit::of(path, Some(before), Some(&after));
        proptest::prop_assert!(before != after || edit.is_none());
    }
}
