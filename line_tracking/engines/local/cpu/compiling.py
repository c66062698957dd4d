"""How a kernel is compiled, and how it gets its tensors and threads."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch

DTYPES = (torch.float32, torch.bfloat16)

# A kernel is compiled at its first call, once for each dtype, and kept on disk. Numba notices edits only to the
# kernel's own file, so after editing vectors.py, delete this folder's __pycache__.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
kernel: Callable[..., Any] = numba.njit(cache=True, **OPTIONS)
parallel_kernel: Callable[..., Any] = numba.njit(cache=True, parallel=True, **OPTIONS)
part_of_kernel: Callable[..., Any] = numba.njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """The same memory. numpy has no bfloat16, so those numbers travel as their bits."""
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def use_torchs_threads() -> int:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    if torch.get_num_threads() != threads:  # numba's start resets the count that they share
        torch.set_num_threads(threads)
    return threads
