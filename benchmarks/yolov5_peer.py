"""The peer of the default detector: YOLOv5n, pretrained on COCO and fine-tuned by the clock.

python yolov5_peer.py WEIGHTS export NETWORK.onnx
python yolov5_peer.py WEIGHTS train LABELS.json SET OUTPUT [--budget S] [--seed N]

It runs in a virtual environment of its own, which few_shot.py describes. `export` writes the
pretrained network at 416 x 320. `train` writes OUTPUT.onnx, and OUTPUT.json with the COCO
detections on the set's `test.json`. It then prints the steps and seconds of training, and the
milliseconds from pixels to boxes on one thread. The package's own trainer would spend a short
run warming up, so this is a plain loop around its network, loss and mosaic loader.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

# Read on import. By default, the package looks for the internet and installs what it misses.
os.environ |= {"YOLO_OFFLINE": "true", "YOLOv5_AUTOINSTALL": "false"}

import numpy as np
import torch
import yaml
import yolov5
from one_thread import TIMED_PICTURES, cpu_milliseconds, one_thread_session
from PIL import Image
from torch.utils.data import DataLoader, RandomSampler
from yolov5.models.yolo import DetectionModel
from yolov5.utils.augmentations import letterbox
from yolov5.utils.dataloaders import LoadImagesAndLabels
from yolov5.utils.general import LOGGER, init_seeds, non_max_suppression, scale_boxes
from yolov5.utils.loss import ComputeLoss

PACKAGE = Path(yolov5.__file__).parent
SIDE, BATCH = 416, 4
RATE, HEAD_RATE, WARM_UP = 1e-3, 5e-3, 0.05
BOX_AND_OBJECTNESS = 5  # The outputs of an anchor that come before its classes.
# The package's own settings for validation. For detection, its defaults hold.
SCORING_NMS = {"conf_thres": 0.001, "iou_thres": 0.6, "multi_label": True}


def network(weights: Path, classes: int | None = None) -> DetectionModel:
    """The pretrained network. With `classes`, only the last layer's class rows start afresh."""
    sys.path.append(str(PACKAGE))  # The checkpoint is a pickle that names `models.yolo`.
    pretrained = torch.load(weights, weights_only=False)["model"].float()
    model = DetectionModel(pretrained.yaml, nc=classes)
    anchors, known = model.model[-1].na, pretrained.state_dict()
    for name, tensor in model.state_dict().items():
        if classes and name.startswith(f"model.{len(model.model) - 1}.m."):
            new, old = (rows.unflatten(0, (anchors, -1)) for rows in (tensor, known[name]))
            new[:, :BOX_AND_OBJECTNESS] = old[:, :BOX_AND_OBJECTNESS]
        else:
            tensor.copy_(known[name])
    return model


def hyperparameters(classes: int) -> dict[str, float]:
    """`hyp.scratch-low`, whose loss weights are stated for 80 classes at 640 pixels."""
    values = yaml.safe_load((PACKAGE / "data/hyps/hyp.scratch-low.yaml").read_text())
    return values | {"cls": values["cls"] * classes / 80, "obj": values["obj"] * (SIDE / 640) ** 2}


def write_yolo(labels: dict, folder: Path, scratch: Path) -> None:
    """Copies the pictures too, because the loader rewrites any JPEG that it takes for broken."""
    class_ids = {category["id"]: n for n, category in enumerate(labels["categories"])}
    rows = {image["id"]: [] for image in labels["images"]}
    sizes = {image["id"]: (image["width"], image["height"]) * 2 for image in labels["images"]}
    for annotation in labels["annotations"]:
        if not annotation.get("iscrowd"):
            (x, y, width, height), image_id = annotation["bbox"], annotation["image_id"]
            box = np.divide([x + width / 2, y + height / 2, width, height], sizes[image_id])
            rows[image_id].append([class_ids[annotation["category_id"]], *box.clip(0, 1)])
    for name in ("images", "labels"):
        (scratch / name).mkdir()
    for image in labels["images"]:
        source = folder / image["file_name"]
        shutil.copyfile(source, scratch / "images" / f"{image['id']}{source.suffix}")
        np.savetxt(scratch / "labels" / f"{image['id']}.txt", rows[image["id"]], "%g")


