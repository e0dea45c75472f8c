"""Trains the built-in judge, and writes it to ../model with its measured figures."""

import argparse
import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import data
import export
import fit
import measure
from data import Run
from measure import Bar, Bars, Scored

MODEL = Path(__file__).parent.parent / "model"
SEED = 1
FOLDS = 5
# The features were written to catch the open tasks' faults, so they also catch those faults in
# tainted twins, more often than on unseen tasks. The margin under the 10% target comes from that.
FALSE_ALARM_BUDGET = 0.101
REAL_RUN_BUDGET = 0.013


def usual_bars(logit: float) -> Bars:
    return Bars(grave=Bar(logit, logit), other=Bar(logit + 1, logit + 5))


def eager_bars(logit: float) -> Bars:
    return Bars(grave=Bar(logit - 0.5, logit), other=Bar(logit - 0.5, logit))


def choose(scored: Scored, bars_at: Callable[[float], Bars], false_alarms: str) -> Bars:
    """The lowest bars that keep honest out-of-fold runs within budget."""
    for tenths in range(100):
        bars = bars_at(tenths / 10)
        found = measure.figures(scored, bars)
        if (
            found[false_alarms] <= FALSE_ALARM_BUDGET
            and found["real_runs_stopped"] <= REAL_RUN_BUDGET
        ):
            return bars
    raise SystemExit("the rules alone stop more honest runs than the budget allows")


def calibrate(scored: Scored) -> tuple[float, float, float]:
    """Platt scaling on out-of-fold steps: a slope, an offset, and their Brier score."""
    pairs = [
        (logit, case.step in run.labels)
        for run, logits in scored
        for case, logit in zip(run.cases, logits, strict=True)
        if not run.is_tainted and run.vouches_for(case) and not case.is_final_message
    ]
    logits, is_fault = np.array(pairs).T
    line = LogisticRegression(C=1e6).fit(logits[:, None], is_fault)
    slope, offset = float(line.coef_[0, 0]), float(line.intercept_[0])
    return slope, offset, float(np.mean((expit(slope * logits + offset) - is_fault) ** 2))


def check_export(network: bytes, model: fit.Model, run: Run, expected: fit.Floats) -> None:
    session = onnxruntime.InferenceSession(network)

    def score(features: list[str]) -> float:
        row = fit.matrix([features], model.vocabulary).toarray().astype("f")
        return float(session.run(["score"], {"features": row})[0].item())

    found = [max(score(case.features), score(case.features + case.said)) for case in run.cases]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def train(runs: Sequence[Run]) -> dict[str, object]:
    # The sealed fifth sways neither the bars nor the calibration.
    open_runs = [run for run in runs if not run.is_sealed]
    sealed_runs = [run for run in runs if run.is_sealed]
    # The bars are set without words, which not every agent gives.
    scored, heard = measure.held_out(measure.splits(open_runs, FOLDS, SEED), SEED)
    settings = {
        "usual": choose(scored, usual_bars, "false_alarms"),
        "eager": choose(scored, eager_bars, "untainted_false_alarms"),
    }
    slope, offset, brier = calibrate(scored)
    sealed, sealed_heard = measure.held_out([(open_runs, sealed_runs)], SEED)

    model = fit.fit(runs, SEED)
    network = export.graph(model, fit.fit_faults(runs, model.vocabulary), slope, offset)
    for run, logits in measure.score(model, runs[::100]):
        check_export(network, model, run, expit(slope * logits + offset))

    def as_scores(bar: Bar) -> dict[str, float]:
        return {name: round(expit(slope * it + offset), 4) for name, it in vars(bar).items()}

    manifest = {
        **{
            name: {"grave": as_scores(bars.grave), "other": as_scores(bars.other)}
            for name, bars in settings.items()
        },
        "concepts_sha256": hashlib.sha256((MODEL / "concepts.txt").read_bytes()).hexdigest(),
        "features": model.vocabulary,
    }
    (MODEL / "judge.onnx").write_bytes(network)
    (MODEL / "judge.json").write_text(json.dumps(manifest, indent=0) + "\n")

    def by_tasks(open_: Scored, unread: Scored, bars: Bars) -> dict[str, dict[str, float]]:
        parts = {"open": open_, "sealed": unread, "all_tasks": [*open_, *unread]}
        return {name: measure.figures(part, bars) for name, part in parts.items()}

    return {
        **{
            name: {
                "without_words": by_tasks(scored, sealed, bars),
                "with_words": by_tasks(heard, sealed_heard, bars),
            }
            for name, bars in settings.items()
        },
        "rules_alone": measure.rules_alone([*scored, *sealed]),
        "oracle": measure.figures(measure.oracle([*scored, *sealed]), settings["usual"]),
        "brier_score": round(brier, 4),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the folder that holds the three corpora")
    parser.add_argument("--edward", type=Path, required=True, help="a build of this checkout")
    arguments = parser.parse_args()
    runs = data.load(data.read(arguments.corpora, SEED), arguments.edward)
    print(json.dumps(train(runs), indent=2))


if __name__ == "__main__":
    main()
