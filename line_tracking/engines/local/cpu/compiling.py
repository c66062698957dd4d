"""How a kernel is compiled, and how it gets its tensors and threads."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import torch

DTYPES = (torch.float32, torch.bfloat16)

# A kernel is compiled at its first call, once for each dtype, and kept on disk. Numba notices edits only to the
# kernel's own file, so delete this folder's __pycache__ after editing vectors.py or vector_type.py.
_jit: Callable[..., Any] = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)
kernel = _jit(cache=True)
parallel_kernel = _jit(cache=True, parallel=True)
part_of_kernel = _jit(no_cpython_wrapper=True, forceinline=True)


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """The same memory. numpy has no bfloat16, so those numbers travel as their bits."""
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def use_torchs_threads() -> int:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    if torch.get_num_threads() != threads:  # numba's start resets the count that they share
        torch.set_num_threads(threads)
    return threads
