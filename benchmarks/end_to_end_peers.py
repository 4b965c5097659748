"""The peers of end_to_end.py, as a user's own short script would run them, on all cores.

python end_to_end_peers.py hog|yolov5n|FILE.cfg PICTURE_OR_VIDEO... milliseconds of each picture
python end_to_end_peers.py csrt|kcf X1,Y1,X2,Y2 VIDEO              the same, for a tracker
python end_to_end_peers.py convert VOC COCO.json                   nothing
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

MAX_FRAMES = 8  # Of a video, for a detector. end_to_end.py scales their time up.


def pictures(paths: Sequence[str], most_frames: float) -> Iterator[np.ndarray]:
    for path in paths:
        if not path.endswith(".mp4"):
            yield cv2.imread(path)
            continue
        video = cv2.VideoCapture(path)
        while video.get(cv2.CAP_PROP_POS_FRAMES) < most_frames and video.grab():
            yield video.retrieve()[1]


def detector(name: str) -> Callable[[np.ndarray], object]:
    if name == "yolov5n":  # In its favour, with no NMS.
        from one_thread import yolov5_folder
        from onnxruntime import InferenceSession

        session = InferenceSession(yolov5_folder() / "yolov5n-416x320.onnx")
        return lambda picture: session.run(
            None, {"images": cv2.dnn.blobFromImage(picture, 1 / 255, (416, 320), swapRB=True)}
        )
    if name == "hog":
        hog = cv2.HOGDescriptor()
        hog.setSVMDetector(cv2.HOGDescriptor.getDefaultPeopleDetector())
        return lambda picture: hog.detectMultiScale(picture, winStride=(8, 8))
    network = cv2.dnn.DetectionModel(name, str(Path(name).with_suffix(".weights")))
    network.setInputParams(1 / 255, (320, 320), swapRB=True)
    return lambda picture: network.detect(picture, 0.25, 0.45)


def tracker(name: str, box: str, first: np.ndarray) -> Callable[[np.ndarray], object]:
    x1, y1, x2, y2 = map(int, box.split(","))
    follower = cv2.TrackerCSRT.create() if name == "csrt" else cv2.TrackerKCF.create()
    follower.init(first, (x1, y1, x2 - x1, y2 - y1))
    return follower.update


def convert(voc: str, coco: str) -> None:
    import supervision

    data = supervision.DetectionDataset.from_pascal_voc(f"{voc}/JPEGImages", f"{voc}/Annotations")
    data.as_coco(annotations_path=coco)


def main(name: str, *arguments: str) -> None:
    if name == "convert":
        return convert(*arguments)
    if name in ("csrt", "kcf"):
        stream = pictures(arguments[1:], 40)
        work = tracker(name, arguments[0], next(stream))
    else:
        stream, work = pictures(arguments, MAX_FRAMES), detector(name)
    began = time.perf_counter()
    for picture in stream:
        work(picture)
        print(((now := time.perf_counter()) - began) * 1000)
        began = now
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
