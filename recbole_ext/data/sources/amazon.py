"""Atomic files from the 5-core reviews and the metadata of the 2014 Amazon product data."""

import ast
import gzip
import html
import http.client
import json
import logging
import os
import re
import urllib.request
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tqdm import tqdm

from recbole_ext.data.atomic import write_table
from recbole_ext.errors import InputError

log = logging.getLogger(__name__)

Row = tuple[str, ...]

PUBLISHER = "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles"
MIRROR_VARIABLE = "RECBOLE_EXT_AMAZON_URL"
_LINE_BYTES = 16 << 20
_INTER = ("user_id:token", "item_id:token", "rating:float", "timestamp:float")
_ITEM = ("item_id:token", "title:token_seq", "brand:token", "categories:token_seq", "price:float")
_ASIN = re.compile(rb"""['"]asin['"]: *u?['"]([^'"]+)""")


def raw_names(category: str) -> tuple[str, str]:
    """The publisher's names for the reviews and the metadata."""
    return f"reviews_{category}_5.json.gz", f"meta_{category}.json.gz"


def convert_amazon(category: str, folder: Path, show_progress: bool) -> None:
    """Write the atomic files into `folder`. A raw file that is not there streams from the web."""
    reviews, metadata = raw_names(category)
    inter, item = (folder / f"{folder.name}.{suffix}" for suffix in ("inter", "item"))
    address = (os.environ.get(MIRROR_VARIABLE) or PUBLISHER).rstrip("/")

    def read(name: str, parse: Callable[[bytes], Row | None]) -> list[Row]:
        source = find_raw(folder, name) or f"{address}/{name}"
        try:
            return _parse_lines(source, parse, show_progress)
        except (OSError, EOFError, ValueError, http.client.HTTPException, zlib.error) as error:
            raise InputError(
                f"could not read {source} ({error}). Get {address}/{reviews} and "
                f"{address}/{metadata}, put both in {folder.absolute()}, gzipped or not, and run "
                f"again; or set {MIRROR_VARIABLE} to the address of a mirror"
            ) from None

    events = read(reviews, _event)
    if not item.exists():
        reviewed = {event[1].encode() for event in events}
        items = read(metadata, lambda line: _item(line, reviewed))
        _write(item, _ITEM, list({row[0]: row for row in items}.values()))
    _write(inter, _INTER, events)  # Last, because it marks the dataset as present.


def find_raw(folder: Path, name: str) -> Path | None:
    return next(filter(Path.is_file, (folder / name, folder / name.removesuffix(".gz"))), None)


def _parse_lines(source: Path | str, parse: Callable[[bytes], Row | None], show: bool) -> list[Row]:
    rows = []
    for number, line in enumerate(_lines(source, show), start=1):
        if len(line) == _LINE_BYTES:
            raise ValueError(f"line {number:,} is longer than {_LINE_BYTES >> 20} MiB")
        try:
            if line.strip() and (row := parse(line)):
                rows.append(row)
        except (ValueError, SyntaxError, LookupError, TypeError, RecursionError, MemoryError):
            raise ValueError(f"line {number:,} is not in the publisher's layout") from None
    if not rows:
        raise ValueError("it holds nothing about this dataset")
    return rows


def _lines(source: Path | str, show: bool) -> Iterator[bytes]:
    log.info(f"{'reading' if isinstance(source, Path) else 'downloading'} {source}")
    with ExitStack() as stack:
        file: Any
        size: int | None
        if isinstance(source, Path):
            file, size = stack.enter_context(source.open("rb")), source.stat().st_size
        else:
            file = stack.enter_context(urllib.request.urlopen(source, timeout=60))
            size = getattr(file, "length", None)
        gzipped = str(source).endswith(".gz")
        file = stack.enter_context(
            tqdm.wrapattr(
                file,
                "read",
                total=size,
                desc=Path(source).name,
                disable=None if show and gzipped else True,
            )
        )
        text = gzip.GzipFile(fileobj=file, mode="rb") if gzipped else file
        yield from iter(lambda: text.readline(_LINE_BYTES), b"")


def _event(line: bytes) -> Row:
    review = json.loads(line)
    rating, time = float(review["overall"]), int(review["unixReviewTime"])
    return str(review["reviewerID"]), str(review["asin"]), str(rating), str(time)


def _item(line: bytes, reviewed: set[bytes]) -> Row | None:
    """`salesRank` and `related` record later behavior, so they are left out."""
    # Nearly all lines are about other items, and parsing one costs far more than this search.
    if (named := _ASIN.findall(line)) and reviewed.isdisjoint(named):
        return None
    item = ast.literal_eval(line.decode("utf-8-sig").strip())  # The lines are Python, not JSON.
    asin = str(item["asin"])
    paths = " | ".join(" > ".join(path) for path in item.get("categories") or [])
    text = (_clean(value) for value in (item.get("title"), item.get("brand"), paths))
    price = item.get("price")
    return asin, *text, str(price) if isinstance(price, int | float) else ""


def _clean(value: object) -> str:
    text = html.unescape(str(value or "")).encode(errors="replace").decode()
    return " ".join(text.split()).replace('"', "''")


def _write(path: Path, header: tuple[str, ...], rows: list[Row]) -> None:
    write_table(path, dict(zip(header, map(list, zip(*rows, strict=True)), strict=True)))
