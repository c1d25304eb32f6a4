import pytest
from typer.testing import CliRunner

from backscroll.cli.app import app


@pytest.mark.parametrize("command", [[], ["sync"], ["hermes", "install"]])
def test_a_flag_is_shown_without_a_value(command):
    shown = CliRunner().invoke(app, [*command, "--help"]).output
    assert "--help" in shown and "<path>" in shown
    assert "bool" not in shown
