"""Hashes that are the same on every machine and library version."""

import hashlib
import json
from collections.abc import Iterable, Sequence

import numpy as np


def hash_ids(ids: Iterable[str]) -> np.ndarray:
    """One uint64 for each id."""
    digests = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in ids)
    return np.frombuffer(digests, dtype="<u8")


def hashes_at(ids: Sequence[str], positions: np.ndarray) -> np.ndarray:
    """`hash_ids(ids)[positions]`, without hashing the ids that are not asked for."""
    distinct, inverse = np.unique(positions, return_inverse=True)
    return hash_ids(ids[position] for position in distinct.tolist())[inverse]


def mix(*columns: np.ndarray | int) -> np.ndarray:
    """One uint64 for each row of integer columns, by the SplitMix64 finaliser."""
    state = np.zeros(1, np.uint64)
    for column in columns:
        state = (state ^ np.asarray(column).astype(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state


def digest(*parts: object) -> str:
    """Sixteen hex digits that stand for numeric arrays and JSON values."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            content = part.astype("<f8" if part.dtype.kind == "f" else "<i8").tobytes()
        else:
            content = json.dumps(part, sort_keys=True).encode()
        state.update(len(content).to_bytes(8, "little"))
        state.update(content)
    return state.hexdigest()[:16]
