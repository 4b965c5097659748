"""Average-link clustering of gradient histograms from the UIUC training crops, on one thread.

FINDLING_DATA=... python benchmarks/ism_clustering.py [--small N] [--large N]

The peers run on the small set only, from SciPy's distances. fastcluster runs if it is installed.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from measuring import data_folder, print_table, run

PEERS = {"SciPy": "scipy.cluster.hierarchy", "fastcluster": "fastcluster"}


def descriptors(count: int) -> np.ndarray:
    from findling.ism.codebook import FeatureExtractor
    from findling.media.pictures.loading import as_pixels

    extractor = FeatureExtractor("gradients", radius=3.0, contrast=4.0)
    crops = sorted((data_folder() / "uiuc-cars" / "TrainImages").glob("*.pgm"))
    every = np.vstack([extractor.describe(*extractor.keypoints(as_pixels(c))) for c in crops])
    return np.random.default_rng(0).choice(every, count, replace=False)


def cluster(name: str, points: np.ndarray) -> None:
    """Prints the seconds in all, those once the distances are known, and the sum of heights."""
    if name == "Findling":
        from findling.ism.clustering import average_link

        average_link(points[:100])
        began, linking = time.perf_counter(), np.nan
        heights = average_link(points).heights
    else:
        from scipy.spatial.distance import pdist

        linkage, began = import_module(PEERS[name]).linkage, time.perf_counter()
        distances, linking = pdist(points, "sqeuclidean"), time.perf_counter()
        heights = linkage(distances, "average")[:, 2]
    print(time.perf_counter() - began, time.perf_counter() - linking, heights.sum())


def rows(small: int, large: int, path: Path) -> Iterator[list[str]]:
    # In a process of its own, or its peak memory would be inherited by those that are measured.
    with ProcessPoolExecutor(1) as pool:
        points = pool.submit(descriptors, max(small, large)).result()
    peers = [name for name, module in PEERS.items() if find_spec(module)]
    for name, count in [*((name, small) for name in ("Findling", *peers)), ("Findling", large)]:
        if count:
            np.save(path, points[:count])
            result = run(sys.executable, __file__, "--one", name, path, FINDLING_THREADS="1")
            seconds, linking, heights = map(float, result.output.split())
            yield [
                name,
                f"{count:,}",
                f"{seconds:.1f}",
                "" if np.isnan(linking) else f"{linking:.1f}",
                f"{result.megabytes:.0f}",
                f"{heights:.4f}",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=20_000)
    parser.add_argument("--large", type=int, default=100_000)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        cluster(options.one[0], np.load(options.one[1]))
        return
    header = ["", "descriptors", "seconds", "of which linkage", "peak MB", "sum of merge heights"]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(header, rows(options.small, options.large, Path(scratch) / "points.npy"))


if __name__ == "__main__":
    main()
