"""Two tensor operations whose plain forms are slow."""

import torch
import torch.nn.functional as F
from torch import Tensor


def look_up(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, with the device's fastest backward pass that is the same on every run."""
    if table.is_cuda:
        return F.embedding(index, table)
    return table.index_select(0, index.flatten()).unflatten(0, index.shape)


def _is_small(queries: Tensor, table: Tensor) -> bool:
    return len(queries) < 32 or len(queries) * table.numel() < 1 << 24


def dot_products(queries: Tensor, table: Tensor) -> Tensor:
    """`queries @ table.T`. For ranking in float32, oneDNN has twice the speed of MKL on AMD."""
    plain = torch.is_grad_enabled() or queries.dtype != torch.float32 or _is_small(queries, table)
    if plain or not queries.is_cpu or not torch.backends.mkldnn.is_available():
        return F.linear(queries, table)
    return F.linear(queries.contiguous().to_mkldnn(), table.contiguous()).to_dense()
