"""Tensor operations whose plain forms are slow."""

import warnings
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_ext.model.layers.linear import linear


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
        return linear(queries, table)
    return F.linear(queries.contiguous().to_mkldnn(), table.contiguous()).to_dense()


def chosen_dot_products(queries: Tensor, table: Tensor, counts: Tensor, columns: Tensor) -> Tensor:
    """Of `queries @ table.T`, the next `counts[i]` of `columns` from each row i. -> [columns]"""
    is_sparse = 3 * len(columns) < len(queries) * len(table) and not _is_small(queries, table)
    if is_sparse and queries.is_cpu and not torch.is_grad_enabled():
        _silence_sparse_notice()
        starts, shape = F.pad(counts.cumsum(0), (1, 0)), (len(queries), len(table))
        zeros = queries.new_zeros(len(columns))
        pattern = torch.sparse_csr_tensor(starts, columns, zeros, shape, check_invariants=False)
        products: Tensor = torch.sparse.sampled_addmm(pattern, queries, table.T).values()
        return products
    places = torch.repeat_interleave(counts) * len(table) + columns
    return dot_products(queries, table).flatten().index_select(0, places)


@cache
def _silence_sparse_notice() -> None:
    """torch says once in a process that this layout is in beta."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        torch.eye(1).to_sparse_csr()
