"""`evaluate`: a saved model on later events, by the protocol of the split by date."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recbole_ext.data.blocks import stable_order
from recbole_ext.data.clock import Clock
from recbole_ext.data.dataset import sequences_of
from recbole_ext.data.splits.base import ItemCounts, Queries, Split, TrainingData
from recbole_ext.data.splits.by_date import period_queries
from recbole_ext.data.training_facts import target_counts
from recbole_ext.errors import InputError
from recbole_ext.evaluation.evaluator import by_group, evaluate_rankings
from recbole_ext.evaluation.metrics import Metrics
from recbole_ext.runs.kept_events import TRAINED, UNSEEN, KeptEvents
from recbole_ext.runs.references import score_rules
from recbole_ext.runs.saved_model import SavedModel
from recbole_ext.runs.score_table import score_page, score_table
from recbole_ext.serving.later_events import Logs, catalogue_with, filters_of, join_later

_BEFORE_VALIDATION = 8 / 9  # of the events before the test, as with the split's default shares


class NothingToScore(InputError):
    """The events are sound, but hold no new target, as after a day without orders."""


@dataclass
class Scores:
    """`test`, `groups` and `references` are as in a run's `Result`."""

    model: str
    users: int
    later_events: int  # the given events from which the targets were drawn
    seen_events: int  # those that the model has seen
    late_events: int  # those that it has not seen, but that are no later than its last event
    test: dict[str, Metrics]
    coverage: dict[str, float]
    groups: dict[str, dict[str, Any]]
    references: dict[str, dict[str, Metrics]]

    def __str__(self) -> str:
        parts = [self._title(), score_table(self, self.model), self._footer()]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        return score_page(self, self.model, self._title(), self._footer())

    def _title(self) -> str:
        return f"{self.model} on {self.later_events:,} later events: {self.users:,} users"

    def _footer(self) -> str:
        return _unscored(self.seen_events, self.late_events)


def score_later(saved: SavedModel, earlier: KeptEvents, logs: Logs) -> Scores:
    settings, catalogue = saved.settings, saved.catalogue
    kept, is_given, order = join_later(saved, earlier, logs)
    events = kept.events
    assert events.times
    trained = events[order[kept.uses[order] == TRAINED]]
    own = catalogue_with(catalogue, trained)
    known = TrainingData(own, sequences_of(trained, own))

    # The model knows what followed an event that arrives late, so that is only history.
    clock, is_seen = Clock.of(known.events), kept.uses != UNSEEN
    is_late = ~is_seen & (events.times.values <= clock.end) & (clock.origin is None)
    seen, late = int((is_given & is_seen).sum()), int((is_given & is_late).sum())
    order = filters_of(events, settings).apply_without_hindsight(order)
    asked, is_later = events[order], (is_given & ~is_seen & ~is_late)[order]
    if not (is_later & asked.has_behavior(catalogue.target_name)).any():
        kind = f"{catalogue.target_name} event" if catalogue.target_behavior else "event"
        reason = f"Nothing to score: no {kind} is later than the model's own events"
        raise NothingToScore(". ".join(filter(None, [reason, _unscored(seen, late)])))

    ids = catalogue_with(own, asked)
    in_period = is_later[stable_order(asked.users.numbered(ids.users))]
    queries = period_queries(
        sequences_of(asked, ids), in_period, settings.target_len, catalogue, "the log"
    )
    counts = target_counts(known.events, own.n_items, settings)[: catalogue.n_items]
    queries = replace(queries, item_counts=ItemCounts(counts, np.arange(len(counts))))
    test = evaluate_rankings(saved.stages, queries)
    return Scores(
        settings.model,
        len(queries),
        int(is_later.sum()),
        seen,
        late,
        {ranking: found.metrics for ranking, found in test.items()},
        {ranking: found.coverage for ranking, found in test.items()},
        by_group(test, queries, settings.topk),
        score_rules(settings, _split_for_rules(known, queries)),
    )


def _split_for_rules(known: TrainingData, test: Queries) -> Split:
    """The rules count what the model was trained on, and make their choices on the end of that."""
    catalogue, events = known
    times = np.sort(events.times[events.is_target])
    in_valid = events.times >= times[int(_BEFORE_VALIDATION * len(times))]
    rows, positions = events.events()
    train = events.gather(rows[~in_valid], positions[~in_valid])
    valid = period_queries(events, in_valid, test.targets.shape[1], catalogue, "the earlier log")
    return Split(catalogue, train, valid, test, known, known)


def _unscored(seen: int, late: int) -> str:
    counts = {"that the model has seen": seen, "dated before its last one": late}
    parts = [f"{count:,} events {which}" for which, count in counts.items() if count]
    return f"Used only as history: {', and '.join(parts)}" if parts else ""