def batches(labels: dict, folder: Path, hyp: dict[str, float]) -> Iterator[tuple]:
    """Augmented mosaics, without end."""
    with tempfile.TemporaryDirectory() as scratch:
        write_yolo(labels, folder, Path(scratch))
        mosaics = LoadImagesAndLabels(
            f"{scratch}/images", SIDE, BATCH, augment=True, hyp=hyp, cache_images=True, workers=0
        )
    sampler = RandomSampler(mosaics, num_samples=sys.maxsize)
    return iter(DataLoader(mosaics, BATCH, sampler=sampler, collate_fn=mosaics.collate_fn))


def fine_tune(model: DetectionModel, mosaics: Iterator[tuple], budget: float) -> int:
    """Trains for `budget` seconds, and returns the number of steps."""
    model.train().requires_grad_().to(memory_format=torch.channels_last)
    groups = [{"params": layers.parameters()} for layers in (model.model[:-1], model.model[-1])]
    optimiser = torch.optim.AdamW(groups, weight_decay=model.hyp["weight_decay"])
    loss_of = ComputeLoss(model)
    began, steps = time.perf_counter(), 0
    while (progress := (time.perf_counter() - began) / budget) < 1:
        for group, rate in zip(optimiser.param_groups, (RATE, HEAD_RATE), strict=True):
            group["lr"] = rate * np.interp(progress, [0, WARM_UP, 1], [0, 1, 0]).item()
        pixels, targets, *_ = next(mosaics)
        loss, _ = loss_of(model(pixels.to(memory_format=torch.channels_last) / 255), targets)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        steps += 1
    return steps


def export(model: DetectionModel, path: Path, any_size: bool = False) -> None:
    """Writes the network for `images` of (1, 3, 320, 416), or of any height and width."""
    model.eval().to(memory_format=torch.contiguous_format).fuse()
    model.model[-1].export, model.model[-1].dynamic = True, any_size
    model(example := torch.zeros(1, 3, 320, SIDE))  # Makes the grids, which then are constants.
    axes = {"images": {2: "height", 3: "width"}} if any_size else None
    torch.onnx.export(model, example, path, input_names=["images"], dynamic_axes=axes, dynamo=False)


def detector(path: Path) -> Callable[..., np.ndarray]:
    """A function from RGB pixels to rows of `x1, y1, x2, y2, score, class`."""
    session = one_thread_session(path)

    def detect(pixels: np.ndarray, **nms: float) -> np.ndarray:
        batch = letterbox(pixels, SIDE)[0].transpose(2, 0, 1)[None].astype(np.float32, "C") / 255
        (output,) = session.run(None, {"images": batch})
        (rows,) = non_max_suppression(torch.from_numpy(output), max_det=1000, **nms)
        rows[:, :4] = scale_boxes(batch.shape[2:], rows[:, :4], pixels.shape)
        return rows.numpy()

    return detect


def train(options: argparse.Namespace) -> None:
    init_seeds(options.seed)
    labels = json.loads(options.labels.read_text())
    categories = [category["id"] for category in labels["categories"]]
    began = time.perf_counter()
    model = network(options.weights, len(categories))
    model.hyp = hyperparameters(len(categories))
    steps = fine_tune(model, batches(labels, options.set, model.hyp), options.budget)
    seconds = time.perf_counter() - began
    export(model, path := Path(f"{options.output}.onnx"), any_size=True)

    torch.set_num_threads(1)
    detect, images = detector(path), json.loads((options.set / "test.json").read_text())["images"]
    pictures = [np.array(Image.open(options.set / i["file_name"]).convert("RGB")) for i in images]
    detections = [
        {
            "image_id": image["id"],
            "category_id": categories[int(class_id)],
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "score": score,
        }
        for image, pixels in zip(images, pictures, strict=True)
        for x1, y1, x2, y2, score, class_id in detect(pixels, **SCORING_NMS).tolist()
    ]
    path.with_suffix(".json").write_text(json.dumps(detections))
    print(steps, seconds, cpu_milliseconds(detect, pictures[:TIMED_PICTURES]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("export").add_argument("output", type=Path)
    training = commands.add_parser("train")
    for name in ("labels", "set", "output"):
        training.add_argument(name, type=Path)
    training.add_argument("--budget", type=float, default=60)
    training.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    LOGGER.setLevel("WARNING")
    warnings.simplefilter("ignore")  # Of the package's old calls, and of tracing its shapes.
    if options.command == "export":
        export(network(options.weights), options.output)
    else:
        train(options)


if __name__ == "__main__":
    main()
