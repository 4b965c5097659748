"""The peer of person.py: OpenCV 4's HOG people detector, on one thread.

python opencv_hog.py windows ZOOM STEP PICTURE...   a line of JSON each: x, y, w, h, margin
python opencv_hog.py time ZOOM STEP PICTURE         the best milliseconds, at OpenCV's defaults
"""

import json
import sys
import timeit

import cv2
import numpy as np

task, zoom, step, paths = sys.argv[1], float(sys.argv[2]), float(sys.argv[3]), sys.argv[4:]
cv2.setNumThreads(1)
hog = cv2.HOGDescriptor()
hog.setSVMDetector(cv2.HOGDescriptor.getDefaultPeopleDetector())


def search(picture: np.ndarray, **options: object) -> np.ndarray:
    picture = picture if zoom == 1 else cv2.resize(picture, None, fx=zoom, fy=zoom)
    boxes, margins = hog.detectMultiScale(picture, winStride=(8, 8), scale=step, **options)
    return np.column_stack([np.reshape(boxes, (-1, 4)) / zoom, np.ravel(margins)])


for picture in map(cv2.imread, paths):
    if task == "time":
        print(min(timeit.repeat(lambda p=picture: search(p), number=1, repeat=3)) * 1000)
    else:
        # OpenCV clips windows to the picture, which would spoil their trimming. With a border,
        # they are whole, and reach people at the edge.
        border = round(24 / zoom)
        framed = cv2.copyMakeBorder(picture, *[border] * 4, cv2.BORDER_REPLICATE)
        windows = search(framed, hitThreshold=-0.7, groupThreshold=0)
        print(json.dumps((windows - (border, border, 0, 0, 0)).tolist()))
