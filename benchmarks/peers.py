"""Our models against RecBole's, with the same data, width, batch size, optimiser, precision and threads."""

from pathlib import Path
from typing import NamedTuple

from .inputs import nyc, reviews
from .measure import gigabytes, measure, seconds

SHARED = {"width": 64, "batch_size": 4096, "learning_rate": 3e-3}


class Pair(NamedTuple):
    theirs: str
    task: str
    epochs: int
    settings: dict
    config: dict
    """The same settings, in RecBole's words."""


_NEUMF = {"mlp_hidden_size": [64, 32, 16], "train_neg_sample_args": {"distribution": "uniform", "sample_num": 4}}
_PLAIN = {"label_smoothing": 0, "weight_decay": 0, "schedule": "constant"}
PAIRS = {
    "bprmf": Pair("BPR", "topk", 40, {"l2": 0}, {}),
    "lightgcn": Pair(
        "LightGCN", "topk", 40, {"layers": 2, "l2": 1e-3}, {"n_layers": 2, "reg_weight": 1e-3, "require_pow": True}
    ),
    "ncf": Pair("NeuMF", "topk", 4, {"product_width": 64, "negatives": 4, "dropout": 0.1, "weight_decay": 0}, _NEUMF),
    "fpmc": Pair("FPMC", "next", 10, {"negatives": 1, "l2": 0}, {"MAX_ITEM_LIST_LENGTH": 1}),
    "lstm": Pair("GRU4Rec", "next", 2, {"user": False, "dropout": 0.3, **_PLAIN}, {"hidden_size": 64}),
    "s2dcrec": Pair("MCCLK", "topk", 1, {}, {}),
}
_LARGE_EPOCHS = {"bprmf": 3, "lightgcn": 1}


_PYG = str(Path(__file__).with_name("pyg_lightgcn.py"))


def tables(wanted):
    """One thread is what a job of `--all` gets by default, and all of them are what a single model gets."""
    for threads, title in {1: "one thread", None: "all threads"}.items():
        rows = [_row(name, nyc(), pair, threads) for name, pair in PAIRS.items() if wanted(name)]
        if wanted("lightgcn"):
            rows.append(_row("lightgcn", nyc(), PAIRS["lightgcn"]._replace(theirs=_PYG, epochs=10), threads))
        yield f"Against RecBole and torch-geometric, on {title}. Cells are ours / theirs", rows


def large_tables(wanted):
    names = filter(wanted, _LARGE_EPOCHS)
    rows = [_row(name, reviews(), PAIRS[name]._replace(epochs=_LARGE_EPOCHS[name]), None) for name in names]
    yield "Against RecBole, at the size of Yelp. Cells are ours / theirs", rows


def _row(name, dataset, pair, threads):
    shared = SHARED | {"epochs": pair.epochs, "threads": threads}
    ours = measure("epochs", name, dataset, pair.task, **shared, **pair.settings, mixed_precision=False)
    if pair.theirs == _PYG:
        theirs = measure("epochs", _PYG, dataset, pair.task, **shared, **pair.settings, mixed_precision=False)
    else:
        theirs = measure("epochs", f"recbole:{pair.theirs}", dataset, pair.task, **shared, config=pair.config)
    ours_in_all, theirs_in_all = (each["training"] + each["ranking"] for each in (ours, theirs))

    def both(key, text):
        return f"{text(ours[key])} / {text(theirs[key])}"

    return {
        "Models": f"`{name}` / {Path(pair.theirs).stem}",
        "Data": dataset.name,
        "Epochs": pair.epochs,
        "An epoch": both("epoch", seconds),
        "Ratio": f"{theirs['epoch'] / ours['epoch']:.1f}×",
        "Ranking": both("ranking", seconds),
        "Its ratio": f"{theirs['ranking'] / ours['ranking']:.1f}×",
        "Ratio of all epochs and ranking": f"{theirs_in_all / ours_in_all:.1f}×",
        "Recall@20 or MRR": both("metric", "{:.4f}".format),
        "Memory": both("memory", gigabytes),
    }
