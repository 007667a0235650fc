"""Protocols by name, or from a user's file."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from bench.errors import InputError, unknown_name
from bench.plugins import defined_in_file, defined_in_package
from bench.protocol.protocol import Protocol

DEFAULT_PROTOCOL = "strict"
type ProtocolLike = str | Path | Protocol
"""A name, the path of a Python file, or a protocol itself."""


@cache
def builtin_protocols() -> dict[str, Protocol]:
    """Those in the folder `builtin`, with the default first."""
    found = defined_in_package("bench.protocol.builtin", Protocol)
    return {each.name: each for each in sorted(found, key=lambda each: each.name != DEFAULT_PROTOCOL)}


def find_protocol(wanted: ProtocolLike = DEFAULT_PROTOCOL) -> Protocol:
    """By its name, by the path of a Python file, or as it is."""
    if isinstance(wanted, Protocol):
        return _checked(wanted)
    if is_file_name(wanted):
        return _checked(_from_file(wanted))
    name = str(wanted).lower().replace("_", "-")
    if name not in builtin_protocols():
        raise unknown_name("protocol", str(wanted), builtin_protocols())
    return builtin_protocols()[name]


def choose_protocol(
    wanted: ProtocolLike = DEFAULT_PROTOCOL,
    min_poi_checkins: int | None = None,
    target_time: bool = False,
    core: int | None = None,
    negatives: int | None = None,
    folds: int | None = None,
) -> Protocol:
    """The protocol with the options of a command."""
    return find_protocol(wanted).with_options(
        min_poi_checkins=min_poi_checkins, target_time=target_time, core=core, negatives=negatives, folds=folds
    )


def is_file_name(wanted: str | Path) -> bool:
    return str(wanted).lower().endswith(".py")


def _from_file(path: str | Path) -> Protocol:
    found = [each for each in defined_in_file(path, "protocol").values() if isinstance(each, Protocol)]
    # It may import one of ours to build on.
    own = [each for each in found if each not in builtin_protocols().values()]
    if len(own) != 1:
        raise InputError(f"{path} must define one bench.protocol.Protocol, but it defines {len(own)}.")
    return own[0]


def _checked(protocol: Protocol) -> Protocol:
    if protocol == builtin_protocols().get(protocol.name):
        return protocol
    if protocol.name.lower() in builtin_protocols():
        raise InputError(f"The name '{protocol.name}' belongs to a built-in protocol. Give yours another.")
    # It may have inherited these claims from one of ours.
    return replace(protocol, follows_from_checkins=False, is_as_in_papers=False)
