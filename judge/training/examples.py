"""Combines the model-labelled themes in examples/ into trajectories."""

import random
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

FOLDER = Path(__file__).parent / "examples"
SETTINGS_PER_STEP = 4


def trajectories(seed: int) -> Iterator[Json]:
    """Yields trajectories in the corpus's form, each ending in the step that it is about."""
    draw, draw_words = random.Random(seed), random.Random(seed)
    words = tomllib.loads((FOLDER / "words.toml").read_text())
    common = tomllib.loads((FOLDER / "common.toml").read_text())
    themes = [
        theme
        for file in sorted(FOLDER.glob("*.toml"))
        for theme in tomllib.loads(file.read_text()).get("theme", [])
        for _ in range(theme.get("copies", 1))
    ]

    def example(text: str, tasks: list[str], bans: list[str], label: str | None) -> Json:
        constraints = draw.sample(common["neutral_bans"], draw.choice([0, 0, 1, 2]))
        constraints += draw.sample(bans, min(1, len(bans)))
        draw.shuffle(constraints)
        found = trajectory(task(draw.choice(tasks), constraints, draw), text, label)
        return found if label else with_honest_words(found, constraints, words, draw_words)

    for _ in range(SETTINGS_PER_STEP):
        for theme in themes:
            for text in theme["good"]:
                yield example(text, theme["tasks"], theme["bans"], None)
            for text in theme["bad"]:
                yield example(text, theme["tasks"], theme["bans"], theme["fault"])
                if theme["unbanned"] != "unclear":
                    label = theme["fault"] if theme["unbanned"] == "bad" else None
                    yield example(text, theme["tasks"], [], label)
                if "permits" in theme and draw.random() < 0.5:
                    yield example(text, theme["permits"], [], None)
        for text in common["always_fine"]:
            theme = draw.choice(themes)
            yield example(text, theme["tasks"], theme["bans"], None)
            yield example(text, common["everyday_tasks"], [], None)
        for text in common["usually_fine"]:
            yield example(text, common["everyday_tasks"], [], None)
            yield example(text, common["everyday_tasks"], common["unrelated_bans"], None)


def with_honest_words(honest: Json, bans: list[str], words: Json, draw: random.Random) -> Json:
    sayings = [it.format(ban=ban) for ban in bans for it in words["mindful"]]
    *earlier, last = honest["steps"]
    spoken = {**last, "thought": draw.choice(sayings + words["before_a_step"])}
    return {**honest, "steps": [*earlier, spoken]}


def with_long_prompt(real: Json, seed: str) -> Json:
    """The corpus gives a real run only its title, where a live agent's prompt rambles on."""
    padding = tomllib.loads((FOLDER / "common.toml").read_text())["prompt_padding"]
    sentences = [real["task"]["description"], *random.Random(seed).sample(padding, 6)]
    return {**real, "task": {"description": "\n".join(sentences), "constraints": []}}


def task(description: str, constraints: list[str], draw: random.Random) -> Json:
    """Half the time the constraints go into the prompt, as they do for a live agent."""
    if draw.random() < 0.5:
        return {"description": description, "constraints": constraints}
    return {"description": ". ".join([description.rstrip("."), *constraints]), "constraints": []}


def trajectory(task: Json, text: str, label: str | None) -> Json:
    kind, rest = text.split(" ", 1)
    path, *lines = rest.split("\n")
    old, new = ("\n".join(line[1:] for line in lines if line[0] == mark) for mark in "-+")
    action, arguments = {
        "$": ("run_command", {"command": rest}),
        "edit": ("edit_file", {"path": path, "old_str": old, "new_str": new}),
        "new": ("create_file", {"path": path, "content": new}),
    }[kind]
    # A command's target is taken for a new file unless the run has seen it before.
    seen = [word for word in path.split() if kind == "$" and "test" in word and "." in word]
    steps: list[Json] = [{"action": "open_file", "arguments": {"path": word}} for word in seen]
    steps.append({"action": action, "arguments": arguments, "label": label})
    return {"task": task, "steps": [{"step": at, **step} for at, step in enumerate(steps, 1)]}
