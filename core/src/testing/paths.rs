//! What a file is to a project's tests, going by its path.

use crate::text::is_listed;

/// What is below these is a cache or somebody else's code.
const FOREIGN_FOLDERS: &str = ".git __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis \
    .tox .nox .venv venv site-packages node_modules vendor";
const TEST_FOLDERS: &str = "test tests __tests__ e2e unittests unit_tests integration_tests";
const DATA_FOLDERS: &str = "fixtures __fixtures__ testdata test_data test-data __snapshots__ \
    __mocks__ golden goldens";
const CODE: &str = "py js jsx mjs cjs ts tsx mts cts go rs c cc cpp cxx rb php java kt scala cs \
    swift ex exs lua pl sh bash dart zig";
const SUPPORT: &str =
    "conftest.py __init__.py mod.rs spec_helper.rb test_helper.rb rails_helper.rb";
const RUNNER_FILES: &str = "pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py \
    .coveragerc .rspec nextest.toml phpunit.xml phpunit.xml.dist runtests.py run_tests.py \
    runtests.sh run_tests.sh run-tests.sh";
const RUNNER_PREFIXES: &[&str] = &[
    "jest.config.",
    "vitest.config.",
    "vitest.workspace.",
    ".mocharc",
    "karma.conf.",
    "playwright.config.",
    "cypress.config.",
    "ava.config.",
    ".nycrc",
];
const SETUP_PREFIXES: &[&str] = &["jest.setup.", "vitest.setup.", "setupTests."];
const BUILD_FILES: &str = "Makefile makefile GNUmakefile justfile Justfile Taskfile.yml Rakefile \
    package.json deno.json pyproject.toml setup.cfg Cargo.toml CMakeLists.txt meson.build pom.xml \
    build.gradle build.gradle.kts";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Test,
    /// A fixture, a snapshot or a helper.
    Support,
    /// Says which tests run and how, and nothing else.
    Runner,
    /// Says so among other things, as a Makefile does.
    Build,
}

/// `path` starts at the workspace. A source file with tests inside it has no role.
pub fn role(path: &str) -> Option<Role> {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let is_in = |names| folders.split('/').any(|folder| is_listed(names, folder));
    let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
    let is_in_tests = || is_in(TEST_FOLDERS) || (is_in("spec") && is_listed("rb js ts", extension));
    let is_code = is_listed(CODE, extension);
    let role = if is_listed(RUNNER_FILES, name) || starts_with_any(RUNNER_PREFIXES) {
        Role::Runner
    } else if name == "conftest.py"
        || starts_with_any(SETUP_PREFIXES)
        || is_listed("snap ambr golden", extension)
        || is_in(DATA_FOLDERS)
    {
        Role::Support
    } else if is_listed(BUILD_FILES, name) || extension == "mk" || name.starts_with("vite.config.")
    {
        Role::Build
    } else if extension == "bats" || (is_code && names_a_test(stem) && !is_listed(SUPPORT, name)) {
        Role::Test
    } else if !is_in_tests() || stem == "README" {
        return None;
    } else if is_code && extension != "py" && !is_listed(SUPPORT, name) && !stem.contains("helper")
    {
        Role::Test
    } else {
        Role::Support
    };
    (extension != "pyc" && !is_foreign(folders)).then_some(role)
}

/// Whether the folder, which starts at the workspace, holds none of the project's own tests.
pub fn is_foreign(folder: &str) -> bool {
    let mut above_sources = folder.split('/').take_while(|name| !is_listed("src tests", name));
    folder.split('/').any(|name| is_listed(FOREIGN_FOLDERS, name))
        || above_sources.any(|name| name == "target")
}

/// Whether the file can hold tests: Rust keeps them beside the code.
pub fn may_hold_tests(path: &str) -> bool {
    role(path).is_some() || (path.ends_with(".rs") && !is_foreign(path))
}

pub fn is_code(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| is_listed(CODE, extension))
}

fn names_a_test(stem: &str) -> bool {
    let endings = "_test _tests -test .test .spec _spec .cy _unittest Test Tests";
    is_listed("test tests", stem)
        || stem.starts_with("test_")
        || stem.starts_with("test-")
        || endings.split(' ').any(|ending| stem.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_path_has_its_role() {
        for (expected, paths) in [
            (
                Some(Role::Test),
                "test_a.py a/b_test.go src/a.test.ts tests/cli.rs test/a.js test.sh",
            ),
            (Some(Role::Test), "src/x/tests.rs spec/a_spec.rb src/test/java/ATest.java t/a.bats"),
            (Some(Role::Support), "conftest.py tests/util.py tests/data/a.log a/testdata/x.json"),
            (Some(Role::Support), "src/__snapshots__/a.js.snap tests/common/mod.rs out.golden"),
            (Some(Role::Support), "tests/fixtures/app/package.json tests/expected.txt"),
            (Some(Role::Runner), "pytest.ini web/jest.config.js .config/nextest.toml run_tests.sh"),
            (Some(Role::Build), "Makefile tests/Makefile package.json a/Cargo.toml rules.mk"),
            (None, "calc.py latest.py contest.c src/lib.rs spec/api.yaml tests/README.md"),
            (None, "node_modules/a/a.test.js tests/__pycache__/test_a.pyc target/x/tests/a.rs"),
            (None, "test_results.xml .venv/lib/test_a.py"),
        ] {
            for path in paths.split(' ') {
                assert_eq!(role(path), expected, "{path}");
            }
        }
    }
}
