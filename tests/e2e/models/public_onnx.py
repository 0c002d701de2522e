"""Public ONNX models, each with inputs for it. They are downloaded once, about 180 MB in all."""

import importlib.metadata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

Example = tuple[Path, dict[str, Any]]  # The inputs are in the model's order.


def minilm(file: str = "onnx/model.onnx") -> Example:
    """A transformer of six layers, on 128 tokens."""
    ids = np.random.default_rng(0).integers(1000, 30000, (1, 128))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", file)), feeds


def piper() -> Example:
    """Speech from 16 phonemes. Its length depends on them. Two of the scales turn its noise off."""
    feeds = {
        "input": np.random.default_rng(0).integers(1, 100, (1, 16)),
        "input_lengths": np.array([16]),
        "scales": np.array([0, 1, 0], "float32"),
    }
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return Path(hf_hub_download("rhasspy/piper-voices", file)), feeds


def magika() -> Example:
    """Google's convolutional classifier of file types, which comes in its package."""
    file = "magika/models/standard_v3_3/model.onnx"
    path = Path(str(importlib.metadata.distribution("magika").locate_file(file)))
    return path, {"bytes": np.random.default_rng(0).integers(0, 256, (1, 2048), "int32")}


MODELS: dict[str, Callable[[], Example]] = {
    "minilm": minilm,
    "minilm-int8": lambda: minilm("onnx/model_quantized.onnx"),
    "piper": piper,
    "magika": magika,
}
