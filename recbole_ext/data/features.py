"""What a RecBole model may read beside ids: columns of users, items and training events."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from recbole_ext.data.vocabulary import Vocabulary

COLUMN = "column:"  # before the name of a file's column among those of `Histories`


@dataclass(frozen=True)
class Column:
    kind: str  # token, token_seq, float or float_seq
    values: np.ndarray  # [rows] or [rows, width]: numbers into `tokens`, or floats; NaN is missing
    tokens: Vocabulary | None = None

    def __getitem__(self, rows: np.ndarray | slice) -> "Column":
        return replace(self, values=self.values[rows])

    def described(self, earlier: "Column | None" = None) -> "Column":
        """Its type and the tokens in use, without rows. Earlier tokens keep their numbers."""
        tokens = self.tokens
        if tokens is not None:
            used = tokens.tokens[np.unique(self.values[self.values > 0])]
            tokens = ((earlier and earlier.tokens) or Vocabulary([])).extended(used)
        return Column(self.kind, self.values[:0].copy(), tokens)

    def numbered(self, tokens: Vocabulary | None) -> "Column":
        """The same values under another vocabulary."""
        if tokens is None or self.tokens is None:
            return self
        return Column(self.kind, tokens.numbers(self.tokens.tokens)[self.values], tokens)


Table = dict[str, Column]


@dataclass(frozen=True)
class Features:
    """Tables that are made on first use. Those that have been used are saved with the model."""

    readers: Mapping[str, Callable[[], Table]] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Table:
        if name not in self.tables:
            self.tables[name] = self.readers.get(name, dict)()
        return self.tables[name]

    def with_readers(self, **readers: Callable[[], Table]) -> "Features":
        kept = {name: table for name, table in self.tables.items() if name not in readers}
        return Features({**self.readers, **readers}, kept)

    def stored(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """As arrays and JSON."""
        arrays: dict[str, np.ndarray] = {}
        layout = {}
        for name, table in self.tables.items():
            arrays |= {f"{name}/{key}": column.values for key, column in table.items()}
            layout[name] = {key: [c.kind, c.tokens and c.tokens.ids] for key, c in table.items()}
        return arrays, layout

    @classmethod
    def from_stored(cls, arrays: Mapping[str, np.ndarray], layout: dict[str, Any]) -> "Features":
        tables = {
            name: {
                key: Column(kind, arrays[f"{name}/{key}"], None if ids is None else Vocabulary(ids))
                for key, (kind, ids) in table.items()
            }
            for name, table in layout.items()
        }
        return cls({}, tables)
