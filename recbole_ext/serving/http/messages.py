"""What the service takes and gives, as JSON."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from recbole_ext import limits


def _number_as_text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


Text = Annotated[
    str,
    Field(min_length=1, max_length=limits.REQUEST_TEXT, pattern=r"\S"),
    BeforeValidator(_number_as_text),
]
Ids = Annotated[list[Text], Field(max_length=limits.REQUEST_IDS)]


class BadField(Exception):
    """A request that is well formed, but that this model cannot answer."""

    def __init__(self, field: str, message: object) -> None:
        super().__init__(str(message))
        self.field = field


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Event(_Body):
    item_id: Text
    behavior: Text | None = None
    timestamp: Text | None = Field(None, description="A Unix time or an ISO date")


class RecommendRequest(_Body):
    history: list[Event] = Field(
        max_length=limits.REQUEST_EVENTS, description="Oldest first, unless it has timestamps"
    )
    topk: int = Field(10, ge=1, le=limits.TOPK)
    exclude_seen: bool | None = Field(None, description="By default, the better on validation")
    allowed: Ids | None = None
    blocked: Ids | None = None
    at: Text | None = Field(None, description="When the list will be shown")
    user_id: Text | None = Field(None, description="For a model with a vector for each user")


class Recommended(BaseModel):
    item_id: str
    step: int
    rank: int
    score: float
    source: str


class Recommendations(BaseModel):
    items: list[Recommended]


class Similar(BaseModel):
    item_id: str
    rank: int
    similar_id: str
    score: float


class SimilarList(BaseModel):
    items: list[Similar]


class Health(BaseModel):
    status: str
    model: str
    items: int
    version: int = Field(description="1 at the start, and one more with each reload")
