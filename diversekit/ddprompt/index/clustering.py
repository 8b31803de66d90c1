"""Groups questions by meaning, and finds the group of a new one. All of it blocks."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from ..._util.arrays import Vectors, np
from ..._util.extras import require
from ...embeddings.local import unit_rows
from ...errors import ConfigError

Device: TypeAlias = Literal["cpu", "gpu"] | None
"""`None` takes the GPU if FAISS has one."""

# FAISS's defaults, one run from random points, merge clusters that are plainly apart.
_RESTARTS = 25
_ITERATIONS = 25
_POINTS_PER_CENTROID = 256

_MOST_CLUSTERS = 16
_LEAST_MEAN_SIZE = 15
_POINTS_FOR_CHOOSING = 2000
# Every cluster costs calls, so more of them must raise the silhouette by more than this.
_SILHOUETTE_TOLERANCE = 0.01
_CHUNK = 4096


def choose_backend(device: Device) -> "FaissBackend | NumpyBackend":
    """Imports FAISS, so call it off the event loop."""
    if device not in ("cpu", "gpu", None):
        raise ConfigError(f"device must be 'cpu', 'gpu' or None, not {device!r}.")
    if sys.platform == "darwin" and device != "gpu":
        return NumpyBackend()
    faiss = require("faiss", extra="gpu" if device == "gpu" else "ddprompt")
    gpu = device != "cpu" and faiss.get_num_gpus() > 0
    if device == "gpu" and not gpu:  # FAISS itself would use the CPU without a word.
        raise ConfigError(
            "device is 'gpu', but FAISS sees no GPU. It needs an NVIDIA card, and diversekit's "
            "`gpu` extra in place of `ddprompt`: uninstall faiss-cpu first."
        )
    return FaissBackend(faiss, gpu)


class FaissBackend:
    """Spherical k-means and inner-product search, on a GPU or the CPU."""

    def __init__(self, faiss: Any, gpu: bool) -> None:
        self._faiss = faiss
        self.gpu = gpu

    def kmeans(self, vectors: Vectors, count: int, seed: int) -> Vectors:
        """`count` centroids of length 1."""
        kmeans = self._faiss.Kmeans(
            vectors.shape[1],
            count,
            spherical=True,
            niter=_ITERATIONS,
            nredo=_RESTARTS,
            init_method=self._faiss.ClusteringInitMethod_KMEANS_PLUS_PLUS,
            min_points_per_centroid=1,
            max_points_per_centroid=_POINTS_PER_CENTROID,
            seed=seed % 2**31,
            gpu=int(self.gpu),  # A number of GPUs.
        )
        kmeans.train(vectors)
        centroids: Vectors = kmeans.centroids
        return centroids

    def searcher(self, centroids: Vectors, count: int) -> Callable[[Vectors], Any]:
        """A function that gives the numbers of each vector's `count` nearest centroids."""
        index = self._faiss.IndexFlatIP(centroids.shape[1])
        if self.gpu:
            index = self._faiss.index_cpu_to_all_gpus(index, ngpu=1)
        index.add(centroids)
        return lambda vectors: index.search(vectors, count)[1]


class NumpyBackend:
    """For macOS, where FAISS and torch each bring an OpenMP runtime and can crash together."""

    def kmeans(self, vectors: Vectors, count: int, seed: int) -> Vectors:
        random = np.random.default_rng(seed % 2**31)
        points = vectors[random.permutation(len(vectors))[: count * _POINTS_PER_CENTROID]]

        def run() -> Any:
            centroids = points[random.integers(len(points), size=1)]
            while len(centroids) < count:
                gaps = np.maximum(1 - (points @ centroids.T).max(axis=1).astype(float), 1e-12)
                centroids = np.vstack([centroids, random.choice(points, p=gaps / gaps.sum())])
            for _ in range(_ITERATIONS):
                sums = ((points @ centroids.T).argmax(axis=1) == np.arange(count)[:, None]) @ points
                centroids = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
            return centroids

        runs = (run() for _ in range(_RESTARTS))
        best: Vectors = max(runs, key=lambda centroids: (points @ centroids.T).max(axis=1).sum())
        return best

    def searcher(self, centroids: Vectors, count: int) -> Callable[[Vectors], Any]:
        return lambda vectors: (-vectors @ centroids.T).argsort(axis=1)[:, :count]


class CentroidIndex:
    """The nearest centroid by cosine. Use one from one thread at a time, as a GPU index needs."""

    def __init__(self, centroids: Vectors, device: Device = None) -> None:
        self._centroids = centroids.astype(float)
        self._search = choose_backend(device).searcher(centroids, min(2, len(centroids)))

    def nearest(self, vectors: Vectors) -> tuple[Any, Any]:
        """Each vector's cluster, and its cosine with that centroid."""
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
