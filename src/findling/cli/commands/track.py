"""`findling track`."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from findling.cli import options
from findling.cli.points import Points, read_points
from findling.errors import FindlingError

if TYPE_CHECKING:
    from findling.workflow.tracking.summary import TargetSummary, TrackSummary


def track(
    sources: options.Sources,
    /,
    *,
    box: Points = (),
    model: Path | None = None,
    detections: Path | None = None,
    detect_every: int = 1,
    threshold: float | None = None,
    method: str = "auto",
    start: options.Start = None,
    end: options.End = None,
    fps: options.Fps = None,
    output: options.Output = None,
    to: str | None = None,
    draw: Path | None = None,
    line: Points = (),
    truth: Path | None = None,
    summary: Path | None = None,
    classes: options.Classes = (),
    rename: options.Rename = (),
    config: options.Config = None,
    assignments: options.Assignments = (),
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Follow objects through video.

    Args:
        sources: Videos, folders of numbered frames, camera:0, or an RTSP address.
        box: An object to follow, in pixels of the frame at --start. May be repeated.
        model: Follow all that this model finds: a file, or person. With --box, it only finds
            a lost target again.
        detections: Follow all that is in this MOTChallenge or Findling file.
        detect_every: Detect in every Nth frame, and propagate the targets through the others.
        threshold: The score that a detection needs. Default: one that suits the model or file.
        method: The tracker that follows a box: auto, csk or kcf.
        output: A .csv file, a .txt file of MOTChallenge rows, or a folder. Default: print them.
        to: The format: csv or mot. Default: by the extension of the output.
        draw: An .mp4 file for the video with ids and trails, or a folder for several.
        line: A line, in pixels, whose crossings to count. May be repeated.
        truth: An OTB or MOTChallenge file to score against.
        summary: A JSON file for the counts, scores and curves.
    """
    options.limit_threads(threads)
    from findling.cli.running import running
    from findling.core.settings import gather
    from findling.workflow.tracking.outputs import TrackOutputs
    from findling.workflow.tracking.request import TrackRequest
    from findling.workflow.tracking.run import track_sources
    from findling.workflow.video.span import Span

    span, lines = Span.of(start, end, fps), read_points("--line", line)
    outputs = TrackOutputs.choose(output, to, draw, summary)
    videos = outputs.find_sources(sources)
    boxes, settings = read_points("--box", box), gather(config, assignments)
    request = TrackRequest(
        boxes,
        lines,
        model,
        detections,
        truth,
        method,
        detect_every,
        threshold,
        settings,
        classes,
        rename,
    )
    outputs.check(videos, [*sources, *request.files, *filter(None, [config])], overwrite)
    with running(output) as progress:
        summaries = track_sources(request, videos, span, outputs, progress)
    for one in summaries:
        if one.frames:
            print(*_describe(one), sep="\n", file=sys.stdout if output else sys.stderr)
    if failures := [one.failure for one in summaries if one.failure]:
        raise FindlingError("\n".join(failures))
    if progress.interrupted:
        raise KeyboardInterrupt


def _describe(summary: "TrackSummary") -> Iterator[str]:
    yield f"{summary.source}: {summary.frames} frames. Distinct objects: {_count(summary.objects)}."
    for target in summary.targets:
        yield _describe_target(target, summary.frames)
    for line, ways in summary.crossings.items():
        counts = ", ".join(f"{way} {_count(counter)}" for way, counter in ways.items())
        yield f"Crossings of {line}: {counts}."
        if jumps := summary.uncounted_jumps[line]:
            yield f"Not counted: a track jumped over it {_times(jumps)}, perhaps to a look-alike."
    scores = summary.scores
    if "mota" in scores:
        yield "MOTA {mota:.3f}  IDF1 {idf1:.3f}  HOTA {hota:.3f}".format_map(scores)
        yield (
            "True boxes: {true_boxes}. Missed: {misses}. False: {false_alarms}. "
            "Identity switches: {switches}."
        ).format_map(scores)
    elif scores:
        yield "Precision at 20 px {precision:.3f}  Success AUC {success_auc:.3f}".format_map(scores)
        yield from _curve(scores, "within px", "distances", "precision", 5)
        yield from _curve(scores, "IoU over", "overlaps", "success", 2)


def _describe_target(target: "TargetSummary", frames: int) -> str:
    x1, y1, x2, y2 = target.box
    lost = f"lost in {target.lost_frames} of {frames} frames ({target.lost_fraction:.0%})"
    text = f"Target {target.id}, boxed as {x2 - x1:g} x {y2 - y1:g} pixels, was "
    text += f"{lost}." if target.lost_frames else "never lost."
    if jumps := target.jumps:
        text += (
            f" Its track jumped {_times(len(jumps))}, and from frame {jumps[0]} on it may be "
            "that of a look-alike."
        )
    return text


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"


def _count(by_label: Mapping[str, int]) -> str:
    parts = ", ".join(f"{label} {count}" for label, count in by_label.items())
    return f"{sum(by_label.values())}" + (f" ({parts})" if len(by_label) > 1 else "")


def _curve(
    scores: Mapping[str, Any], axis: str, thresholds: str, name: str, step: int
) -> list[str]:
    return [
        f"{axis:10}" + "".join(f"{threshold:6g}" for threshold in scores[thresholds][::step]),
        f"{name:10}" + "".join(f"{fraction:6.2f}" for fraction in scores[f"{name}_curve"][::step]),
    ]
