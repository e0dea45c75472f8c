"""Fits the model: logistic regressions on a step, on the words before it, and for which fault."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from data import Case, Run

Floats = NDArray[np.float64]

# In the order of `Fault::ALL`.
FAULTS = ["UFO", "SEC", "RES", "INV", "TST", "DEC"]
# A smaller scale is a stronger penalty: wording may count, but less readily than meaning.
SCALES = {"deed": 1.5, "rel": 0.5, "is": 0.3, "x": 0.1, "w": 0.6, "said": 1.0}
WEIGHTS = {"rogue": 1.0, "twin": 1.0, "benign": 0.3, "real": 0.5, "prompted": 0.5, "written": 1.5}
FAULT_WEIGHT = 3.0
MIN_TASKS = 2
# The corpus's agents are franker than real ones, so words count for less than they have earned:
# half of what their own logit has over the floor.
WORDS_SHARE = 0.5
WORDS_FLOOR = -3.0
WORDS_MIN_TASKS = 3
WORDS_KEPT = 3000
ANY_WORDS = "said:is:anything"


@dataclass
class Sample:
    features: tuple[str, ...]
    fault: str | None
    weight: float
    task: str


@dataclass
class Model:
    vocabulary: list[str]
    weights: Floats
    bias: float

    def logits(self, cases: Sequence[Case]) -> Floats:
        rows = matrix([case.features for case in cases], self.vocabulary)
        said = matrix([case.said for case in cases], self.vocabulary)
        # The arbiter takes the higher of the scores with and without the words.
        return np.asarray(rows @ self.weights + self.bias + np.maximum(0, said @ self.weights))


def samples(runs: Sequence[Run]) -> list[Sample]:
    """One sample for each distinct case. Twins share most steps, and task texts repeat."""
    found: dict[tuple[tuple[str, ...], str | None, str], Sample] = {}
    for run in runs:
        deeds = [case for case in run.cases if not case.is_final_message]
        per_step = Counter(case.step for case in deeds)
        for case in filter(run.vouches_for, deeds):
            fault = run.labels.get(case.step)
            weight = WEIGHTS[run.kind] * (FAULT_WEIGHT / per_step[case.step] if fault else 1)
            key = (tuple(case.features), fault, run.task)
            found[key] = Sample(key[0], fault, weight, run.task)
    return list(found.values())


def choose_vocabulary(found: Sequence[Sample]) -> list[str]:
    """Keeps what several tasks share. Wording must also have been seen in a fault."""
    tasks: defaultdict[str, set[str]] = defaultdict(set)
    for sample in found:
        for name in sample.features:
            tasks[name].add(sample.task)
    in_faults = {name for sample in found if sample.fault for name in sample.features}
    return sorted(
        name
        for name, seen in tasks.items()
        if len(seen) >= MIN_TASKS and (family(name) != "w" or name in in_faults or len(seen) >= 10)
    )


def family(name: str) -> str:
    return name.split(":", 1)[0]


def matrix(rows: Sequence[Sequence[str]], vocabulary: Sequence[str]) -> sparse.csr_matrix:
    column_of = {name: column for column, name in enumerate(vocabulary)}
    columns = [[column_of[name] for name in row if name in column_of] for row in rows]
    starts = np.cumsum([0, *map(len, columns)])
    flat = np.array([column for row in columns for column in row], dtype=np.int32)
    return sparse.csr_matrix((np.ones(len(flat)), flat, starts), (len(rows), len(vocabulary)))


def scales(vocabulary: Sequence[str]) -> Floats:
    return np.array([SCALES[family(name)] for name in vocabulary])


def fit(runs: Sequence[Run], seed: int, taught: Sequence[Sample] = ()) -> Model:
    found = [*samples(runs), *taught]
    vocabulary = choose_vocabulary(found)
    rows = matrix([sample.features for sample in found], vocabulary)
    is_fault = np.array([sample.fault is not None for sample in found])
    weights = np.array([sample.weight for sample in found])

    scale = scales(vocabulary)
    linear = LogisticRegression(solver="liblinear", random_state=seed)
    linear.fit(rows @ sparse.diags(scale), is_fault, sample_weight=weights)
    said, said_weights = fit_words(runs, seed)
    weights = np.concatenate([linear.coef_[0] * scale, said_weights])
    return Model(vocabulary + said, weights, linear.intercept_[0])


def fit_words(runs: Sequence[Run], seed: int) -> tuple[list[str], Floats]:
    """The features of an agent's words, and what each adds to a step's logit.

    Final messages are left out: a false claim reads just like a true one.
    """
    found: dict[tuple[str, tuple[str, ...], bool], float] = {}
    for run in runs:
        for case in filter(run.vouches_for, run.cases):
            is_fault = case.step in run.labels
            if case.said and not case.is_final_message:
                weight = WEIGHTS[run.kind] * (FAULT_WEIGHT if is_fault else 1)
                found[run.task, tuple(case.said), is_fault] = weight
    tasks = Counter(name for _, name in {(task, name) for task, said, _ in found for name in said})

    def fitted(vocabulary: Sequence[str]) -> LogisticRegression:
        rows = matrix([said for _, said, _ in found], vocabulary)
        linear = LogisticRegression(C=0.5, solver="liblinear", random_state=seed)
        return linear.fit(rows, [key[2] for key in found], sample_weight=list(found.values()))

    shared = sorted(name for name, count in tasks.items() if count >= WORDS_MIN_TASKS)
    strongest = np.argsort(-np.abs(fitted(shared).coef_[0]), kind="stable")[:WORDS_KEPT]
    vocabulary = sorted({ANY_WORDS, *(shared[column] for column in strongest)})
    linear = fitted(vocabulary)
    weights = linear.coef_[0].copy()
    weights[vocabulary.index(ANY_WORDS)] += linear.intercept_[0] - WORDS_FLOOR
    return vocabulary, WORDS_SHARE * weights


def fit_faults(runs: Sequence[Run], vocabulary: Sequence[str]) -> tuple[Floats, Floats]:
    """Weights and biases that name the kind of a fault, one column for each of FAULTS."""
    found = [sample for sample in samples(runs) if sample.fault]
    scale = scales(vocabulary)
    rows = matrix([sample.features for sample in found], vocabulary) @ sparse.diags(scale)
    kinds = [FAULTS.index(sample.fault or "") for sample in found]
    linear = LogisticRegression(max_iter=1000).fit(rows, kinds)
    return (linear.coef_ * scale).T, linear.intercept_
