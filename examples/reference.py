"""What the example kernels compute, in NumPy. docs/python-functions.md has the commands."""

import numpy as np
import numpy.typing as npt


def matmul(a: npt.NDArray[np.float32], b: npt.NDArray[np.float32]) -> npt.NDArray[np.float32]:
    return a @ b
