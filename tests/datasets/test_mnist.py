import gzip
import struct

import numpy as np
import pytest

from mlutils.datasets import load_mnist

PIXELS = np.random.default_rng(0).integers(256, size=(5, 28, 28), dtype=np.uint8)
DIGITS = np.uint8([3, 1, 4, 1, 5])


def idx(values):
    header = struct.pack(f">{1 + values.ndim}I", 0x800 + values.ndim, *values.shape)
    return header + values.tobytes()


def write(folder, joint="-", suffix=""):
    pack = gzip.compress if suffix else bytes
    for part, rows in (("train", slice(3)), ("t10k", slice(3, 5))):
        for kind, values in (("images", PIXELS[rows]), ("labels", DIGITS[rows])):
            name = f"{part}-{kind}{joint}idx{values.ndim}-ubyte{suffix}"
            (folder / name).write_bytes(pack(idx(values)))


def test_bundled_subset():
    mnist = load_mnist()
    assert np.bincount(mnist.target[~mnist.is_test]).tolist() == [1000] * 10
    official = [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]
    assert np.bincount(mnist.target[mnist.is_test]).tolist() == official
    assert (mnist.data.min(), mnist.data.max(), mnist.data.dtype) == (0, 1, np.float32)
    # Images stay with their labels: ones use the least ink, and zeros the most.
    for part in (mnist.is_test, ~mnist.is_test):
        ink = np.bincount(mnist.target[part], mnist.data[part].sum(axis=1))
        ink /= np.bincount(mnist.target[part])
        assert (ink.argmin(), ink.argmax()) == (1, 0)


@pytest.mark.parametrize(("joint", "suffix"), [("-", ""), ("-", ".gz"), (".", "")])
def test_folder_of_idx_files(tmp_path, joint, suffix):
    write(tmp_path, joint, suffix)
    mnist = load_mnist(str(tmp_path))
    np.testing.assert_allclose(mnist.data, PIXELS.reshape(5, 784) / 255, rtol=1e-6)
    assert mnist.target.tolist() == DIGITS.tolist()
    assert mnist.is_test.tolist() == [False, False, False, True, True]


def test_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="train-images-idx3-ubyte"):
        load_mnist(tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(idx(PIXELS)[:-1]), "length"),
        (gzip.compress(idx(PIXELS[:, :14])), "header"),
        (gzip.compress(idx(PIXELS))[:100], "ended"),
        (b"<html>Not found</html>", "gzip"),
        (b"", "smaller"),
    ],
    ids=["short", "other size", "cut download", "web page", "empty"],
)
def test_damaged_file_is_named(tmp_path, content, cause):
    write(tmp_path, suffix=".gz")
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(ValueError, match=f"t10k-images.* cannot be read: .*{cause}"):
        load_mnist(tmp_path)


def test_images_and_labels_must_be_as_many(tmp_path):
    write(tmp_path)
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(DIGITS))
    with pytest.raises(ValueError, match="3 images but 5 labels"):
        load_mnist(tmp_path)
