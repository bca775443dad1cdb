"""How item text is read, and its vectors by TF-IDF and SVD."""

import html
import re
import unicodedata
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
import torch.nn.functional as F
from pydantic import BaseModel
from torch import Tensor

from recbole_ext.items.encoder_files import Recipe
from recbole_ext.system.tensors import Fitted, json_tensor, tensor_json

# Chinese, Japanese and Thai have no spaces, so there each character is a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"[^\W{_UNSPACED}]"
_MOST_WORDS = 20_000
_MOST_FITTED_ITEMS = 20_000  # The leading axes of a sample are nearly those of all items.


class TextReading(BaseModel):
    """How a model's item text was read. It is saved, so that new items are read alike."""

    columns: list[str]
    keeps_marks: bool = True  # whether accents and vowel signs are composed, and stay in words
    passage_tokens: int | None = 64  # the most that an encoder gets of several columns at once
    recipe: Recipe | None = None  # in the place of the encoder's own

    @classmethod
    def of(cls, text: pd.DataFrame) -> "TextReading":
        """Read the columns that tell some items apart."""
        described = text[(text != "").any(axis=1)]
        return cls(columns=[column for column in text if described[column].nunique() > 1])

    def clean(self, cell: str) -> str:
        cell = html.unescape(cell)
        return unicodedata.normalize("NFC", cell) if self.keeps_marks else cell

    def words(self, cell: str) -> list[str]:
        return _word_pattern(self.keeps_marks).findall(self.clean(cell).lower())


class Tfidf(Fitted):
    """TF-IDF of each column apart, so that a short brand weighs as much as a long title."""

    words: Tensor  # JSON: each column's vocabulary
    idf: Tensor  # [words]
    projection: Tensor  # [words, size]

    def __init__(self) -> None:
        super().__init__("words", "idf", "projection")

    def fit(self, text: pd.DataFrame, reading: TextReading, size: int, seed: int) -> None:
        """Learn the words that two or more items share. Without any, vectors have no width."""
        from sklearn.utils.extmath import randomized_svd  # A saved model need not wait for it.

        words, frequencies = {}, []
        for column in reading.columns:
            counter = _counter(reading, min_df=2, max_features=_MOST_WORDS)
            with suppress(ValueError):  # No word occurs twice in this column.
                frequencies.append(np.ravel(counter.fit_transform(text[column]).sum(axis=0)))
                words[column] = counter.get_feature_names_out().tolist()
        if not words:
            return
        self.words = json_tensor(words)
        self.idf = torch.from_numpy(np.log(len(text) / np.concatenate(frequencies)) + 1).float()
        if len(text) > _MOST_FITTED_ITEMS:
            described = text[(text[list(words)] != "").any(axis=1)]
            text = described.sample(min(len(described), _MOST_FITTED_ITEMS), random_state=seed)
        matrix = self._matrix(text, reading)
        _, _, axes = randomized_svd(matrix, min(size, *matrix.shape), n_iter=3, random_state=seed)
        self.projection = torch.from_numpy(axes.T.copy()).float()

    def forward(self, text: pd.DataFrame, reading: TextReading) -> Tensor:
        if len(self.words) == 0:
            return torch.zeros(len(text), 0)
        vectors = self._matrix(text, reading) @ self.projection.cpu().numpy()
        return F.normalize(torch.from_numpy(vectors), dim=1)

    def _matrix(self, text: pd.DataFrame, reading: TextReading) -> scipy.sparse.csr_matrix:
        from sklearn.preprocessing import normalize

        blocks, idf = [], self.idf.cpu().numpy()
        for column, words in tensor_json(self.words).items():
            counts = _counter(reading, vocabulary=words).transform(text[column])
            blocks.append(normalize(counts.multiply(idf[: len(words)])))
            idf = idf[len(words) :]
        return scipy.sparse.hstack(blocks, format="csr")


def _counter(reading: TextReading, **options: object) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(analyzer=reading.words, binary=True, dtype=np.float32, **options)


@cache
def _word_pattern(keeps_marks: bool) -> re.Pattern[str]:
    if not keeps_marks:
        return re.compile(rf"[{_UNSPACED}]|{_LETTER}+")
    # `\w` leaves out combining marks and joiners, though they are parts of words.
    marks = "".join(c for c in map(chr, range(0x20000)) if unicodedata.category(c)[0] == "M")
    mark = rf"(?:(?![\0-\xff])[{marks}\u200c\u200d])"
    return re.compile(rf"[{_UNSPACED}]{mark}*|{_LETTER}+(?:{mark}+{_LETTER}*)*")
