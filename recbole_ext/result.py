"""What a run found: `result.json`, and the table that the run prints."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tabulate import tabulate

from recbole_ext.errors import InputError
from recbole_ext.files import write_json

Metrics = dict[str, float]
FILE = "result.json"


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

    @property
    def label(self) -> str:
        return f"{self.model} ({self.preset})" if self.preset else self.model

    def save(self) -> None:
        facts = asdict(self)
        write_json(facts.pop("output_dir") / FILE, facts)

    @classmethod
    def load(cls, output_dir: str | Path) -> "Result":
        path = Path(output_dir) / FILE
        try:
            return cls(Path(output_dir), **json.loads(path.read_bytes()))
        except FileNotFoundError:
            raise InputError(f"there is no finished run in {output_dir}") from None
        except (ValueError, TypeError):
            raise InputError(f"{path} is damaged, or from a newer recbole-ext") from None

    def __str__(self) -> str:
        title = (
            f"{self.label} on {self.dataset}, k={self.target_len}: {self.users:,} users, "
            f"{self.items:,} items, {self.seconds['total']:,.0f} s on {self.device}"
        )
        choices = ", ".join(f"{key}={value}" for key, value in self.choices.items())
        footer = f"Chosen on validation: {choices}\nSaved in {self.output_dir}"
        return "\n\n".join(filter(None, [title, self._table(), self._chain_table(), footer]))

    def _chain_table(self) -> str:
        names = [key for key in self.test["all"] if key.startswith("chain_")]
        rows = [
            [name, *(f"{metrics[name]:.4f}" for metrics in self.test.values())] for name in names
        ]
        return tabulate(rows, ["test", *self.test], disable_numparse=True) if rows else ""

    def _table(self) -> str:
        names = [key[1:] for key in self.test["all"] if key.startswith("m")]
        views = {"": "m"}
        if self.target_len > 1:
            views = {"mean (M)": "m", "geometric (S)": "s"}
            views |= {f"step {n}": f"step{n}_" for n in range(1, self.target_len + 1)}
        rows = []

        def add(split: str, ranking: str, label: str, metrics: Metrics, prefix: str) -> None:
            rows.append([split, ranking, label, *(f"{metrics[prefix + n]:.4f}" for n in names)])

        for ranking, metrics in self.valid.items():
            add("valid", ranking, next(iter(views)), metrics, "m")
        for ranking, metrics in self.test.items():
            for label, prefix in views.items():
                add("test", ranking, label, metrics, prefix)
            for name, reference in self.references.items():
                add("test", ranking, f"{name} (rule)", reference[ranking], "m")
        for name, metrics in self.test_by_novelty.items():
            add("test", "all", f"{metrics['share']:.0%} {name.replace('_', ' ')}", metrics, "")
        headers = ["split", "ranking", "", *(name.upper() for name in names)]
        if not any(row[2] for row in rows):
            headers, *rows = ([*row[:2], *row[3:]] for row in (headers, *rows))
        return str(tabulate(rows, headers, disable_numparse=True))
