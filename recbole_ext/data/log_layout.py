"""How a user's log is laid out, as `convert` is told and as a dataset remembers it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from recbole_ext.data.atomic import Source, TextFile
from recbole_ext.data.delimited import DelimitedFile
from recbole_ext.data.formats import Dialect, Table, find_any, open_table
from recbole_ext.errors import InputError
from recbole_ext.settings import types
from recbole_ext.settings.types import Name

ROLES = ("user", "item", "time", "behavior", "rating")


def _split(value: Any) -> Any:
    return (
        [part.strip() for part in value.split(",") if part.strip()]
        if isinstance(value, str)
        else value
    )


Values = Annotated[tuple[Name, ...], BeforeValidator(_split)]
_Separator = Annotated[
    str,
    BeforeValidator(lambda text: str(text).replace("\\t", "\t")),
    Field(pattern=r"^[\t !#-~]+$"),
]


class LogLayout(BaseModel):
    """The flags of `convert` that say how to read a log. `source_layout` stores them."""

    model_config = ConfigDict(frozen=True, extra="forbid", **types.STRICTNESS)

    user: Name = "user_id"
    item: Name = "item_id"
    time: Name | None = "timestamp"
    behavior: Name | None = None
    rating: Name | None = None
    item_key: Name | None = None
    time_format: Name | None = None
    separator: _Separator | None = None
    encoding: types.Encoding = "utf-8"
    no_header: bool = False
    missing: Values = ()
    real_ids: Values = ()

    @classmethod
    def of(cls, values: dict[str, Any]) -> "LogLayout":
        if values.get("time") in ("null", "None", "~"):
            values = values | {"time": None}
        try:
            return cls(**values)
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            raise types.invalid(key, values[key], error) from None

    def flat(self) -> dict[str, str]:
        """The columns, and whatever else differs from the defaults, as text that `of` reads."""
        values = self.model_dump(include={"user", "item", "time"})
        values |= self.model_dump(exclude_defaults=True)
        return {k: ",".join(v) if isinstance(v, tuple) else str(v) for k, v in values.items()}

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.separator, self.encoding, self.no_header)

    @property
    def columns(self) -> dict[str, str]:
        return {role: name for role in ROLES if (name := getattr(self, role))}


@dataclass(frozen=True)
class LogFile:
    source: Source
    columns: dict[str, str]  # by role
    behavior: str | None = None  # of every event, in a file that has no such column
    from_paper: bool = False  # Such a log keeps its paper's split, and loses its stray times.


# Public logs that have no header: separator, columns, their one behavior, and `from_paper`.
_KNOWN_FILES = {
    "userbehavior": (",", ("user", "item", "category", "behavior", "time"), None, True),
    "yoochoose-clicks": (",", ("user", "time", "item", "category"), "click", True),
    "yoochoose-buys": (",", ("user", "time", "item", "price", "quantity"), "buy", True),
    "ratings": ("::", ("user", "item", "rating", "time"), None, False),
}


def open_known(table: Table) -> LogFile | None:
    """A public log, by its file name and first row."""
    if not isinstance(table, str | Path) or not (path := Path(table).expanduser()).is_file():
        return None
    if not (known := _KNOWN_FILES.get(path.name.partition(".")[0].lower())):
        return None
    separator, names, behavior, from_paper = known
    try:
        first = DelimitedFile(path, separator).header
    except InputError:  # Another format under the same name, such as ratings.parquet.
        return None
    if len(first) != len(names) or not first[1][:1].isdigit():
        return None
    source = TextFile(DelimitedFile(path, separator, names=names))
    return LogFile(source, {role: role for role in ROLES if role in names}, behavior, from_paper)


def open_events(table: Table, layout: LogLayout) -> LogFile:
    """A log for `convert`, which must have every column that the layout names."""
    if layout.columns == LogLayout().columns and (known := open_known(table)):
        return known
    hints = {"time": ", or take file order with --time=null"}
    needed = {
        f"name the right one with --{role}{hints.get(role, '')}": [name]
        for role, name in layout.columns.items()
    }
    source = open_table(table, needed, layout.dialect)
    names = {"behavior": "behavior"} | layout.columns
    found = {role: find_any(source, [name]) for role, name in names.items()}
    return LogFile(source, {role: name for role in ROLES if (name := found.get(role))})
