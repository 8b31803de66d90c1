"""Spherical k-means and inner-product search: FAISS on a GPU or the CPU, and NumPy on macOS."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from ..._util.extras import require
from ...errors import ConfigError

if TYPE_CHECKING:
    from ...embeddings.local import Vectors

Device: TypeAlias = Literal["cpu", "gpu"] | None
"""`None` takes the GPU if FAISS has one."""

# FAISS's defaults, one run from random points, merge clusters that are plainly apart.
_RESTARTS = 25
_ITERATIONS = 25
_POINTS_PER_CENTROID = 256


def choose_backend(device: Device) -> FaissBackend | NumpyBackend:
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
        import numpy as np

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
