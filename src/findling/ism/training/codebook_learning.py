"""Learning the codebook from the parts of the training objects."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from findling.arrays import Floats
from findling.features.descriptors import SIDE
from findling.ism.clustering import Dendrogram, average_link
from findling.ism.codebook import Codebook
from findling.ism.training.exemplars import Exemplar
from findling.ism.training.plan import IsmPlan

_MAX_CLUSTERED = 16_000
_AXES = 32
_MEMBERS = 4  # Of the average cluster, at the least, where the data sets the threshold.
_CLUSTERS_AN_ENTRY = 1.3
_MATCHES, _PAPER_MATCHES = 2, 8
_REACH = 1.5  # Against the threshold of the clustering.


def learn_codebook(exemplars: Sequence[Exemplar], plan: IsmPlan, seed: int) -> Codebook:
    """The clusters of the exemplars' descriptors. It is empty if no part was seen twice."""
    descriptors = np.vstack([exemplar.descriptors for exemplar in exemplars])
    patches = np.vstack([exemplar.patches for exemplar in exemplars])
    chosen = np.random.default_rng(seed).permutation(len(descriptors))[:_MAX_CLUSTERED]
    descriptors, patches = descriptors[chosen], patches[chosen]
    axes = _principal_axes(descriptors, descriptors.shape[1] if plan.is_paper else _AXES)
    points = descriptors @ axes
    tree = average_link(points)
    # Between vectors of length 1, the squared distance is 2 less twice their product.
    height = 2 - 2 * plan.similarity if plan.similarity else _cut_height(tree, plan.entries)
    clusters = tree.cut(height)
    sizes = np.bincount(clusters)
    kept = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes > 1), plan.entries)]
    means = csr_array((1 / sizes[clusters], (clusters, np.arange(len(clusters)))))[kept]
    return Codebook(
        plan.extractor,
        axes,
        (means @ points).astype(np.float32),
        (means @ patches).astype(np.uint8).reshape(-1, SIDE, SIDE),
        max_distance=height * (1 if plan.is_paper else _REACH) + 1e-4,
        max_matches=_PAPER_MATCHES if plan.is_paper else _MATCHES,
    )


def _principal_axes(descriptors: Floats, count: int) -> Floats:
    _, vectors = np.linalg.eigh(np.cov(descriptors, rowvar=False))
    return np.ascontiguousarray(vectors[:, ::-1][:, :count], np.float32)


def _cut_height(tree: Dendrogram, entries: int) -> float:
    """The cut that leaves about enough clusters to fill the codebook, but not tiny ones."""
    count = len(tree.heights) + 1
    clusters = max(round(min(count / _MEMBERS, _CLUSTERS_AN_ENTRY * entries)), 1)
    return float(tree.heights[count - clusters - 1])
