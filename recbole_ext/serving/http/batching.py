"""Requests that arrive together are ranked together, and each gets what it would get alone."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from recbole_ext.data.coding import Coded
from recbole_ext.data.events import Events
from recbole_ext.data.requests import read_given_times
from recbole_ext.data.times import Times
from recbole_ext.data.values import BadValue, composed, parse_ids, texts
from recbole_ext.errors import InputError
from recbole_ext.serving.http.messages import BadField, RecommendRequest
from recbole_ext.serving.recommender import Recommender
from recbole_ext.serving.requests import number_events

Rows = list[dict[str, Any]]
_MOST_REQUESTS, _PAUSE = 64, 0.001


@dataclass(frozen=True)
class _Job:
    """A request's values are read alone, since what a column means depends on all of it."""

    request: RecommendRequest
    items: list[str]
    behaviors: list[str] | None
    times: Times | None
    at: Times | None
    answer: "asyncio.Future[Rows]"

    @property
    def kind(self) -> Hashable:
        """Jobs of one kind can share a batch."""
        asked = self.request
        filters = [ids if ids is None else tuple(ids) for ids in (asked.allowed, asked.blocked)]
        times = [each and each.dated for each in (self.times, self.at)]
        return asked.topk, asked.exclude_seen, self.behaviors is None, *filters, *times


class Batcher:
    """It ranks on the event loop: in a thread, each small tensor operation would await the GIL."""

    def __init__(self, current: Callable[[], Recommender]) -> None:
        self._current = current
        self._waiting: list[_Job] = []

    async def recommend(self, request: RecommendRequest) -> Rows:
        loop = asyncio.get_running_loop()
        self._waiting.append(job := _read(request, loop.create_future()))
        if len(self._waiting) == 1:
            loop.call_later(_PAUSE, self._flush, 1)
        return await job.answer

    def _flush(self, earlier: int) -> None:
        """Waits while requests keep coming."""
        if earlier < len(self._waiting) < _MOST_REQUESTS:
            asyncio.get_running_loop().call_later(_PAUSE, self._flush, len(self._waiting))
            return
        jobs, self._waiting, batches = self._waiting, [], defaultdict(list)
        for job in jobs:
            batches[job.kind].append(job)
        for batch in batches.values():
            _answer(self._current(), batch)


def _answer(recommender: Recommender, jobs: list[_Job]) -> None:
    """If a batch fails, each of its jobs is tried alone, so that only the faulty one does."""
    jobs = [job for job in jobs if not job.answer.done()]
    try:
        for job, rows in zip(jobs, _rank(recommender, jobs) if jobs else [], strict=True):
            job.answer.set_result(rows)
    except Exception as error:
        if len(jobs) == 1:
            jobs[0].answer.set_exception(error)
            return
        for job in jobs:
            _answer(recommender, [job])


def _rank(recommender: Recommender, jobs: list[_Job]) -> list[Rows]:
    saved, asked = recommender.saved, jobs[0].request
    known = set(saved.catalogue.behaviors.ids)
    if known and any(job.behaviors and known.isdisjoint(job.behaviors) for job in jobs):
        raise BadField("behavior", f"no behavior is among {', '.join(sorted(known))}")
    events, at = _events(jobs, bool(saved.settings.source_layout)), _joined([j.at for j in jobs])
    try:
        request = number_events(events, True, saved, at)
    except InputError as error:
        raise BadField("at" if str(error).startswith("at ") else "behavior", error) from None
    request = replace(request, names=pa.array(np.arange(len(jobs))))
    parts = recommender.lists(request, asked.topk, asked.exclude_seen, asked.allowed, asked.blocked)
    answers: list[Rows] = [[] for _ in jobs]
    try:
        for part in parts:
            for row in part.to_pylist():
                answers[row.pop("user_id")].append(row)
    except InputError as error:
        is_blocked = asked.allowed is None or str(error).startswith("in blocked")
        raise BadField("blocked" if is_blocked else "allowed", error) from None
    return answers


def _events(jobs: list[_Job], drops_duplicates: bool) -> Events:
    """As `read_histories` gives them."""
    owners = np.repeat(np.arange(len(jobs)), [len(job.items) for job in jobs])
    users = np.array([job.request.user_id or "" for job in jobs], dtype=object)
    items = Coded.of(texts(item for job in jobs for item in job.items))
    behaviors = None
    if jobs[0].behaviors is not None:
        behaviors = Coded.of(texts(name for job in jobs for name in job.behaviors or ()))
    events = Events(Coded(owners, users), items, behaviors, _joined([job.times for job in jobs]))
    if events.times and drops_duplicates:
        codes = [column.codes for column in (events.users, items, behaviors) if column]
        keys = np.stack([*codes, events.times.values.view(np.int64)], axis=1)
        events = events[np.sort(np.unique(keys, axis=0, return_index=True)[1])]
    return events[events.time_order()]


def _joined(parts: list[Times | None]) -> Times | None:
    values = [part.values for part in parts if part]
    return parts[0] and Times(np.concatenate(values), parts[0].dated)


def _read(request: RecommendRequest, answer: "asyncio.Future[Rows]") -> _Job:
    history = request.history
    behaviors = _column("behavior", [event.behavior for event in history])
    times = _column("timestamp", [event.timestamp for event in history])
    try:
        items = parse_ids(texts(event.item_id for event in history)).to_pylist()
    except BadValue as error:
        raise BadField("item_id", error) from None
    return _Job(
        request,
        items,
        behaviors and [composed(name.strip()) for name in behaviors],
        _times("timestamp", times) if times else None,
        _times("at", [request.at]) if request.at else None,
        answer,
    )


def _column(field: str, values: list[str | None]) -> list[str] | None:
    filled = [value for value in values if value]
    if 0 < len(filled) < len(values):
        raise BadField(field, f"either every event has a {field}, or none has")
    return filled or None


def _times(field: str, values: list[str]) -> Times:
    try:
        return read_given_times(values)
    except InputError as error:
        raise BadField(field, error) from None
