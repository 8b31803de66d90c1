import sys

import faiss
import numpy as np
import pytest

from diversekit import ConfigError, MissingExtraError
from diversekit.ddprompt.index import clustering
from diversekit.ddprompt.index.clustering import CentroidIndex, cluster
from diversekit.embeddings.local import unit_rows

from .world import fit

SIZES = [40, 20, 10, 6, 4]


def blobs(seed, sizes=SIZES, noise=0.04):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    points = np.eye(32)[labels] + np.random.default_rng(seed).normal(0, noise, (len(labels), 32))
    return unit_rows(points, len(points))


@pytest.fixture(params=["faiss", "numpy"])
def backend(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(clustering, "choose_backend", lambda device: clustering.NumpyBackend())


def test_unequal_clusters_are_found_in_silence(backend, capfd):
    for seed in range(10):
        found = cluster(blobs(seed), 5, seed=seed)
        assert [len(rows) for rows in found.members] == SIZES
        assert (np.diff(blobs(seed)[found.members[0]] @ found.centroids[0]) < 1e-6).all()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("count", [1, 2, 5, 9])
def test_the_data_decides_the_number_of_clusters(count):
    assert len(cluster(blobs(0, [30] * count, noise=0.1)).members) == count


def test_identical_vectors_leave_no_empty_cluster(backend):
    assert [len(rows) for rows in cluster(blobs(0, [30, 10], noise=0), 4).members] == [30, 10]


def test_lookup_is_the_largest_cosine_and_ties_go_to_the_first(backend):
    centroids, points = blobs(0, [1] * 7), blobs(1, [5000], noise=1)
    labels, cosines = CentroidIndex(centroids).nearest(points)
    exact = points.astype(float) @ centroids.T
    assert (labels == exact.argmax(axis=1)).all()
    assert cosines == pytest.approx(exact.max(axis=1))
    assert not CentroidIndex(centroids[[0, 0]]).nearest(points)[0].any()


def test_macos_does_without_faiss(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert isinstance(clustering.choose_backend(None), clustering.NumpyBackend)


async def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(MissingExtraError, match=r"\[ddprompt\]"):
        await fit(embedder=None)


async def test_asking_for_an_absent_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 0)
    with pytest.raises(ConfigError, match="no GPU"):
        await fit(device="gpu")


@pytest.mark.skipif(faiss.get_num_gpus() == 0, reason="needs a GPU and faiss-gpu")
def test_the_gpu_agrees_with_the_cpu():
    assert clustering.choose_backend(None).gpu
    on_gpu, on_cpu = (cluster(blobs(0), 5, device=device) for device in ("gpu", "cpu"))
    assert list(map(set, on_gpu.members)) == list(map(set, on_cpu.members))
    points = blobs(1, [20_000], noise=1)
    gpu, cpu = (CentroidIndex(on_cpu.centroids, d).nearest(points) for d in ("gpu", "cpu"))
    np.testing.assert_array_equal(gpu, cpu)
