"""What a model's libraries need in order to run on this Python."""

import typing


def let_torch_geometric_build_layers() -> None:
    """Its release 2.8 calls `typing._eval_type` without the last argument, which Python 3.15 began to require."""
    evaluate = vars(typing)["_eval_type"]
    evaluate.__defaults__ = evaluate.__defaults__ or ((),)
