"""Follow docs/tutorial.md, print the output that it quotes, and save the pictures that it shows."""

import re
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

DOCS = Path(__file__).resolve().parents[1] / "docs"
_FINDLING = Path(sys.executable).with_name("findling")
_CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_PICTURES = {"labels": "sheet.png", "found-b": "drawn/b.png", "found-c": "drawn/c.png"}
_TABLES = ("counts.csv", "found.csv")
_LONGEST_SIDE = 720


def follow(page: Path) -> None:
    """Run a page's Python blocks and its untagged blocks, which hold `findling` commands."""
    for language, text in _CODE_BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            subprocess.run([sys.executable, "-c", text], check=True)
        elif not language:
            for command in text.splitlines():
                print(f"$ {command}", flush=True)
                subprocess.run([_FINDLING, *shlex.split(command)[1:]], check=True)


def main() -> None:
    with TemporaryDirectory() as folder, chdir(folder):
        follow(DOCS / "tutorial.md")
        for table in _TABLES:
            print(Path(table).read_text(encoding="utf-8"))
        for name, drawing in _PICTURES.items():
            with Image.open(drawing) as picture:
                picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
                picture.save(DOCS / f"illustrations/tutorial-{name}.webp", quality=85, method=6)


if __name__ == "__main__":
    main()
