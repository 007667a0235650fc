import io
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from bench import api
from bench.errors import InputError
from bench.report.formats import FORMATS
from bench.report.table import Column, Figure, Line, Table
from support import bench, bench_json

AWKWARD = r"a|b <i>$x_1$ & 5% \input{x} [@optuna] α"


@pytest.fixture(scope="module")
def stored(town_csv, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    other = folder / "other_town.csv"
    pd.read_csv(town_csv)[:-300].to_csv(other, index=False)
    for dataset in (town_csv, other):
        api.run(["frequency", "popularity", "ease"], dataset=dataset, tasks="next", out=folder)
    api.run("frequency", dataset=town_csv, tasks="next", label=AWKWARD, out=folder)
    api.run("fpmc", dataset=town_csv, settings={"epochs": 1}, seeds=2, out=folder)
    return folder


def test_ties_and_gaps_are_told_apart(stored):
    rows = api.leaderboard(dataset="town", out=stored)
    assert rows.groupby("model")["tied"].all()[["frequency", "popularity"]].tolist() == [True, False]
    assert all(row["interval"]["mrr"][0] < row["mrr"] < row["interval"]["mrr"][1] for _, row in rows.iterrows())
    assert rows.loc[1, "p"]["mrr"] == 1
    printed = bench("leaderboard", "--dataset", "town", "--out", stored).stdout
    assert f"{rows.loc[1, 'mrr']:.4f}†" in printed
    others = rows.drop(0)
    assert ((rows.loc[0, "mrr"] - others["mrr"] > others["detectable_gap"]) == ~others["tied"]).all()


def test_options_choose_models_metrics_and_the_reference(stored):
    words = ["--dataset", "town", "--model", "frequency", "--against", "popularity", "--metric", "Acc@5"]
    table = pd.read_csv(io.StringIO(bench("leaderboard", *words, "--format", "csv", "--out", stored).stdout))
    assert table["model"].tolist() == ["frequency", f"frequency ({AWKWARD})", "popularity"]
    assert table["acc@5 mark"].fillna("").tolist() == ["↑", "↑", ""]
    assert table.loc[0, "acc@5 p"] == pytest.approx(1 / 10_001)
    assert "mrr" not in table
    for options in ({"models": "frequancy"}, {"metrics": "mmr"}, {"against": "hgl"}, {"dataset": ["town", "rome"]}):
        with pytest.raises(InputError, match=r"Unknown|No results"):
            api.leaderboard(out=stored, **options)


def test_compare_gives_the_difference_overall_and_by_slice(stored):
    found = pd.DataFrame(bench_json("compare", "popularity", "frequency", "--dataset", "town", "--out", stored))
    found, rows = (
        found.set_index("slice"),
        api.leaderboard(dataset="town", slices=True, out=stored).query("label == ''"),
    )
    mrr, by_slice = (rows.set_index("model")[name] for name in ("mrr", "slices"))
    assert found.loc["all", "difference"] == pytest.approx(mrr["popularity"] - mrr["frequency"])
    assert found.loc["revisit", "high"] < 0
    assert found.loc["revisit", "value_b"] == pytest.approx(by_slice["frequency"]["revisit"])
    parts = found.loc[["revisit", "first visit"]]
    assert parts["targets"] @ parts["value_b"] / found.loc["all", "targets"] == pytest.approx(mrr["frequency"])
    assert (found["p_holm"] >= found["p"]).all()
    assert "popularity is worse than frequency" in bench("compare", "popularity", "frequency", "--out", stored).stdout


def test_latex_marks_the_best_and_cites_what_it_lists(stored):
    both = ["--dataset", "town", "--dataset", "other_town"]
    assert bench("leaderboard", *both, "--out", stored, "--to", "t.tex").returncode == 0
    text, best = Path("t.tex").read_text("utf-8"), api.leaderboard(dataset="other_town", out=stored)["mrr"]
    for part in (rf"\textbf{{{best[0]:.4f}}}", rf"\underline{{{best[1]:.4f}}}", r"{c}{other\_town}", r"\dagger"):
        assert part in text
    cited = set(re.findall(r"\\cite\{(\w+)\}", text))
    assert cited == set(re.findall(r"^@\w+\{(\w+),", text, re.M)) == {"ease", "fpmc", "randomisation", "confidence_set"}
    if shutil.which("pdflatex"):
        Path("p.tex").write_text(
            r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{t}\end{document}"
        )
        subprocess.run(["pdflatex", "-halt-on-error", "p.tex"], check=True, capture_output=True)


def test_text_stays_text_in_every_format():
    table = Table("t", "model", [Line("k", "=1+1 " + AWKWARD)], [Column("@gap", {"k": Figure(-0.5)})])
    assert FORMATS["csv"]([table]) == f"model,'@gap\n'=1+1 {AWKWARD},-0.5"
    assert r"a\|b \<i\>\$x_1\$ \& 5% \\input{x} \[@optuna\]" in FORMATS["markdown"]([table])
    assert r"\$x\_1\$ \& 5\% {\textbackslash}input\{x\}" in FORMATS["latex"]([table])


def test_a_csv_file_tells_the_boards_of_one_name_apart(town_csv):
    Path("later").mkdir()
    pd.read_csv(town_csv)[:-1].to_csv("later/town.csv", index=False)
    for dataset, least in ((town_csv, 5), (town_csv, 2), ("later/town.csv", 5)):
        api.run(["frequency", "popularity"], dataset=dataset, tasks="next", min_poi_checkins=least)
    for words in (["leaderboard"], ["compare", "frequency", "popularity"]):
        table = pd.read_csv(io.StringIO(bench(*words, "--format", "csv").stdout))
        assert (table["board"].nunique(), len(table[["data_digest", "min_poi_checkins"]].drop_duplicates())) == (3, 3)
