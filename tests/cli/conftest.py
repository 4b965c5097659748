import pytest
from patches import patch_model

from findling.cli.main import app


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs a command line in this process, with a model of patches, and returns what it printed."""
    monkeypatch.setattr("os.environ", {})

    def run(line, classes=()):
        monkeypatch.setattr(
            "findling.workflow.model.loading.load", lambda path: patch_model(*classes)
        )
        app(line.split(), result_action="return_value", exit_on_error=False)
        return capsys.readouterr().out

    return run
