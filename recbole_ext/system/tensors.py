"""Keeping what was fitted in a module's state, so that saving it needs no pickle."""

import json
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def json_tensor(value: Any) -> Tensor:
    return torch.from_numpy(np.frombuffer(json.dumps(value).encode(), dtype=np.uint8).copy())


def tensor_json(tensor: Tensor) -> Any:
    return json.loads(tensor.cpu().numpy().tobytes())


class Fitted(nn.Module):
    """A module whose buffers take their shapes from the data, and so from the state it loads."""

    def __init__(self, *buffers: str) -> None:
        super().__init__()
        for name in buffers:
            self.register_buffer(name, torch.empty(0))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        for name, buffer in self.named_buffers(recurse=False):
            if prefix + name in state:
                setattr(self, name, torch.empty_like(state[prefix + name], device=buffer.device))
        super()._load_from_state_dict(state, prefix, *rest)
