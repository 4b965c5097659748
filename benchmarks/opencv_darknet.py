"""The peer of darknet_speed.py: the best milliseconds of OpenCV 4, from pixels to final boxes.

python opencv_darknet.py CFG PICTURE WIDTH HEIGHT THRESHOLD REPEATS
"""

import sys
import timeit
from pathlib import Path

import cv2

cfg, path, width, height, threshold, repeats = sys.argv[1:]
cv2.setNumThreads(1)
model = cv2.dnn.DetectionModel(cfg, str(Path(cfg).with_suffix(".weights")))
model.setInputParams(1 / 255, (int(width), int(height)), swapRB=True)
picture = cv2.imread(path)
times = timeit.repeat(
    lambda: model.detect(picture, float(threshold), 0.45), number=1, repeat=int(repeats) + 1
)
print(min(times) * 1000)
