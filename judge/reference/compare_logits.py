"""Checks the logits that `--judge onnx:DIR` reads against reference runtimes.

edward replays a short trajectory and logs each prompt with its answers' logits. Each prompt is
then run whole, with no cache, by ONNX Runtime's Python API. With --original, the transformers
library also builds the prompt, and PyTorch runs the model that DIR was exported from.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

MARK = "judge logits "
Case = dict[str, Any]
Reference = Callable[[Case], Any]


def judged_cases(edward: str, graph: Path) -> list[Case]:
    library = next((Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.so.*"))
    trajectory = Path(__file__).with_name("trajectory.json")
    replay = subprocess.run(
        [edward, "replay", "--judge", f"onnx:{graph}", str(trajectory)],
        env={"ORT_DYLIB_PATH": str(library), **os.environ, "EDWARD_VERBOSITY": "debug"},
        capture_output=True,
        text=True,
        check=False,
    )
    lines = replay.stderr.splitlines()
    cases = [json.loads(line.split(MARK, 1)[1]) for line in lines if MARK in line]
    if replay.returncode != 0 or not cases:
        sys.exit(f"edward judged nothing:\n{replay.stderr}")
    print(next(line for line in lines if " runs on " in line))
    return cases


def onnx_runtime(graph: Path) -> Reference:
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])

    def empty_cache(shape: list[Any]) -> Any:
        if not isinstance(shape[3], int):
            config = json.loads(graph.with_name("genai_config.json").read_text())
            shape[3] = config["model"]["decoder"]["head_size"]
        return np.zeros((1, shape[1], 0, shape[3]))

    def logits(case: Case) -> Any:
        length = len(case["ids"])
        known = {
            "input_ids": [case["ids"]],
            "attention_mask": [[1] * length],
            "position_ids": [list(range(length))],
            "use_cache_branch": [False],
            "num_logits_to_keep": 1,
        }
        feed = {}
        for each in session.get_inputs():
            value = known[each.name] if each.name in known else empty_cache(each.shape)
            element = each.type.removeprefix("tensor(").removesuffix(")")
            feed[each.name] = np.array(value, dtype="float32" if element == "float" else element)
        return session.run(["logits"], feed)[0][0, -1]

    return logits


def pytorch(original: str) -> Reference:
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(original)
    model = transformers.AutoModelForCausalLM.from_pretrained(original, dtype=torch.float32)

    def logits(case: Case) -> Any:
        messages = [{"role": role, "content": case[role]} for role in ("system", "user")]
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, enable_thinking=False, return_dict=True
        )
        if prompt["input_ids"] != case["ids"]:
            sys.exit("edward and transformers build different prompts")
        with torch.no_grad():
            return model(torch.tensor([case["ids"]])).logits[0, -1]

    return logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edward", help="the edward binary")
    parser.add_argument("graph", type=Path, help="the export's .onnx file")
    parser.add_argument("--original", help="hub id or folder of the model before export")
    parser.add_argument("--tolerance", type=float, default=0.001)
    arguments = parser.parse_args()

    cases = judged_cases(arguments.edward, arguments.graph)
    print(f"{len(cases)} prompts, {cases[-1]['cached']} of {len(cases[-1]['ids'])} tokens cached")
    references = {"ONNX Runtime": onnx_runtime(arguments.graph)}
    if arguments.original:
        references["PyTorch"] = pytorch(arguments.original)
    for name, reference in references.items():
        gaps = []
        for case in cases:
            expected = reference(case)
            gaps += [abs(float(expected[token]) - logit) for token, logit in case["logits"]]
        print(f"{name}: largest difference {max(gaps):.6f}")
        if not all(gap <= arguments.tolerance for gap in gaps):
            sys.exit(f"that is over the tolerance, {arguments.tolerance}")


if __name__ == "__main__":
    main()
