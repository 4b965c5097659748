"""What end_to_end.py times Findling on. No setting was chosen on any of it."""

import json
import shutil
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import av
from measuring import data_folder
from PIL import Image

PHONE = Path("/usr/share/forensics-samples/original-files")  # Debian's forensics-samples-files
PHOTO = PHONE / "pic2/IMG_20200608_111614.jpg"
VIDEO = PHONE / "movie1/VID_20191220_170832.mp4"
DOG = 600, 90, 1290, 900  # In the video's first frame.
PICTURES, TRAINING_PICTURES, LOOPS = 1000, 30, 10


@dataclass(frozen=True)
class Inputs:
    work: Path

    def __getitem__(self, name: str) -> Path:
        return self.work / name

    @property
    def sources(self) -> list[Path]:
        """A thumbnail, a 12-megapixel photo, a folder and a 1080p video."""
        return [self["thumbnail.jpg"], PHOTO, self["voc/JPEGImages"], VIDEO]

    def make(self, voc: Path) -> None:
        for folder in ("voc/JPEGImages", "voc/Annotations", "frames", "models"):
            self[folder].mkdir(parents=True, exist_ok=True)
        for picture in sorted(voc.glob("JPEGImages/*.jpg"))[:PICTURES]:
            shutil.copy(picture, self["voc/JPEGImages"])
            shutil.copy(voc / f"Annotations/{picture.stem}.xml", self["voc/Annotations"])
        Image.open(PHOTO).resize((192, 144)).save(self["thumbnail.jpg"])
        with av.open(VIDEO) as video:
            for number, frame in enumerate(video.decode(video=0)):
                frame.to_image().save(self[f"frames/{number:03}.jpg"], quality=95)
        _loop(VIDEO, self["looped.mp4"])
        _few_people(self["people.json"])


def _loop(source: Path, looped: Path) -> None:
    """The same packets over and over, since a tracker is through the video in a blink."""
    with av.open(looped, "w") as output:
        stream, elapsed = None, 0
        for _ in range(LOOPS):
            with av.open(source) as video:
                stream = stream or output.add_stream_from_template(video.streams.video[0])
                for packet in filter(lambda packet: packet.size, video.demux(video=0)):
                    packet.pts, packet.dts = packet.pts + elapsed, packet.dts + elapsed
                    packet.stream = stream
                    output.mux(packet)
                elapsed += video.streams.video[0].duration


def _few_people(path: Path) -> None:
    inria = data_folder() / "inria"
    labels = json.loads((inria / "train.json").read_text())
    peopled = sorted({box["image_id"] for box in labels["annotations"]})
    chosen = set(islice(peopled[:: len(peopled) // TRAINING_PICTURES], TRAINING_PICTURES))
    labels["annotations"] = [box for box in labels["annotations"] if box["image_id"] in chosen]
    labels["images"] = [
        picture | {"file_name": str(inria / picture["file_name"])}
        for picture in labels["images"]
        if picture["id"] in chosen
    ]
    path.write_text(json.dumps(labels))
