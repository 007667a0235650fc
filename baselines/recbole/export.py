"""The training rows, written as RecBole's atomic files."""

from pathlib import Path

import numpy as np
import pandas as pd

from bench.kit import Checkins
from bench.kit.knowledge import RELATIONS, poi_attributes

DATASET = "poimark"


def write_atomic_files(train: Checkins, folder: Path, keep_repeats: bool) -> None:
    """Tokens are our numbers. The time stamp is the row number, since RecBole holds times as float32."""
    rows = np.flatnonzero(train.poi < train.n_pois)
    visits = pd.DataFrame(
        {"user_id:token": train.user[rows], "item_id:token": train.poi[rows], "timestamp:float": rows}
    )
    attributes = poi_attributes(train)
    pois = np.arange(train.n_pois)
    triples = attributes.triples.tocoo()
    tables = {
        "inter": visits if keep_repeats else visits.drop_duplicates(["user_id:token", "item_id:token"]),
        "link": pd.DataFrame({"item_id:token": pois, "entity_id:token": pois}),
        "kg": pd.DataFrame(
            {
                "head_id:token": triples.row,
                "relation_id:token": np.array(RELATIONS)[attributes.relation[triples.col]],
                "tail_id:token": triples.col + train.n_pois,
            }
        ),
    }
    (folder / DATASET).mkdir()
    for suffix, table in tables.items():
        table.to_csv(folder / DATASET / f"{DATASET}.{suffix}", sep="\t", index=False)
