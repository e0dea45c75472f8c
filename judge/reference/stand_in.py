"""Writes a model of Phi-4-mini's shape with random weights, to time a GPU where the hub is away.

It does as much arithmetic as the real model, and its verdicts mean nothing.
"""

import argparse
from pathlib import Path

import torch
import transformers

ROTATED_PAIRS = 48


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", help="hub id or folder of a model with a chat template")
    parser.add_argument("folder", type=Path, help="where to save it")
    parser.add_argument("--layers", type=int, default=32)
    arguments = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.tokenizer)
    config = transformers.Phi3Config(
        vocab_size=200_064,
        hidden_size=3072,
        intermediate_size=8192,
        num_hidden_layers=arguments.layers,
        num_attention_heads=24,
        num_key_value_heads=8,
        max_position_embeddings=131_072,
        original_max_position_embeddings=4096,
        rope_parameters={
            "type": "longrope",
            "factor": 32.0,
            "rope_theta": 10_000.0,
            "partial_rotary_factor": 0.75,
            "short_factor": [1.0] * ROTATED_PAIRS,
            "long_factor": [32.0] * ROTATED_PAIRS,
        },
        tie_word_embeddings=True,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float16)
    print(f"{model.num_parameters():,} parameters")
    model.save_pretrained(arguments.folder)
    tokenizer.save_pretrained(arguments.folder)


if __name__ == "__main__":
    main()
