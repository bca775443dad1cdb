"""One batch's loss, with its rows dealt out among the processes."""

import warnings

import torch
import torch.distributed as dist
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_ext.data.batches import FUTURE
from recbole_ext.model.base import TrainedRecommender
from recbole_ext.model.layers.item_table import sparse_parameters
from recbole_ext.system import processes


class _OwnLoss(nn.Module):
    """Weighted so that the mean over the processes is the whole batch's loss."""

    def __init__(self, model: TrainedRecommender) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Interaction) -> Tensor:
        rank, count = processes.rank(), processes.count()
        if count == 1:
            return self.model.calculate_loss(batch)
        if rank >= len(batch):  # With no row of its own, it must still take part in the step.
            return 0 * self.model.calculate_loss(batch[:1])
        own = batch[rank::count]
        share = own[FUTURE].count_nonzero() / batch[FUTURE].count_nonzero()
        return self.model.calculate_loss(own) * (share * count)


def parallel_loss(model: TrainedRecommender) -> nn.Module:
    """Every process passes this the same batch, and gets that batch's gradients."""
    if processes.count() == 1:
        return _OwnLoss(model)
    if model.device.type == "cuda":
        torch.cuda.set_device(model.device)
    # NCCL cannot reduce sparse gradients, so those stay with gloo.
    use_nccl = model.device.type == "cuda" and not sparse_parameters(model)
    with warnings.catch_warnings():
        # Its successor, which older releases of torch lack, would still broadcast them once.
        warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
        return nn.parallel.DistributedDataParallel(
            _OwnLoss(model),
            process_group=dist.new_group(backend="nccl") if use_nccl else None,
            broadcast_buffers=False,
            find_unused_parameters=True,
        )
