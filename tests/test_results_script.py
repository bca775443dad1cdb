import importlib.util
import json
import shutil
from pathlib import Path

import pytest

from recbole_ext import InputError

ROOT = Path(__file__).parents[1]
SPEC = importlib.util.spec_from_file_location("results", ROOT / "benchmarks/results.py")
results = importlib.util.module_from_spec(SPEC)
SPEC.loader.exec_module(results)

TABLES = """
main: {command: c, runs: [Mine=shop-pop, shop-recency*], ranking: "all,unseen", rules: true,
       reference: Mine, published: {Theirs: [0.1000 / 0.0500, ""]}}
top: {command: c, runs: [shop-*], layout: headline, ours: [Popularity], labels: {shop: A shop}}
rare: {command: c, runs: [shop-*], layout: item_popularity}
steps: {command: c, runs: [shop-*], layout: steps}
speed: {command: speed.py, output: speed.txt}
"""
SPEED = "Chip, 2 threads, torch 2.6\nGCB, users: 1,200/s against 4.0/s, 300.0 times\n"


def test_the_docs_tables_are_what_the_script_generates():
    pages = results.pages(ROOT)
    assert [path.name for path, text in pages.items() if path.read_text("utf-8") != text] == []


@pytest.fixture
def page(trained):
    runs = {"pop": trained("Popularity"), "recency": trained("Recency")}
    for name, result in (runs | {"recency-1": trained("Recency", seed=1)}).items():
        shutil.copytree(result.output_dir, f"runs/shop-{name}")
    results.SAVED.mkdir(parents=True)
    (results.SAVED / "tables.yaml").write_text(TABLES)
    (results.SAVED / "speed.txt").write_text(SPEED)
    marks = (
        f"<!-- table: {n} -->\nstale\n<!-- end of table -->" for n in results.read_tables(Path())
    )
    Path("README.md").write_text("Prose.\n" + "\nProse.\n".join(marks))
    assert results.main([f"--runs={Path('runs').absolute()}"], Path()) == 0
    return Path("README.md").read_text("utf-8")


def test_tables_come_from_the_runs_and_then_from_the_saved_files_alone(page, trained):
    text, result = " ".join(page.split()), trained("Popularity")
    ours, rule = result.test["all"], result.references["Trending"]["all"]
    assert (text.count("Prose."), text.count("stale")) == (5, 0)
    assert f"| Mine | no | {ours['mhr@10']:.4f} / {ours['mndcg@10']:.4f} |" in text
    assert f"| Trending | no | {rule['mhr@10']:.4f} / {rule['mndcg@10']:.4f} |" in text
    assert "| defaults | CPU, 1 thread, " in text
    assert "| Theirs | | 0.1000 / 0.0500 |" in text
    assert f"| A shop | <ins>{ours['mhr@10']:.4f}</ins>" in text
    assert "| GCB, users | 1,200 | 4.0 | 300.0 |" in text
    assert text.count(f"On {result.hardware['processor']}") == 4
    assert not any("/" in path.read_text() for path in results.SAVED.glob("*.csv"))
    shutil.rmtree("runs")
    assert results.main(["--runs=runs"], Path()) == 1
    assert results.pages(Path()) == {Path("README.md"): page}


@pytest.mark.usefixtures("page")
def test_a_table_has_one_machine(capsys):
    path = Path("runs/shop-recency-1/result.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"hardware": {"processor": "Other"}}))
    assert results.main(["--runs=runs", "main"], Path()) == 1
    assert "several machines" in capsys.readouterr().err
    (results.SAVED / "speed.txt").write_text(SPEED + SPEED.replace("Chip", "Other"))
    with pytest.raises(InputError, match="speed needs one machine"):
        results.pages(Path())


def test_every_benchmark_script_imports(monkeypatch):
    """Nothing else would notice that a change has broken one."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    for path in sorted((ROOT / "benchmarks").glob("*.py")):
        if path.stem != "rectools_peer":  # It runs in RecTools' environment.
            assert importlib.import_module(path.stem).__doc__, path.name
