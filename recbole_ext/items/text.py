"""Item text as vectors: by TF-IDF and SVD, and by a pretrained encoder."""

import hashlib
import html
import json
import logging
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from recbole_ext.errors import InputError
from recbole_ext.system.files import replacing
from recbole_ext.system.hardware import has_fast_bfloat16
from recbole_ext.system.progress import progress
from recbole_ext.system.tensors import Fitted, json_tensor, tensor_json

log = logging.getLogger(__name__)

# Chinese, Japanese and Thai have no spaces, so there each character is a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+"
_MOST_WORDS = 20_000
_MOST_TOKENS = 64


class Tfidf(Fitted):
    """TF-IDF of each column apart, so that a short brand weighs as much as a long title."""

    words: Tensor  # JSON: each column's vocabulary
    idf: Tensor  # [words]
    projection: Tensor  # [words, size]

    def __init__(self) -> None:
        super().__init__("words", "idf", "projection")

    def fit(self, text: pd.DataFrame, size: int, seed: int) -> bool:
        """Returns whether any two items share a word; if none do, there is nothing to learn."""
        words, frequencies = {}, []
        for column in text:
            counter = _counter(min_df=2, max_features=_MOST_WORDS)
            with suppress(ValueError):  # No word occurs twice in this column.
                frequencies.append(np.ravel(counter.fit_transform(text[column]).sum(axis=0)))
                words[column] = counter.get_feature_names_out().tolist()
        if not words:
            return False
        self.words = json_tensor(words)
        self.idf = torch.from_numpy(np.log(len(text) / np.concatenate(frequencies)) + 1).float()
        matrix = self._matrix(text)
        _, _, axes = randomized_svd(matrix, min(size, *matrix.shape), n_iter=3, random_state=seed)
        self.projection = torch.from_numpy(axes.T.copy()).float()
        return True

    @property
    def columns(self) -> list[str]:
        return list(tensor_json(self.words)) if len(self.words) else []

    def forward(self, text: pd.DataFrame) -> Tensor:
        vectors = self._matrix(text) @ self.projection.cpu().numpy()
        return F.normalize(torch.from_numpy(vectors), dim=1)

    def _matrix(self, text: pd.DataFrame) -> scipy.sparse.csr_matrix:
        blocks, idf = [], self.idf.cpu().numpy()
        for column, words in tensor_json(self.words).items():
            counts = _counter(vocabulary=words).transform(text[column])
            blocks.append(normalize(counts.multiply(idf[: len(words)])))
            idf = idf[len(words) :]
        return scipy.sparse.hstack(blocks, format="csr")


def _counter(**options: object) -> CountVectorizer:
    return CountVectorizer(
        preprocessor=lambda text: html.unescape(text).lower(),
        token_pattern=_WORD,
        binary=True,
        dtype=np.float32,
        **options,
    )


def encode_text(text: pd.DataFrame, encoder: str, device: torch.device, show: bool) -> Tensor:
    """Mean-pooled vectors of each row's joined columns, cached by encoder and content."""
    sentences = [html.unescape(". ".join(filter(None, row))) for row in text.to_numpy()]
    weights = sorted((p.name, p.stat().st_mtime_ns) for p in Path(encoder).glob("*"))
    key = hashlib.sha256(json.dumps([encoder, weights, sentences]).encode()).hexdigest()[:32]
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = home / "recbole-ext" / f"{key}.safetensors"
    with suppress(OSError, SafetensorError):
        return load_file(cache)["vectors"]
    log.info(f"encoding the text of {len(sentences):,} items with {encoder}")
    vectors = _run_encoder(sentences, encoder, device, show)
    with suppress(OSError), replacing(cache) as scratch:  # A cache is never worth a failed run.
        scratch.write_bytes(save({"vectors": vectors}))
    return vectors


@torch.no_grad()
def _run_encoder(sentences: list[str], name: str, device: torch.device, show: bool) -> Tensor:
    import transformers

    transformers.logging.disable_progress_bar()
    dtype = torch.bfloat16 if has_fast_bfloat16(device) else torch.float32
    try:
        # Loading draws random numbers, and a run must not depend on whether the cache was warm.
        with torch.random.fork_rng(devices=[]):
            tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            model = transformers.AutoModel.from_pretrained(name, use_safetensors=True)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot load the text_encoder {name} ({str(error).splitlines()[0]}); "
            "--text_encoder=null uses TF-IDF alone, which needs no download"
        ) from None
    model = (model.get_encoder() if model.config.is_encoder_decoder else model).to(device, dtype)
    tokens = tokenizer(sentences, truncation=True, max_length=_MOST_TOKENS)["input_ids"]
    lengths = torch.tensor([len(row) for row in tokens])
    vectors = torch.zeros(len(sentences), model.config.hidden_size)
    # Sentences of one length make a batch, so nothing is padding.
    groups = ((lengths == length).nonzero()[:, 0] for length in lengths[lengths > 0].unique())
    for rows in progress([rows for group in groups for rows in group.split(64)], "text", show):
        batch = torch.tensor([tokens[row] for row in rows.tolist()], device=device)
        vectors[rows] = model(input_ids=batch).last_hidden_state.float().mean(dim=1).cpu()
    return F.normalize(vectors, dim=1)
