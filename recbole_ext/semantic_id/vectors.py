"""Item vectors, from text, a file, co-occurrence or chance."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_ext.config.config import Config
from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.events import open_atomic
from recbole_ext.data.values import BadValue, as_numpy, parse_numbers
from recbole_ext.errors import InputError
from recbole_ext.semantic_id.cooccurrence import cooccurrence_vectors
from recbole_ext.semantic_id.text import Tfidf, encode_text
from recbole_ext.tensors import Fitted, json_tensor, tensor_json

log = logging.getLogger(__name__)


class ItemEncoder(Fitted):
    """Makes centred, partly whitened unit vectors. An item that nothing describes gets zeros."""

    origin: Tensor  # JSON: the source's name
    mean: Tensor  # [raw]
    whitener: Tensor  # [raw, vector_size]

    def __init__(self, config: Config) -> None:
        super().__init__("origin", "mean", "whitener")
        self.config, self.tfidf = config, Tfidf()

    @property
    def source(self) -> str:
        return str(tensor_json(self.origin))

    def fit(self, dataset: EventDataset, neighbors: scipy.sparse.csr_matrix) -> Tensor:
        """The catalogue's vectors. -> [items, vector_size]"""
        source, raw = self._raw(dataset, neighbors)
        raw[0] = 0
        described = raw[raw.any(dim=1)]
        log.info(f"item vectors from {source}, for {len(described):,} of {len(raw) - 1:,} items")
        self.origin = json_tensor(source)
        self.mean = described.sum(dim=0) / max(1, len(described))
        self.whitener = _whitener(
            described - self.mean, self.config["vector_size"], self.config["whitening"]
        )
        return self(raw)

    def forward(self, raw: Tensor) -> Tensor:
        vectors = F.normalize((raw - self.mean.cpu()) @ self.whitener.cpu(), dim=1)
        return vectors * raw.any(dim=1, keepdim=True)

    def raw_text(self, text: pd.DataFrame) -> Tensor:
        text, config = text[self.tfidf.columns], self.config
        parts = [self.tfidf(text)]
        if encoder := config["text_encoder"]:
            encoded = encode_text(text, encoder, config["device"], config["show_progress"])
            parts.append(encoded * torch.tensor((text != "").any(axis=1).to_numpy())[:, None])
        return torch.cat(parts, dim=1)

    def _raw(self, dataset: EventDataset, neighbors: scipy.sparse.csr_matrix) -> tuple[str, Tensor]:
        config = self.config
        source, size, seed = config["item_vectors"], config["vector_size"], config["seed"]
        path = config["item_vector_file"]
        if (source == "file") != bool(path) and source != "auto":
            raise InputError(
                "item_vector_file goes with item_vectors=file or auto, and file needs it"
            )
        if path:
            return "file", read_vectors(Path(path), dataset)
        if source in ("auto", "text") and self.tfidf.fit(dataset.item_text, 2 * size, seed):
            return "text", self.raw_text(dataset.item_text)
        if source == "text":
            raise InputError(
                f"item_vectors is text, but {dataset.folder} has no .item file with text"
            )
        if source == "random":
            generator = torch.Generator().manual_seed(seed)
            return "random", torch.randn(dataset.item_num, size, generator=generator)
        return "cooccurrence", cooccurrence_vectors(neighbors, size, seed)


def _whitener(centred: Tensor, size: int, power: float) -> Tensor:
    """The top principal axes, each divided by its spread to this power. -> [raw, size]"""
    variances, axes = torch.linalg.eigh((centred.T @ centred).double())
    variances, axes = variances.flip(0)[:size], axes.flip(1)[:, :size]
    real = variances > 1e-6 * variances[0].clamp(min=1e-3)
    scale = torch.where(real, variances.clamp(min=1e-12) ** (-power / 2), 0)
    return F.pad(axes * scale, (0, size - len(scale))).float()


def read_vectors(path: Path, dataset: EventDataset) -> Tensor:
    """The one `float_seq` column of an atomic file, by item number. -> [items, width]"""
    config = dataset.config
    file = open_atomic(path, config)
    key = file.require(config["ITEM_ID_FIELD"], "ITEM_ID_FIELD")
    columns = [name for name, kind in file.types.items() if kind == "float_seq"]
    if len(columns) != 1:
        raise InputError(f"{path} must have exactly one float_seq column, not {len(columns)}")
    rows = file.read([key, *columns])
    ids = as_numpy(rows.ids(key))
    numbers = dataset.items.numbers(ids)
    if not numbers.any():
        raise InputError(f"{path} describes none of the items in the .inter file")
    lists = pc.split_pattern(rows.ids(columns[0]), config["seq_separator"])
    widths = as_numpy(pc.list_value_length(lists))
    if (widths != widths[0]).any():
        row = int((widths != widths[0]).argmax())
        raise rows.error(
            row, f"item {ids[row]} has {widths[row]} values; the first has {widths[0]}"
        )
    try:
        values = parse_numbers(pc.list_flatten(lists), "is not a finite number")
    except BadValue as error:
        row = error.row // int(widths[0])
        raise rows.error(row, f"in the vector of item {ids[row]}, a value {error}") from None
    vectors = np.zeros((dataset.item_num, widths[0]), dtype=np.float32)
    vectors[numbers[::-1]] = values.reshape(len(ids), -1)[::-1]
    return torch.from_numpy(vectors)
