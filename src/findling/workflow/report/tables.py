"""Results as text, the same on a terminal and on a page."""

from findling.workflow.training.comparison import ComparisonEntry

COMPARISON_COLUMNS = (
    *("method", "AP50", "AP50:95", "F1", "count error"),
    *("detect, ms", "size, MB", "train, s"),
)


def comparison_cells(entry: ComparisonEntry) -> tuple[str, ...]:
    return (
        entry.method,
        *(figure(value, ".3f") for value in (entry.ap50, entry.ap, entry.f1)),
        figure(entry.count_error, ".0%"),
        figure(entry.detect_ms, ".0f"),
        figure(entry.megabytes, ".2f"),
        figure(entry.train_seconds, ".0f"),
    )


def figure(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)
