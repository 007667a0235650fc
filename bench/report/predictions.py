"""Finding the lists that `--save-top` has kept."""

from collections.abc import Sequence

import pandas as pd

from bench.errors import InputError
from bench.protocol.tasks import TASKS
from bench.report.captions import title_of
from bench.report.leaderboard import Leaderboard, check_names
from bench.run.saved_lists import SavedLists
from bench.run.store import Store


def saved_predictions(store: Store, leaderboards: Sequence[Leaderboard], model: str, seed: int) -> pd.DataFrame:
    """Those of the model's row. Of several tasks the first is taken, and of a protocol's variants the latest run."""
    check_names(leaderboards, [model])
    lists = SavedLists(store)
    rows = [(each.test_set, row) for each in leaderboards if (row := each.find(model))]
    found = [
        (test_set, each) for test_set, row in rows for each in row.results if each.seed == seed and lists.length(each)
    ]
    if not found:
        raise InputError(
            f"No lists of {model} with the seed {seed} are kept in {store.root}. Run it with --save-top K, "
            "or `save_top=K` in Python."
        )
    if len({(test_set.dataset, test_set.protocol) for test_set, _ in found}) > 1:
        held = "; ".join(dict.fromkeys(title_of(test_set) for test_set, _ in found))
        raise InputError(f"{model} has lists on several leaderboards: {held}. Choose with `dataset` and `protocol`.")
    task = min((test_set.task for test_set, _ in found), key=list(TASKS).index)
    test_set, result = max((each for each in found if each[0].task == task), key=lambda each: each[1].recorded)
    frame = lists.read(result)
    frame.attrs = {"leaderboard": title_of(test_set), "board": test_set.id}
    return frame
