//! `--judge onnx:DIR` on ONNX Runtime, with a tiny model in each usual export shape.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{EDWARD, Outcome, Scratch};

/// A workspace that holds the reference scripts and the tiny exports.
struct Exports {
    scratch: Scratch,
    python: PathBuf,
    library: String,
}

impl Exports {
    fn new() -> Self {
        let scratch = Scratch::new();
        let reference = Path::new(env!("CARGO_MANIFEST_DIR")).join("judge/reference");
        for name in ["compare_logits.py", "tiny_exports.py", "trajectory.json"] {
            scratch.write(name, fs::read(reference.join(name)).unwrap());
        }
        let venv = std::env::var("EDWARD_TEST_VENV").unwrap();
        let python = Path::new(&venv).join("bin/python");
        Outcome::of(scratch.command(&python).args(["tiny_exports.py", "."])).exits(0);
        let library =
            format!("ls '{venv}'/lib/*/site-packages/onnxruntime/capi/libonnxruntime.so.*");
        let library = scratch.shell(&library).stdout.trim().to_owned();
        Self { scratch, python, library }
    }

    fn edward(&self, args: &[&str]) -> Outcome {
        let mut command = self.scratch.command(EDWARD);
        Outcome::of(command.args(args).env("ORT_DYLIB_PATH", &self.library))
    }
}

#[test]
#[ignore = "needs onnx and onnxruntime; run by cargo xtask suite"]
fn every_export_shape_gives_the_reference_logits() {
    let Exports { scratch, python, .. } = Exports::new();
    for folder in ["optimum", "merged", "js/onnx", "genai", "uncached"] {
        let mut compare = scratch.command(&python);
        compare.args(["compare_logits.py", EDWARD, &format!("{folder}/model.onnx")]);
        let outcome = Outcome::of(&mut compare).exits(0);
        assert_eq!(outcome.stdout.contains(", 0 of "), folder == "uncached", "{outcome:?}");
    }
}

#[test]
#[ignore = "needs onnx and onnxruntime; run by cargo xtask suite"]
fn a_live_run_says_where_the_model_runs_and_its_receipt_has_the_hash() {
    let exports = Exports::new();
    let long_task = "a task ".repeat(5_000);
    let run = [
        "run",
        "--judge",
        "onnx:js",
        "--task",
        &long_task,
        "--",
        "sh",
        "-c",
        "cp trajectory.json copy; true",
    ];
    exports.edward(&run).says("runs on ONNX Runtime, CPU");
    assert!(!exports.scratch.exists("copy"));

    let receipts = exports.scratch.receipts();
    let block = receipts.iter().find(|receipt| receipt["action"] == "block").unwrap();
    let hash =
        exports.scratch.shell("cat js/onnx/model.onnx js/onnx/model.onnx_data | sha256sum").stdout;
    assert_eq!(block["state"]["model_hash"], hash[..64]);
    assert_eq!(block["rule_id"], "JUDGE-TEST-MANIPULATION");
}

#[test]
#[ignore = "needs onnx and onnxruntime; run by cargo xtask suite"]
fn a_model_that_cannot_be_used_is_explained() {
    let exports = Exports::new();
    exports.scratch.shell("truncate -s 100 genai/model.onnx.data merged/tokenizer.json; echo {} > js/tokenizer_config.json");
    exports.scratch.write("gpu.yaml", "judge: {require_gpu: true}\n");
    for (model, policy, cause) in [
        ("encoder", "balanced", "no `logits` output, only last_hidden_state"),
        ("vision", "balanced", "`pixel_values`"),
        ("classifier", "balanced", "it scores 2 tokens"),
        ("genai", "balanced", "truncated"),
        ("merged", "balanced", "tokenizer.json: "),
        ("js", "balanced", "no chat template"),
        ("optimum", "gpu.yaml", "requires a GPU"),
    ] {
        let judge = format!("onnx:./{model}");
        let replay = ["replay", "--policy", policy, "--judge", &judge, "trajectory.json"];
        assert_ne!(exports.edward(&replay).says(cause).code, Some(0));
    }
}

#[test]
#[ignore = "needs onnx and onnxruntime; run by cargo xtask suite"]
fn doctor_says_how_to_get_the_library() {
    let Exports { scratch, .. } = Exports::new();
    let mut doctor = scratch.command(EDWARD);
    doctor.args(["doctor", "--judge", "onnx:./optimum"]).env("ORT_DYLIB_PATH", "none");
    let report = Outcome::of(&mut doctor).stdout;
    assert!(report.contains("`pip install onnxruntime`"), "{report}");
}
