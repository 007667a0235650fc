"""Pretrained language models, and cached vectors of short texts from a frozen one."""

import hashlib
import importlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from bench.cache import atomic_write
from bench.errors import ModelError

_BATCH = 64


def text_vectors(texts: Sequence[str], encoder: str, cache_dir: Path) -> np.ndarray:
    """The (texts, width) means of the last hidden states. `encoder` is a Hugging Face name or a folder."""
    # A folder's files can change under the same name.
    files = [(file.name, file.stat().st_mtime_ns) for file in sorted(Path(encoder).glob("*"))]
    name = hashlib.sha256(json.dumps([encoder, files, list(texts)]).encode()).hexdigest()[:24]
    path = cache_dir / "text-vectors" / f"{name}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.load(path)
    # Loading draws random numbers, and a run must be the same with and without the cache.
    with torch.random.fork_rng(devices=[]):
        vectors = _encode(list(texts), encoder)
    with suppress(OSError), atomic_write(path) as file:
        np.save(file, vectors)
    return vectors


def require_text_extra(library: str) -> ModuleType:
    """Import a library of the extra `text`, or say how to install it."""
    try:
        return importlib.import_module(library)
    except ImportError as error:
        raise ModelError("it needs the text extra. In poimark's folder, run: pip install '.[text]'") from error


def load_pretrained(name: str, kind: str = "AutoModel") -> tuple[Any, Any]:
    """A tokenizer and a float32 network. Only safetensors weights are read, so loading runs no code."""
    transformers = require_text_extra("transformers")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        network = getattr(transformers, kind).from_pretrained(name, use_safetensors=True, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise ModelError(f"the language model {name} could not be loaded: {str(error).splitlines()[0]}") from error
    return tokenizer, network.float().eval()


@torch.no_grad()
def _encode(texts: list[str], encoder: str) -> np.ndarray:
    tokenizer, network = load_pretrained(encoder)
    vectors = []
    for start in range(0, len(texts), _BATCH):
        tokens = tokenizer(texts[start : start + _BATCH], padding=True, truncation=True, return_tensors="pt")
        present = tokens["attention_mask"][..., None]
        vectors.append((network(**tokens).last_hidden_state * present).sum(dim=1) / present.sum(dim=1))
    return torch.cat(vectors).float().numpy()
