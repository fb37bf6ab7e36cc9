"""The `labelsieve` command."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from labelsieve.atomic import check_folder
from labelsieve.cli import (
    console,
    controller,
    demo,
    embed,
    export,
    review,
    scan,
    serve,
    tune,
    tuned,
)
from labelsieve.errors import LabelsieveError

_INTERRUPTED = 130


class _BareFlags:
    """Keeps typer's help from showing `<bool>` after a flag, which takes no value."""

    def get_params(self, context: Any) -> Any:
        params = super().get_params(context)  # type: ignore[misc]
        for param in params:
            if getattr(param, "is_flag", False):
                param.metavar = ""
        return params


class _Command(_BareFlags, TyperCommand):
    pass


class _Group(_BareFlags, TyperGroup):
    pass


app = typer.Typer(
    cls=_Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for _commands in (demo, scan, embed, review, export, tune, tuned, serve, controller):
    for _command in _commands.app.registered_commands:
        _command.cls = _Command
    app.add_typer(_commands.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"labelsieve {version('labelsieve')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find and fix the wrong labels in an image data set, and tune CLIP despite the rest."""
    console.log_to_console()


def main() -> None:
    """Run a command. A failure that the user can act on is one line, and never a traceback."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # A search of all objects for cycles finds few among what imports make, and none that matter at
    # the exit. With torch loaded, those searches take over a second.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
    try:
        _run()
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            # The command has cleaned up. Python would now wait for a private server's threads,
            # which may be minutes into a download.
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise
    except LabelsieveError as error:
        _fail(str(error), error.exit_status)
    except OSError as error:
        _fail(f"{error.strerror}: {error.filename}" if error.filename else str(error), 1)


def _run() -> None:
    try:
        app()
    except (NotADirectoryError, FileExistsError) as error:
        check_folder(Path(os.fsdecode(error.filename or "")))
        raise


def _fail(message: str, status: int) -> None:
    print("error:", " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(status)
