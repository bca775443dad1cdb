"""The metrics that a table shows: their keys in a result, and their headings."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from recbole_ext.errors import InputError
from recbole_ext.evaluation.recbole_metrics import OF_LISTS, OF_RANKS
from recbole_ext.settings.types import RECBOLE_METRICS

# With one target a step, these metrics of RecBole's are ours under another name.
_SAME_AS = {"recall": "hr", "hit": "hr", "ndcg": "ndcg", "hr": "hr"}
_HEADINGS = OF_RANKS | OF_LISTS
_NAME = re.compile(rf"(|m|s|step[1-9]\d*_)(hr|{'|'.join(RECBOLE_METRICS)})@([1-9]\d*)")


@dataclass(frozen=True)
class Column:
    metric: str
    cutoff: int
    over: str = "m"  # the steps' mean `m`, their geometric mean `s`, or one step, as `step2_`

    @classmethod
    def of(cls, name: object) -> "Column":
        match = _NAME.fullmatch(str(name).strip().lower())
        if not match or (match[1] == "s" and match[2] not in _SAME_AS):
            raise InputError(
                "columns holds metrics with their cut-offs, as HR@5, SNDCG@10, step2_HR@10 or "
                f"MRR@10; not {name!r}"
            )
        return cls(match[2], int(match[3]), match[1] or "m")

    @property
    def key(self) -> str:
        if self.metric in _SAME_AS:
            return f"{self.over}{_SAME_AS[self.metric]}@{self.cutoff}"
        return f"{self.over.removeprefix('m')}{self.metric}@{self.cutoff}"

    @property
    def pooled_key(self) -> str:
        """Its key among a breakdown's figures."""
        return f"{_SAME_AS.get(self.metric, self.metric)}@{self.cutoff}"

    def heading(self, k: int) -> str:
        """With one step, MHR@10 is plain HR@10."""
        name = f"{_HEADINGS.get(self.metric, self.metric.upper())}@{self.cutoff}"
        if self.over.startswith("step"):
            return f"{_ordinal(int(self.over[4:-1]))}_{name}"
        is_ours = self.metric in ("hr", "ndcg")
        return self.over.upper() + name if self.over == "s" or (k > 1 and is_ours) else name

    def check(self, topk: Collection[int], metrics: Collection[str], k: int) -> None:
        """Refuse a column that runs with these settings do not fill."""
        needs = [f"{self.cutoff} in topk"] if self.cutoff not in topk else []
        if self.metric not in (*_SAME_AS, "mrr", *metrics):
            needs.append(f"{self.metric} in metrics")
        if self.over.startswith("step") and int(self.over[4:-1]) > k:
            needs.append(f"a target_len of {self.over[4:-1]} or more")
        if needs:
            raise InputError(f"the column {self.heading(1)} needs runs with {' and '.join(needs)}")


def default_columns(cutoff: int, metrics: Iterable[str]) -> list[Column]:
    """HR, NDCG, and any other of RecBole's metrics that the runs have."""
    others = [metric for metric in metrics if metric not in _SAME_AS]
    return [Column(metric, cutoff) for metric in ("hr", "ndcg", *others)]


def _ordinal(number: int) -> str:
    endings = {} if number // 10 == 1 else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{endings.get(number % 10, 'th')}"
