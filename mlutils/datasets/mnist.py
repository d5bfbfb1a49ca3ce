"""MNIST digits, from the bundled subset or from the official idx files."""

import gzip
import math
import zlib
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

_BUNDLED = Path(__file__).parent / "data" / "mnist"


def load_mnist(path: str | PathLike[str] | None = None) -> Bunch:
    """Load handwritten digits as rows of 784 pixels in [0, 1].

    Parameters
    ----------
    path : path, optional
        A folder with the four official idx files, gzipped or not, which hold 70,000
        images. By default the bundled subset is read: the first 1,000 training
        images of each digit, and all 10,000 test images.

    Returns
    -------
    Bunch
        ``data`` (float32, training images first), ``target`` (the digits), the mask
        ``is_test`` and ``credit``.

    Examples
    --------
    >>> mnist = load_mnist()
    >>> mnist.data.shape, mnist.target[mnist.is_test][:4].tolist()
    ((20000, 784), [7, 2, 1, 0])
    """
    folder = _BUNDLED if path is None else Path(path).expanduser()
    images, labels = [], []
    for part in ("train", "t10k"):
        images.append(_read_idx(folder, f"{part}-images", (28, 28)))
        labels.append(_read_idx(folder, f"{part}-labels", ()))
        if len(images[-1]) != len(labels[-1]):
            raise ValueError(
                f"The {part} files in {folder} hold {len(images[-1])} images "
                f"but {len(labels[-1])} labels."
            )
    data = np.concatenate(images, dtype=np.float32).reshape(-1, 784)
    data /= 255
    return Bunch(
        data=data,
        target=np.concatenate(labels, dtype=np.intp),
        is_test=np.arange(len(data)) >= len(labels[0]),
        credit="LeCun and Cortes, CC BY-SA 3.0",
    )


def _read_idx(folder: Path, stem: str, item: tuple[int, ...]) -> NDArray[np.uint8]:
    """Read an idx file of unsigned bytes whose items have the shape `item`."""
    rank = 1 + len(item)
    # Some archives unpack to "train-images.idx3-ubyte", with a dot.
    names = [f"{stem}{a}idx{rank}-ubyte{b}" for a in "-." for b in ("", ".gz")]
    file = next((folder / n for n in names if (folder / n).is_file()), None)
    if file is None:
        raise FileNotFoundError(f"Found no {names[0]} or {names[1]} in {folder}.")
    try:
        raw = file.read_bytes()
        raw = gzip.decompress(raw) if file.suffix == ".gz" else raw
        magic, n, *shape = np.frombuffer(raw, ">u4", count=1 + rank).tolist()
        if magic != 0x800 + rank or tuple(shape) != item:
            raise ValueError("its header is not that of an MNIST file")
        values = np.frombuffer(raw, np.uint8, offset=4 * (1 + rank))
        if len(values) != n * math.prod(item):
            raise ValueError(f"its length does not match its header's {n} items")
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{file} cannot be read: {error}.") from error
    return values.reshape(n, *item)
