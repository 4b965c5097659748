import json
from pathlib import Path

import pytest

from findling.cli.commands.info import info


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("*.findling")), ids=lambda p: p.stem
)
def test_info_describes_every_stored_model(path, capsys):
    info(path, json=True)
    summary = json.loads(capsys.readouterr().out)
    info(path)
    text = capsys.readouterr().out
    assert f"Method: {summary['method']}" in text
    assert ("has no verdict" in text) == (summary["verdict"] is None)
