"""`findling evaluate`."""

from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from findling.cli.loading import load_model
from findling.cli.options import Assignments, Config, Images, Split, Threads, limit_threads

if TYPE_CHECKING:
    from findling.workflow.evaluation import Evaluation


def evaluate(
    model: Path,
    data: Path,
    /,
    *,
    metric: str = "coco",
    json: Annotated[bool, Parameter(show_default=False)] = False,
    split: Split = None,
    images: Images = None,
    config: Config = None,
    assignments: Assignments = (),
    threads: Threads = None,
) -> None:
    """Score a model against labelled pictures: the test split, else val, else all of them.

    Args:
        model: A Findling model, or a voc-release5 .mat file.
        data: A label file, or a folder of labels and pictures.
        metric: The protocol: coco, voc (all recall points) or voc07 (11 points).
        json: Print JSON instead of a table.
    """
    limit_threads(threads)
    from findling.data.reading import read_dataset
    from findling.workflow import evaluation

    evaluation.find_protocol(metric)
    loaded = load_model(model, config, assignments)
    result = evaluation.evaluate(loaded, read_dataset(data, split=split, images=images), metric)
    print(dumps(asdict(result), indent=2) if json else _table(result))


def _table(result: "Evaluation") -> str:
    rows = [(name, s.objects, s.ap50, s.ap) for name, s in result.per_class.items()]
    rows.append(("mean", sum(row[1] for row in rows), result.ap50, result.ap))
    width = max(len("class"), *(len(row[0]) for row in rows))
    averaged = result.metric == "coco"
    lines = [f"Protocol: {result.protocol}", f"Pictures: {result.pictures}"]
    if result.trained_on:
        lines[-1] += f", of which the model was trained on {result.trained_on}"
    if result.cap_lifted:
        lines.append("The cap of 100 detections is lifted: a picture has more objects than that.")
    lines += ["", f"{'class':{width}}  objects   AP50" + "  AP50:95" * averaged]
    for name, objects, ap50, ap in rows:
        remark = "  (not in the model)" if name in result.unknown_classes else ""
        lines.append(f"{name:{width}}  {objects:7}  {ap50:.3f}" + f"{ap:9.3f}" * averaged + remark)
    return "\n".join(lines)
