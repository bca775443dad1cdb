"""The routes, and the server that `serve` runs."""

import asyncio
import json
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recbole_ext import limits
from recbole_ext.errors import InputError
from recbole_ext.runs.saved_model import model_folder
from recbole_ext.serving.http import messages
from recbole_ext.serving.http.batching import Batcher
from recbole_ext.serving.http.live_model import LiveModel
from recbole_ext.serving.http.messages import BadField

log = logging.getLogger(__name__)

_LISTED_ERRORS = 10


def serve(model_dir: Path, host: str, port: int, model: type | str | None, use_gpu: bool) -> None:
    """Answer requests until the process is interrupted. Port 0 takes any free port."""
    if not 0 <= port < 1 << 16:
        raise InputError(f"--port is a number from 0 to 65535, not {port}")
    app = create_app(LiveModel(model_folder(model_dir), model, use_gpu))
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {name}:{port}: {error.strerror}") from None
    for module in ("recommender", "requests", "tables"):  # They would warn of every unknown id.
        logging.getLogger(f"recbole_ext.serving.{module}").setLevel(logging.ERROR)
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        log.info(f"ready at http://{name}:{listener.getsockname()[1]}")
        config = uvicorn.Config(app, log_level="warning", access_log=False)
        uvicorn.Server(config).run([listener])


def create_app(live: LiveModel) -> FastAPI:
    @asynccontextmanager
    async def following(_: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(live.follow())
        yield
        task.cancel()

    app = FastAPI(title="recbole-ext", lifespan=following, redoc_url=None)
    app.add_middleware(_BodyLimit)
    app.add_exception_handler(RequestValidationError, _invalid_request)
    app.add_exception_handler(BadField, _bad_field)
    app.add_exception_handler(400, _undecodable_body)
    batcher = Batcher(lambda: live.recommender)

    @app.post("/recommend", response_model=messages.Recommendations)
    async def recommend(request: messages.RecommendRequest) -> Response:
        """A list for each step after this history. An empty history gets what sells now."""
        return _json({"items": await batcher.recommend(request)})

    @app.get("/similar/{item_id:path}", response_model=messages.SimilarList)
    async def similar(
        item_id: str,
        topk: Annotated[int, Query(ge=1, le=limits.TOPK)] = 10,
        allowed: Annotated[list[str] | None, Query()] = None,
        blocked: Annotated[list[str] | None, Query()] = None,
    ) -> Response:
        """Items like this one, in text and in use."""
        try:
            found = live.recommender.similar_items([item_id], topk, allowed, blocked)
        except InputError as error:
            named = [name for name in ("allowed", "blocked") if name in str(error)]
            raise BadField(named[0] if named else "item_id", error) from None
        if found.attrs["unknown_items"] or not item_id.strip():
            return _json(_detail(["item_id"], "the item is not in the catalogue"), 404)
        return _json({"items": found.to_dict("records")})

    @app.get("/health")
    async def health() -> messages.Health:
        saved = live.recommender.saved
        name, items = saved.settings.model, saved.catalogue.n_items - 1
        return messages.Health(status="ok", model=name, items=items, version=live.version)

    return app


class _BodyLimit:
    """Stops reading a body as soon as it is too large."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > limits.REQUEST_BYTES:
                reason = f"the body is over {limits.REQUEST_BYTES:,} bytes"
                raise HTTPException(413, _detail(["body"], reason)["detail"])
            return message

        await self._app(scope, counted, send)


async def _invalid_request(_: Request, error: Exception) -> Response:
    """Unlike FastAPI's own, it does not repeat the input, which may be large or no valid JSON."""
    assert isinstance(error, RequestValidationError)
    if isinstance(error.body, bytes):  # FastAPI parses a body only if its header says JSON.
        return _json(_detail(["body"], "send the header Content-Type: application/json"), 422)
    errors = error.errors()[:_LISTED_ERRORS]
    return _json({"detail": [{"loc": each["loc"], "msg": each["msg"]} for each in errors]}, 422)


async def _bad_field(_: Request, error: Exception) -> Response:
    assert isinstance(error, BadField)
    return _json(_detail([error.field], str(error)), 422)


async def _undecodable_body(_: Request, error: Exception) -> Response:
    return _json(_detail(["body"], "the body is not JSON in UTF-8"), 422)


def _detail(location: list[str], message: str) -> dict[str, Any]:
    return {"detail": [{"loc": location, "msg": message}]}


def _json(content: dict[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")
