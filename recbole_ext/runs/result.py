"""What a run found: `result.json`, and the table that the run prints."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tabulate import tabulate

from recbole_ext.errors import InputError
from recbole_ext.evaluation.breakdowns import Breakdowns
from recbole_ext.runs.score_table import score_page
from recbole_ext.settings.types import RECBOLE_METRICS, oriented
from recbole_ext.system.files import write_json

Metrics = dict[str, float]
FILE = "result.json"
GROUP_LABELS = {
    "known": "returning users, known items",
    "new_users": "new users",
    "new_items": "returning users, new items",
    "later_than_history": "targets later than their history",
}


@dataclass
class Result:
    """`valid` and `test` hold metrics by ranking: `result.test["all"]["mhr@10"]`."""

    output_dir: Path
    model: str
    preset: str | None
    dataset: str
    target_len: int
    seed: int
    device: str
    split_hash: str
    users: int
    items: int
    interactions: int
    train_targets_per_second: float
    seconds: dict[str, float]
    valid: dict[str, Metrics]
    test: dict[str, Metrics]
    coverage: dict[str, float]
    choices: dict[str, Any]
    saved_model: str
    best_epoch: int
    epochs: list[dict[str, Any]]
    test_by_novelty: dict[str, Metrics] = field(default_factory=dict)
    references: dict[str, dict[str, Metrics]] = field(default_factory=dict)
    groups: dict[str, dict[str, Any]] = field(default_factory=dict)  # count, and each ranking
    split: str = "leave_k_out"
    ranker: bool = False
    valid_metric: str = "mndcg@10"
    valid_mode: str = "full"  # or uniN or popN, whose figures are among sampled items
    test_mode: str = "full"
    breakdowns: Breakdowns = field(default_factory=dict)
    hardware: dict[str, Any] = field(default_factory=dict)  # processor, threads and processes

    def best_rule(self, ranking: str) -> str | None:
        """The rule that did best on the test, which is the hardest one to be compared with."""
        metric, rules = self.valid_metric, self.references.items()
        scores = {name: oriented(metric, rule[ranking][metric]) for name, rule in rules}
        return max(scores, key=scores.__getitem__, default=None)

    @property
    def label(self) -> str:
        return f"{self.model} ({self.preset})" if self.preset else self.model

    def save(self) -> None:
        metadata = asdict(self)
        write_json(metadata.pop("output_dir") / FILE, metadata)

    @classmethod
    def load(cls, output_dir: str | Path) -> "Result":
        path = Path(output_dir) / FILE
        try:
            return cls(Path(output_dir), **json.loads(path.read_bytes()))
        except FileNotFoundError:
            raise InputError(f"there is no finished run in {output_dir}") from None
        except (ValueError, TypeError):
            raise InputError(f"{path} is damaged, or from a newer recbole-ext") from None

    def _repr_html_(self) -> str:
        return score_page(self, self._marked(self.label, "test"), self._title(), self._footer())

    def _title(self) -> str:
        return (
            f"{self.label} on {self.dataset}, k={self.target_len}, split={self.split}: "
            f"{self.users:,} users, {self.items:,} items, "
            f"{self.seconds['total']:,.0f} s on {self.device}"
        )

    def __str__(self) -> str:
        # Sampled figures are never in one table with full ones.
        parts = [["valid", "test"]] if self.valid_mode == self.test_mode else [["valid"], ["test"]]
        tables = [table(each) for each in parts for table in (self._table, self._recbole_table)]
        return "\n\n".join(
            filter(None, [self._title(), *tables, self._chain_table(), self._footer()])
        )

    def _marked(self, name: str, part: str) -> str:
        mode = getattr(self, f"{part}_mode")
        return name if mode == "full" else f"{name} ({mode})"

    def _recbole_table(self, parts: list[str]) -> str:
        columns = {
            self._marked(f"{part} {ranking}", part): metrics
            for part in parts
            for ranking, metrics in getattr(self, part).items()
            if metrics
        }
        keys: Metrics = next(iter(columns.values()), {})
        names = [key for key in keys if key.partition("@")[0] in RECBOLE_METRICS]
        rows = [[name, *(f"{each[name]:.4f}" for each in columns.values())] for name in names]
        return tabulate(rows, ["RecBole's", *columns], disable_numparse=True) if rows else ""

    def _footer(self) -> str:
        seen = "leave out" if self.choices["ranking"] == "unseen" else "also list"
        lines = [f"recommend will {seen} items already bought, which did better on validation"]
        if choices := [f"{key}={value}" for key, value in self.choices.items() if key != "ranking"]:
            lines.append(f"Chosen on validation: {', '.join(choices)}")
        learnt = "has learnt every event"
        if self.saved_model != "all events":
            learnt = "lacks the held-out events; refit=true saves one that has them"
        return "\n".join([*lines, f"Saved in {self.output_dir}. The model {learnt}"])

    def _chain_table(self) -> str:
        names = [key for key in self.test["all"] if key.startswith("chain_") and self.users]
        rows = [
            [name, *(f"{metrics[name]:.4f}" for metrics in self.test.values())] for name in names
        ]
        return tabulate(rows, ["test", *self.test], disable_numparse=True) if rows else ""

    def _table(self, parts: list[str]) -> str:
        names = [key[1:] for key in self.valid["all"] if re.match("m(hr|ndcg)@", key)]
        views = {self.label: "m"}
        if self.target_len > 1:
            views = {"mean (M)": "m", "geometric (S)": "s"}
            views |= {f"step {n}": f"step{n}_" for n in range(1, self.target_len + 1)}
        rows = []

        def add(split: str, ranking: str, label: str, metrics: Metrics, prefix: str) -> None:
            if split in parts and metrics:
                rows.append([split, ranking, label, *(f"{metrics[prefix + n]:.4f}" for n in names)])

        for ranking, metrics in self.valid.items():
            add("valid", ranking, next(iter(views)), metrics, "m")
        for ranking, metrics in self.test.items():
            for label, prefix in views.items():
                add("test", ranking, label, metrics, prefix)
            for name, rule in self.references.items():
                if name == self.best_rule(ranking):
                    add("test", ranking, f"{name} (best rule)", rule[ranking], "m")
                elif self.split == "date":
                    add("test", ranking, f"{name} (rule)", rule[ranking], "m")
        for name, group in self.groups.items():
            if group["count"]:
                label = f"{group['count']:,} {GROUP_LABELS.get(name, name)}"
                add("test", "all", label, group["all"], "m")
        for name, metrics in self.test_by_novelty.items():
            add("test", "all", f"{metrics['share']:.0%} {name.replace('_', ' ')}", metrics, "")
        headers = [
            "split",
            "ranking",
            "",
            *(self._marked(name.upper(), parts[0]) for name in names),
        ]
        return str(tabulate(rows, headers, disable_numparse=True)) if rows else ""
