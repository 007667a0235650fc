"""Another name for `bench.kit.sessions`, so that models which import it keep working."""

from bench.kit.sessions import Neighbourhoods, Sessions

Runs = Sessions

__all__ = ["Neighbourhoods", "Runs"]
