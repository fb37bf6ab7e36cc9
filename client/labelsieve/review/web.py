"""The review page's server. It listens on loopback, and every request needs its token."""

import re
import secrets
import signal
import socket
from collections.abc import Awaitable, Callable
from typing import Annotated, TypeVar

import uvicorn
from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from labelsieve.artifacts.answers import KEY_PATTERN, Action, Answer
from labelsieve.errors import InputError, LabelsieveError
from labelsieve.pages import data_name, templates
from labelsieve.review.live import LiveReview
from labelsieve.review.views import GRID, View
from labelsieve.review.wording import spoken

HOST = "127.0.0.1"
_BODY_BYTES = 1 << 20
_TEMPLATES = templates("labelsieve.review")
_POLICY = (
    "default-src 'none'; img-src 'self' data:; connect-src 'self'; frame-ancestors 'none'; "
    "base-uri 'none'; form-action 'none'; style-src 'nonce-{0}'; script-src 'nonce-{0}'"
)
Body = TypeVar("Body", bound=BaseModel)
Endpoint = Callable[[Request], Awaitable[Response]]


class _Held(BaseModel):
    held: list[Annotated[str, Field(pattern=KEY_PATTERN)]] = Field(max_length=GRID)


class _Class(BaseModel):
    label: str


class _Sent(BaseModel):
    id: str = Field(min_length=8, max_length=64)
    answers: list[Answer] = Field([], max_length=GRID)
    undoes: str | None = Field(None, max_length=64)


class ReviewPage:
    """The page's endpoints, over a session."""

    def __init__(self, session: LiveReview) -> None:
        self.token = secrets.token_urlsafe(24)
        self._session = session
        self.app = Starlette(
            routes=[
                Route("/", self._guarded(self._page)),
                Route("/image/{key}", self._guarded(self._image)),
                Route("/queue", self._api(_Held, self._queue), methods=["POST"]),
                Route("/grid", self._api(_Class, self._grid), methods=["POST"]),
                Route("/answer", self._api(_Sent, self._answer), methods=["POST"]),
            ]
        )

    def _guarded(self, endpoint: Endpoint) -> Endpoint:
        async def guarded(request: Request) -> Response:
            offered = request.query_params.get("token", "")
            try:
                if secrets.compare_digest(offered.encode(), self.token.encode()):
                    response = await endpoint(request)
                else:
                    advice = "Open the whole address that `labelsieve review` printed last."
                    response = PlainTextResponse(advice, 403)
            except LabelsieveError as error:
                response = PlainTextResponse(str(error), 400 if error.exit_status == 2 else 503)
            response.headers.setdefault("Cache-Control", "no-store")
            response.headers["Referrer-Policy"] = "no-referrer"
            response.headers["X-Content-Type-Options"] = "nosniff"
            return response

        return guarded

    def _api(self, kind: type[Body], handle: Callable[[Body], object]) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            body = b""
            async for chunk in request.stream():
                if len(body := body + chunk) > _BODY_BYTES:
                    raise InputError(f"a request may have up to {_BODY_BYTES:,} bytes")
            try:
                parsed = kind.model_validate_json(body)
            except ValidationError as error:
                raise InputError(f"bad request: {error.errors()[0]['msg']}") from None
            return JSONResponse(await run_in_threadpool(handle, parsed))

        return self._guarded(endpoint)

    async def _page(self, request: Request) -> Response:
        run, nonce = self._session.fit.run, secrets.token_urlsafe(16)
        classes = [(spec.label, *spoken(spec)) for spec in run.evidence.classes.classes]
        page = _TEMPLATES.get_template("review.html").render(
            title=data_name(run), nonce=nonce, setup={"classes": classes, "scan": run.scan_id}
        )
        return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY.format(nonce)})

    async def _image(self, request: Request) -> Response:
        key, pictures = request.path_params["key"], self._session.fit.pictures
        is_key = re.fullmatch(KEY_PATTERN, key)
        image = await run_in_threadpool(pictures.get, int(key, 16)) if is_key else None
        if not image:
            return PlainTextResponse("This run has no such image.", 404)
        return Response(image, 200, {"Cache-Control": "private, max-age=86400"}, "image/jpeg")

    def _queue(self, body: _Held) -> object:
        return View(self._session).queue([int(key, 16) for key in body.held])

    def _grid(self, body: _Class) -> object:
        return View(self._session).grid(body.label)

    def _answer(self, body: _Sent) -> object:
        self._session.record(Action(id=body.id, answers=body.answers, undoes=body.undoes))
        return {"saved": body.id}


def listen(port: int) -> socket.socket:
    """A socket on loopback. Port 0 takes a free one."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port} ({error.strerror}): choose another --port, or none"
        ) from None
    # Connections inherit this. Without it, each reply's body waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def web_server(page: ReviewPage) -> uvicorn.Server:
    """A server that logs no request, as each has the token in its address."""
    config = uvicorn.Config(
        page.app,
        log_config=None,
        access_log=False,
        lifespan="off",
        timeout_keep_alive=600,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)


def serve_until_stopped(
    page: ReviewPage, listener: socket.socket, ready: Callable[[str], None]
) -> None:
    """Give `ready` the page's address, and return after Ctrl-C or SIGTERM."""
    server = web_server(page)
    # Once it has stopped, uvicorn passes the signal on to the handlers that it found.
    found = {
        stop: signal.signal(stop, server.handle_exit) for stop in (signal.SIGINT, signal.SIGTERM)
    }
    ready(f"http://{HOST}:{listener.getsockname()[1]}/?token={page.token}")
    server.run([listener])
    for stop, handler in found.items():
        signal.signal(stop, handler)
