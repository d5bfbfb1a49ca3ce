import numpy as np
import pytest
from PIL import Image

from mlutils.datasets import CELL_EDGES, CellEdges, load_corel


@pytest.mark.parametrize("edges", CELL_EDGES)
def test_bundled_rows_are_three_histograms_of_1536_blocks(edges):
    corel = load_corel(edges=edges)
    assert corel.data.shape == (1000, 58)
    counts = corel.data / 10 * (384 * 256 // 64)
    np.testing.assert_allclose(counts, counts.round(), atol=1e-9)
    np.testing.assert_allclose(np.add.reduceat(counts, [0, 28, 43], axis=1), 1536)
    # The dinosaurs are drawings on a pale ground, so theirs are the brightest blocks.
    bright = np.bincount(corel.target, corel.data[:, 21:28].sum(axis=1))
    assert corel.target_names[bright.argmax()] == "dinosaurs"


def test_folder_is_read_in_numerical_order(tmp_path):
    for number in range(1000):
        name = f"{number}.JPG" if number % 2 else f"{number}.png"
        Image.new("L", (8, 8), 25 * (number // 100)).save(tmp_path / name)
    (tmp_path / "Thumbs.db").touch()
    (tmp_path / "._0.jpg").touch()
    corel = load_corel(tmp_path, CellEdges(np.arange(12, 225, 25), [], [], []))
    assert (corel.data[:, :10].argmax(axis=1) == corel.target).all()


def test_missing_and_doubled_photographs_are_named(tmp_path):
    (tmp_path / "0.jpg").touch()
    with pytest.raises(FileNotFoundError, match=r"lacks 999.*with 1\.jpg"):
        load_corel(tmp_path)
    (tmp_path / "0.png").touch()
    with pytest.raises(ValueError, match="same number"):
        load_corel(tmp_path)


def test_edges_of_your_own_need_the_photographs():
    with pytest.raises(ValueError, match="Without images"):
        load_corel(edges=CellEdges(luma_mean=(100,)))
