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
from recbole_ext.data.atomic import Source
from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.events import open_atomic
from recbole_ext.data.values import BadValue, as_numpy, parse_numbers, split_values
from recbole_ext.data.vocabulary import Vocabulary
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

    def describe(self, source: Source) -> tuple[np.ndarray, Tensor]:
        """The ids and vectors of new items, given as the catalogue's were."""
        if self.source == "file":
            ids, raw = read_vectors(source, self.config)
        elif self.source == "text":
            key = source.require(self.config["ITEM_ID_FIELD"], "ITEM_ID_FIELD")
            columns = [source.require(name, "the model") for name in self.tfidf.columns]
            rows = source.read([key, *columns])
            ids = as_numpy(rows.ids(key))
            text = rows.table.select(columns).rename_columns(self.tfidf.columns).to_pandas()
            raw = self._raw_text(text) if len(ids) else torch.zeros(0, len(self.mean))
        else:
            raise InputError(f"this model's item vectors are {self.source}, not from metadata")
        if raw.shape[1] != len(self.mean):
            raise InputError(
                f"{source.name}: vectors have {raw.shape[1]} values, not {len(self.mean)}"
            )
        if (repeated := pd.Index(ids).duplicated()).any():
            raise InputError(f"{source.name} lists item {ids[repeated.argmax()]} twice")
        if not (described := raw.any(dim=1).numpy()).all():
            raise InputError(
                f"{source.name} says nothing known about item {ids[described.argmin()]}"
            )
        return ids, self(raw)

    def _raw_text(self, text: pd.DataFrame) -> Tensor:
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
            ids, given = read_vectors(open_atomic(Path(path), config), config)
            rows = Vocabulary(pd.unique(ids)).numbers(dataset.items.tokens)
            if not rows.any():
                raise InputError(f"{path} describes none of the items in the .inter file")
            return "file", F.pad(given[~pd.Index(ids).duplicated()], (0, 0, 1, 0))[rows]
        if source in ("auto", "text") and self.tfidf.fit(dataset.item_text, 2 * size, seed):
            return "text", self._raw_text(dataset.item_text)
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


def read_vectors(source: Source, config: Config) -> tuple[np.ndarray, Tensor]:
    """The ids, and the one `float_seq` column. -> [rows], [rows, width]"""
    key = source.require(config["ITEM_ID_FIELD"], "ITEM_ID_FIELD")
    columns = [name for name, kind in source.types.items() if kind == "float_seq"]
    if len(columns) != 1:
        raise InputError(f"{source.name} must have one float_seq column, not {len(columns)}")
    rows = source.read([key, *columns])
    ids = as_numpy(rows.ids(key))
    if len(ids) == 0:
        raise InputError(f"{source.name} has no rows")
    lists = split_values(rows.ids(columns[0]), config["seq_separator"])
    widths = as_numpy(pc.list_value_length(lists))
    if (widths != widths[0]).any():
        row = int((widths != widths[0]).argmax())
        raise rows.error(row, f"item {ids[row]} has {widths[row]} values, not {widths[0]}")
    try:
        values = parse_numbers(pc.list_flatten(lists), "is not a finite number")
    except BadValue as error:
        row = error.row // int(widths[0])
        raise rows.error(row, f"in the vector of item {ids[row]}, a value {error}") from None
    return ids, torch.from_numpy(values.reshape(len(ids), -1).astype(np.float32))
