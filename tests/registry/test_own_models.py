import shutil

import pytest

from bench import api
from bench.errors import InputError
from bench.registry import find_model
from bench.registry.fingerprint import fingerprint, local_files
from support import ROOT, bench_json, write_model

EXAMPLES = ROOT / "docs" / "examples"


def test_the_short_example(town_csv):
    path = EXAMPLES / "nearby.py"
    assert len(path.read_text().splitlines()) < 40
    assert path.read_text() in (ROOT / "docs" / "own-model.md").read_text(encoding="utf-8")
    mrr = api.run([path, "popularity"], dataset=town_csv, tasks="next").set_index("model")["mrr"]
    assert mrr["nearby"] > 2 * mrr["popularity"]
    assert api.audit(path)["passed"].all()


def test_editing_any_file_of_the_long_example_gives_a_new_result(town_csv, tmp_path):
    folder = shutil.copytree(EXAMPLES / "trails", tmp_path / "trails")
    assert api.audit(folder / "trails.py")["passed"].all()

    def run():
        return api.run(folder / "trails.py", dataset=town_csv, tasks="next").iloc[0]

    seen = [run()["mrr"]]
    (folder / "models" / "graph.py").write_text(
        (folder / "models" / "graph.py").read_text() + '# A comment.\n"""Words."""\n'
    )
    assert run()["reused"]
    edits = [
        ("trails.py", "= 0.3", "= 9.0"),
        ("models/graph.py", "[after])", "[before])"),
        ("models/recency.py", "0.5 **", "0.001 **"),
    ]
    for name, old, new in edits:
        (folder / name).write_text((folder / name).read_text().replace(old, new))
        assert api.leaderboard()["outdated"].all()
        result = run()
        assert not result["reused"]
        assert result["mrr"] not in seen
        seen.append(result["mrr"])
    assert api.leaderboard()[["mrr", "outdated"]].to_numpy().tolist() == [[seen[-1], False]]


def test_a_users_models_folder_and_ours_both_load(town_csv):
    results = bench_json(
        *("run", "trails.py", "s2dcrec", "--set=epochs=1", "--dataset", town_csv, "--task=topk"),
        cwd=shutil.copytree(EXAMPLES / "trails", "work"),
    )
    assert {result["model"]: result["status"] for result in results} == {"trails": "ok", "s2dcrec": "ok"}


def test_an_entry_point_registers_a_packaged_model(town_csv, tmp_path, monkeypatch):
    for folder in ("plugin", "plugin-1.dist-info"):
        (tmp_path / "site" / folder).mkdir(parents=True)
    (tmp_path / "site/plugin/__init__.py").write_text("from plugin.inner import Mine\n")
    inner = write_model(tmp_path / "site/plugin", "inner")
    (tmp_path / "site/plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    (tmp_path / "site/plugin-1.dist-info/entry_points.txt").write_text("[poimark.models]\nplugged = plugin:Mine\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert "plugged" in set(api.models()["model"])
    assert api.run("plugged", dataset=town_csv)["status"].tolist() == ["ok"]
    assert inner in local_files(find_model("plugged"))


def test_a_file_named_like_one_of_ours_gets_its_own_row(tmp_path):
    spec = find_model(str(write_model(tmp_path, "markov")))
    assert spec.name == "markov.py"
    assert fingerprint(spec) != fingerprint(find_model("markov"))


def test_a_folder_model_covers_all_its_files():
    spec = find_model("hgl")
    assert set(local_files(spec)) == set(spec.file.parent.glob("*.py"))


@pytest.mark.parametrize(
    ("source", "message"),
    [("x = (", "line 1"), ("import no_such_library", "could not be imported.*no_such_library"), ("x = 1", "defines 0")],
)
def test_a_broken_file_is_explained(source, message, tmp_path):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError, match=message):
        api.run("mine.py", dataset="demo")


def test_a_users_models_folder_wins_inside_our_checkout(tmp_path):
    words = ["run", "docs/examples/trails/trails.py", "--dataset", "demo", "--out", tmp_path]
    assert {result["status"] for result in bench_json(*words, cwd=ROOT)} == {"ok"}
