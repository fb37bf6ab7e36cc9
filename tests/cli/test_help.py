"""The help of every command."""

import pytest
import typer
from typer.testing import CliRunner

from labelsieve.cli.main import app


@pytest.mark.parametrize("command", ["", *typer.main.get_command(app).commands])
def test_a_flag_is_shown_without_a_value(command):
    shown = CliRunner().invoke(app, [*command.split(), "--help"]).output
    assert "Show this" in shown
    assert "bool" not in shown.lower()
