"""`labelsieve serve`."""

import os
import signal
from typing import Annotated, Literal

import typer

from labelsieve.cli import options
from labelsieve.errors import InputError

app = typer.Typer()
Address = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Where that service runs, for `quality` and `trainer`."),
]


@app.command()
def serve(
    service: Annotated[
        Literal["clip", "similarity", "screening", "quality", "trainer", "all"],
        typer.Argument(
            metavar="SERVICE", help="clip, similarity, screening, quality, trainer or all."
        ),
    ],
    host: Annotated[
        str | None, typer.Option(help="Default: 127.0.0.1. Any other needs TLS and a token.")
    ] = None,
    port: Annotated[int | None, typer.Option(help="Default: 50051. 0 takes a free one.")] = None,
    metrics_port: Annotated[int | None, typer.Option(help="Serve Prometheus metrics.")] = None,
    model: options.Model = None,
    verifier: options.Verifier = None,
    clip: Address = None,
    similarity: Address = None,
    screening: Address = None,
    trainer: Address = None,
) -> None:
    """Run one service, or all of them, until stopped."""
    # Imports take seconds, and a container's first process ignores a signal without a handler.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    from labelsieve.rpc.logs import log_as_json
    from labelsieve.settings import load_settings
    from labelsieve.stack import ALL_ROLES, assemble, limit_threads

    roles = {"clip": clip, "similarity": similarity, "screening": screening, "trainer": trainer}
    addresses = {f"{role}_address": address for role, address in roles.items()}
    settings = load_settings(
        host=host, port=port, metrics_port=metrics_port, model=model, verifier=verifier, **addresses
    )
    # LABELSIEVE_SERVER is for clients. A front door that followed it could be calling itself.
    if service != "trainer":
        settings = settings.model_copy(update={"server": None})
    if service == "similarity" and settings.verifier == "none":
        raise InputError("the similarity service needs a model: give --verifier siglip2,dinov2")
    log_as_json()
    limit_threads()
    with assemble(settings, ALL_ROLES if service == "all" else [service]) as (server, _):
        server.listen()
        server.run()
    os._exit(0)  # Python would wait for the threads of an unfinished warm-up or call.
