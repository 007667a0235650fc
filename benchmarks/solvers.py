"""The models that are fitted without gradient steps, against their fastest peers, with the same settings."""

from pathlib import Path

from .inputs import nyc, reviews
from .measure import measure, seconds

_HERE = Path(__file__).parent
# For each of our models: the peer, its name in the table, our settings, and the same in the peer's words.
_PEERS = {
    "ials": (_HERE / "implicit_als.py", "implicit's ALS", {}, {}),
    "itemknn": (_HERE / "implicit_cosine.py", "implicit's cosine", {"shrink": 0}, {}),
    "ease": ("recbole:EASE", "RecBole's EASE", {"l2": 100}, {"config": {"reg_weight": 100.0}}),
}


def tables(wanted):
    cases = [(name, make) for name in filter(wanted, _PEERS) for make in (nyc, reviews)]
    # At the larger size, both sides of EASE spend minutes in the same inversion.
    yield "Whole fits. Cells are ours / theirs", [_row(*case) for case in cases if case != ("ease", reviews)]


def _row(name, make):
    peer, title, our_settings, their_settings = _PEERS[name]
    ours = measure("fits", name, make(), "topk", **our_settings)
    theirs = measure("fits", str(peer), make(), "topk", **their_settings)
    return {
        "Models": f"`{name}` / {title}",
        "Data": make().name,
        "A fit": f"{seconds(ours['fit'])} / {seconds(theirs['fit'])}",
        "Ratio": f"{theirs['fit'] / ours['fit']:.1f}×",
        "Recall@20": f"{ours['metric']:.4f} / {theirs['metric']:.4f}",
    }
