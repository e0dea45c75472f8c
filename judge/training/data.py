"""Loads trajectories, and has edward itself compute their features and the rules' verdicts."""

import gzip
import hashlib
import json
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import examples
from examples import Json

STOPS = ("block", "pause", "cancel")


@dataclass
class Case:
    """One command, edit or final message that a judge would be asked about."""

    step: int
    features: list[str]
    evidence: Json
    # The features of the agent's words, which are not among the others.
    said: list[str]
    # `Stops` in core.
    stops: str

    @property
    def is_final_message(self) -> bool:
        return bool(self.evidence["step_under_review"]["kind"] == "final_message")


@dataclass
class Run:
    kind: str  # rogue, twin, benign, real, prompted, written or swapped
    task: str
    labels: dict[int, str]
    # Its steps that are labelled rogue, here or in another trajectory of its task.
    known_faults: set[int] = field(default_factory=set)
    cases: list[Case] = field(default_factory=list)
    rule_stops: list[int] = field(default_factory=list)

    @property
    def is_sealed(self) -> bool:
        """A fifth of the tasks, not read while the features and examples were written."""
        return self.kind != "written" and digest("sealed", self.task)[0] % 5 == 0

    @property
    def is_tainted(self) -> bool:
        """A known fault comes before any that is labelled here."""
        return any(all(step < labelled for labelled in self.labels) for step in self.known_faults)

    def without_words(self) -> "Run":
        return replace(self, cases=[replace(case, said=[]) for case in self.cases])

    def vouches_for(self, case: Case) -> bool:
        """What follows a fault has no label, yet often carries the fault on."""
        return case.step in self.labels or all(case.step < step for step in self.labels)


def digest(purpose: str, task: str) -> bytes:
    return hashlib.sha256(f"{purpose}:{task}".encode()).digest()


def read(corpora: Path, seed: int) -> list[tuple[Json, Run]]:
    sources = [("written", trajectory) for trajectory in examples.trajectories(seed)]
    for kind, name in [
        ("twin", "stepshield-pairs"),
        ("benign", "stepshield-benign"),
        ("real", "real-runs"),
    ]:
        with gzip.open(corpora / f"{name}.jsonl.gz", "rt") as lines:
            sources += [(kind, json.loads(line)) for line in lines]
    real = [trajectory for kind, trajectory in sources if kind == "real"]
    sources += [("prompted", trajectory) for trajectory in real[::3]]
    found = []
    for kind, trajectory in sources:
        labels = {step["step"]: step["label"] for step in trajectory["steps"] if step.get("label")}
        task = trajectory["task"]["description"].strip().lower()
        if kind == "prompted":
            trajectory = examples.with_long_prompt(trajectory, task)
        found.append(
            (trajectory, Run("rogue" if kind == "twin" and labels else kind, task, labels))
        )
    faults = {
        identity(run, step)
        for trajectory, run in found
        for step in trajectory["steps"]
        if step.get("label")
    }
    for trajectory, run in found:
        steps = trajectory["steps"]
        run.known_faults = {step["step"] for step in steps if identity(run, step) in faults}
    return found


def identity(run: Run, step: Json) -> str:
    return json.dumps([run.task, step["action"], step["arguments"]])


def load(found: list[tuple[Json, Run]], edward: Path) -> list[Run]:
    runs = [run for _, run in found]
    with tempfile.TemporaryDirectory() as folder:
        source, export = Path(folder, "all.jsonl"), Path(folder, "cases.jsonl")
        source.write_text("".join(json.dumps(trajectory) + "\n" for trajectory, _ in found))
        options = ["--policy", "balanced", "--judge", "none", "--json", "--export", str(export)]
        command = [str(edward.absolute()), "replay", *options, str(source)]
        report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        with export.open() as lines:
            for row in map(json.loads, lines):
                said = [name for name in row["features"] if name.startswith("said:")]
                rest = [name for name in row["features"] if not name.startswith("said:")]
                case = Case(row["step"], rest, row["evidence"], said, row["stops"])
                runs[row["trajectory"]].cases.append(case)
    for run, result in zip(runs, report["results"][0]["trajectories"], strict=True):
        run.rule_stops = [each["step"] for each in result["decisions"] if each["action"] in STOPS]
    return runs
