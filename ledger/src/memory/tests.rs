use std::ffi::OsStr;

use edward_core::FileFacts;
use edward_core::job::Artifact;
use tempfile::TempDir;

use super::*;

struct Job(TempDir);

impl Job {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn run(&self, number: u64) -> Memory {
        Memory::at(self.0.path().join("jobs/job.jsonl"), number)
    }

    fn make(&self, name: impl AsRef<Path>, content: &str) -> Artifact {
        let path = self.0.path().join(name);
        fs::write(&path, content).unwrap();
        let file = FileFacts::from(&path.metadata().unwrap()).id;
        Artifact { path, file, provenance: Provenance::default() }
    }

    fn recalls(&self, artifact: &Artifact) -> bool {
        self.run(u64::MAX).recall(&artifact.path, &artifact.path).is_some()
    }
}

#[test]
fn content_decides_and_times_do_not() {
    let job = Job::new();
    let files = [job.make(OsStr::from_bytes(b"aged\xff"), "one"), job.make("edited", "one")];
    job.run(1).store(files.clone(), true).unwrap();
    let [aged, edited] = &files;
    let modified = edited.path.metadata().unwrap().modified().unwrap();
    job.make("edited", "two");
    File::open(&edited.path).unwrap().set_modified(modified).unwrap();
    File::open(&aged.path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(job.recalls(aged) && !job.recalls(edited));
}

#[test]
fn large_files_and_each_version_of_a_file_are_known_by_their_content() {
    let job = Job::new();
    let nights = ["one", "two", "three"].map(|word| word.repeat(10_000));
    for (content, night) in nights.iter().zip(1..) {
        let files = [job.make("b", content), job.make("a", "x"), job.make("b-c", "y")];
        job.run(night).store(files, true).unwrap();
    }
    assert_eq!(format::read(&job.run(0).file, 0).unwrap().len(), nights.len() + 2);
    assert!(nights.iter().all(|content| job.recalls(&job.make("b", content))));
    assert!(!job.recalls(&job.make("b", &"six".repeat(10_000))));
}

#[test]
fn runs_that_end_at_once_lose_nothing() {
    let job = Job::new();
    let files: Vec<_> = (0..8).map(|number| job.make(number.to_string(), "x")).collect();
    std::thread::scope(|threads| {
        for (file, number) in files.chunks(1).zip(1..) {
            let memory = job.run(number);
            threads.spawn(move || memory.store(file.to_vec(), true).unwrap());
        }
    });
    assert!(files.iter().all(|file| job.recalls(file)));
}

#[test]
fn the_memory_does_not_grow_with_the_nights() {
    let job = Job::new();
    let mut sizes = (1..=12).map(|night| {
        let report = job.make(format!("report-{night}"), "x");
        let _ = fs::remove_file(job.0.path().join(format!("report-{}", night - 1)));
        job.run(night).store([report, job.make("log", &night.to_string())], true).unwrap();
        format::read(&job.run(night).file, 0).unwrap().len()
    });
    assert_eq!(sizes.by_ref().max(), Some(2 * (1 + usize::from(MAX_MISSES))));
}

#[test]
fn a_damaged_memory_is_begun_again_and_a_newer_one_is_left_alone() {
    let job = Job::new();
    let files = [job.make("report", "x")];
    job.run(1).store(files.clone(), true).unwrap();
    fs::write(job.run(1).file, b"\xff\0{").unwrap();
    assert!(!job.recalls(&files[0]));
    job.run(2).store(files.clone(), true).unwrap();
    assert!(job.recalls(&files[0]));

    fs::write(job.run(1).file, "{\"version\":2}\n").unwrap();
    assert!(matches!(job.run(3).store(files.clone(), true), Err(crate::Error::Newer { .. })));
    assert_eq!(fs::read_to_string(job.run(1).file).unwrap(), "{\"version\":2}\n");
}

#[test]
fn version_1_is_read() {
    let job = Job::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/job-v1.jsonl");
    let memory = Memory::at(fixture, 9);
    let report = job.make("report", "total 3\n");
    let by_agent = Provenance { by_agent: true, was_tracked: false };
    assert_eq!(memory.recall(Path::new("/w/reports/a.txt"), &report.path), Some(by_agent));
    assert_eq!(memory.recall(Path::new("/w/reports"), job.0.path()), Some(Provenance::default()));
    assert_eq!(memory.recall(Path::new("/w/reports"), &report.path), None);
}

#[test]
fn only_a_date_may_differ_between_the_commands_of_a_job() {
    for (one, other, is_same) in [
        ("backup 2026-03-01", "backup 2026-12-31", true),
        ("dump -o db-20260301-020000.sql", "dump -o db-20260302-020107.sql", true),
        ("etl --since=2026-03-01T02:00:00Z", "etl --since=2026-03-02T02:00:09Z", true),
        ("report 2026/03/01 eu", "report 2026/03/02 us", false),
        ("shard 1", "shard 2", false),
        ("export 20991301", "export 20991302", false),
        ("export 120260301", "export 120260302", false),
    ] {
        let [one_job, other_job] = [one, other].map(|it| job::without_dates(it.as_bytes()));
        assert_eq!(one_job == other_job, is_same, "{one}");
    }
}
