"""`findling evaluate`."""

from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING

from findling.cli import options
from findling.cli.loading import load_model

if TYPE_CHECKING:
    from findling.workflow.evaluation import Evaluation


def evaluate(
    model: Path,
    data: Path,
    /,
    *,
    metric: str = "coco",
    json: options.Json = False,
    report: options.Report = None,
    split: options.Split = None,
    images: options.Images = None,
    config: options.Config = None,
    assignments: options.Assignments = (),
    threads: options.Threads = None,
    cluster: options.Cluster = None,
) -> None:
    """Score a model against labelled pictures: the test split, else val, else all of them.

    Args:
        model: A Findling model, or a voc-release5 .mat file.
        data: A label file, or a folder of labels and pictures.
        metric: coco, voc or voc07 (AP); miss-rate or caltech (miss rate); uiuc (equal error).
    """
    options.limit_threads(threads)
    from findling.data.reading import read_dataset
    from findling.metrics.catalogue import find_metric
    from findling.report.paths import check_report
    from findling.workflow import evaluation

    find_metric(metric)
    if report:
        check_report(report, [model, data])
    loaded = load_model(model, config, assignments)
    pictures = read_dataset(data, split=split, images=images)
    review = evaluation.review(loaded, pictures, metric, cluster)
    print(dumps(asdict(review.evaluation), indent=2) if json else _table(review.evaluation))
    if report:
        from findling.report.pages import report_evaluation

        report_evaluation(report, model.name, review)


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
    if result.miss_rate is not None:
        lines += _miss_rates(result, width)
    if result.equal_error is not None:
        lines += ["", f"Recall at equal error, by the set's own rule: {result.equal_error:.1%}"]
    precision = "none found" if result.precision is None else f"{result.precision:.3f}"
    lines += [
        "",
        f"At the model's threshold of {result.threshold:.3g}, over all classes, at IoU 0.50:",
        f"  precision    {precision}",
        f"  recall       {result.recall:.3f}",
        f"  count error  {result.count_error:.3f}",
        f"  F1           {result.f1:.3f}"
        f" (the best is {result.best_f1:.3f}, at {result.best_threshold:.3g})",
    ]
    return "\n".join(lines)


def _miss_rates(result: "Evaluation", width: int) -> list[str]:
    from findling.metrics.miss_rate import REFERENCES

    shown = REFERENCES[::2]
    lines = ["", "Miss rate, as a log-average and at so many false positives a picture:"]
    lines.append(f"{'class':{width}}  average" + "".join(f"{rate:8.2g}" for rate in shown))
    for name, score in result.per_class.items():
        assert score.miss_curve
        rates = "".join(f"{score.miss_curve.at(rate):8.1%}" for rate in shown)
        lines.append(f"{name:{width}}{score.miss_rate:9.1%}{rates}")
    if len(result.per_class) > 1:
        lines.append(f"{'mean':{width}}{result.miss_rate:9.1%}")
    return lines
