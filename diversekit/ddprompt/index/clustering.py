"""Groups questions by meaning, and finds the group of a new one. All of it blocks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...embeddings.local import unit_rows
from ...errors import ConfigError
from .backends import Device, choose_backend

if TYPE_CHECKING:
    from ...embeddings.local import Vectors

_MOST_CLUSTERS = 16
_LEAST_MEAN_SIZE = 15
_POINTS_FOR_CHOOSING = 2000
# Every cluster costs calls, so more of them must raise the silhouette by more than this.
_SILHOUETTE_TOLERANCE = 0.01
_CHUNK = 4096


class CentroidIndex:
    """The nearest centroid by cosine. Use one from one thread at a time, as a GPU index needs."""

    def __init__(self, centroids: Vectors, device: Device = None) -> None:
        self._centroids = centroids.astype(float)
        self._search = choose_backend(device).searcher(centroids, min(2, len(centroids)))

    def nearest(self, vectors: Vectors) -> tuple[Any, Any]:
        """Each vector's cluster, and its cosine with that centroid."""
        import numpy as np

        labels, cosines = np.empty(len(vectors), int), np.empty(len(vectors))
        for start in range(0, len(vectors), _CHUNK):
            rows = slice(start, start + _CHUNK)
            # Devices round differently, so the two finalists are compared in double precision.
            finalists = np.sort(self._search(vectors[rows]), axis=1)
            exact = np.einsum("nd,nfd->nf", vectors[rows].astype(float), self._centroids[finalists])
            labels[rows] = finalists[np.arange(len(exact)), exact.argmax(axis=1)]
            cosines[rows] = exact.max(axis=1)
        return labels, cosines


@dataclass(frozen=True)
class Clustering:
    """Clusters from the largest to the smallest. None is empty."""

    centroids: Vectors
    members: list[list[int]]
    """The rows in each cluster, nearest to its centroid first."""


def cluster(
    vectors: Vectors, count: int | None = None, *, seed: int = 0, device: Device = None
) -> Clustering:
    """Cluster unit vectors by spherical k-means. Without a `count`, the data decides."""
    import numpy as np

    if count is None:
        count = _choose_count(vectors, seed, device)
    elif count > len(vectors):
        raise ConfigError(f"Cannot make {count} clusters of {len(vectors)} questions.")
    centroids = choose_backend(device).kmeans(vectors, count, seed)
    labels, cosines = CentroidIndex(centroids, device).nearest(vectors)
    sizes = np.bincount(labels, minlength=count)
    members = np.split(np.lexsort((-cosines, labels)), sizes.cumsum()[:-1])
    kept = [c for c in np.argsort(-sizes, kind="stable") if sizes[c]]
    return Clustering(centroids[kept], [members[c].tolist() for c in kept])


def _choose_count(vectors: Vectors, seed: int, device: Device) -> int:
    import numpy as np

    random = np.random.default_rng(0)
    points = vectors[random.permutation(len(vectors))[:_POINTS_FOR_CHOOSING]]
    scores = {1: 0.0}
    for count in range(2, min(_MOST_CLUSTERS, len(points) // _LEAST_MEAN_SIZE) + 1):
        scores[count] = _silhouette(points, cluster(points, count, seed=seed, device=device))
    best = min(c for c in scores if scores[c] >= max(scores.values()) - _SILHOUETTE_TOLERANCE)
    # k-means also splits one round cloud, so the questions must split clearly better than that.
    noise = random.normal(points.mean(axis=0), (points - points.mean(axis=0)).std(), points.shape)
    cloud = unit_rows(noise, len(noise))
    chance = _silhouette(cloud, cluster(cloud, best, seed=seed, device=device))
    return best if scores[best] > 2 * chance else 1


def _silhouette(points: Vectors, clustering: Clustering) -> float:
    """In linear time, since the mean cosine with a cluster is the product with its mean."""
    import numpy as np

    if len(clustering.members) == 1:
        return 0.0
    distances = 1 - points @ np.array([points[rows].mean(axis=0) for rows in clustering.members]).T
    total = 0.0
    for own, rows in enumerate(clustering.members):
        if len(rows) > 1:
            inside = distances[rows, own] * len(rows) / (len(rows) - 1)
            outside = np.delete(distances[rows], own, axis=1).min(axis=1)
            total += ((outside - inside) / np.maximum(np.maximum(inside, outside), 1e-3)).sum()
    return float(total / len(points))
