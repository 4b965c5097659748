import pytest
from label_files import write

from findling import FindlingError
from findling.core.settings import Settings, gather


class Choices(Settings):
    most_parts: int = 1
    cost: float = 1.0
    flip: bool = False
    channels: str = ""


def parse(folder, text, *assignments):
    def passed_on(**values):
        return Choices.parse(values)

    return passed_on(**gather(write(folder / "my.toml", text), assignments))


@pytest.mark.parametrize(
    "text",
    [
        'most_parts = 4\ncost = 0.5\nflip = true\nchannels = "0,1"',
        "\ufeff#\r\n\r\nMost-Parts = 4 # more\r\n  COST=0,5\r\nflip = True\r\nchannels = 0,1\r\n",
        "My settings\rmost_parts: 4\rcost;0,5\rflip true\rchannels\t0,1",
    ],
)
def test_spellings_of_a_file(tmp_path, text):
    assert parse(tmp_path, text) == Choices(most_parts=4, cost=0.5, flip=True, channels="0,1")


def test_assignments_override_the_file(tmp_path):
    assert parse(tmp_path, "cost = 2", "Cost=0,25").cost == 0.25
    with pytest.raises(FindlingError, match="Setting cost=much: "):
        parse(tmp_path, "cost = 2", "cost=much")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("costs = 1", r"Unknown setting 'costs' in .*my\.toml\. Did you mean 'cost'"),
        ("cost = 1,000", r"Setting cost=1,000 in .*my\.toml"),
        ("most_parts = 1,5", r"Setting most_parts=1,5 in .*my\.toml"),
        ("Title\ncost = 1\nflip", r"my\.toml is not .*line 3"),
        ("cost = 1\nCost = 2", r"my\.toml gives cost twice"),
        ("cost = " + "[" * 9999, r"my\.toml is not"),
        ("#" * 99_999, r"my\.toml is over the limit"),
    ],
    ids=range(7),
)
def test_a_fault_names_the_file(tmp_path, text, message):
    with pytest.raises(FindlingError, match=message):
        parse(tmp_path, text)
