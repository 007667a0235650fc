"""A system outside poimark, which knows only the exported files: `python outside.py exported answers.csv`."""

import sys

import pandas as pd

folder, answers = sys.argv[1:]
checkins = pd.read_parquet(f"{folder}/checkins.parquet")
queries = pd.read_parquet(f"{folder}/queries.parquet")

# A query may see the rows below its cut-off, and no others.
visible = queries.merge(checkins[["row", "user", "poi"]], on="user").query("row < cutoff")
visits = visible.groupby(["query", "poi"]).size()
visits.rename("score").reset_index().to_csv(answers, index=False)
