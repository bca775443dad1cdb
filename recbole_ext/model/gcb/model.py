"""GCB as a RecBole model: a tokenizer, and a generator of its semantic IDs."""

from collections.abc import Iterator

import numpy as np
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_ext.config.config import Config
from recbole_ext.data.batches import FUTURE, Batches, WindowBatches
from recbole_ext.data.dataset import Catalogue, EventDataset
from recbole_ext.data.histories import Histories
from recbole_ext.model.base import TrainedRecommender
from recbole_ext.model.gcb.generator import StepGenerator
from recbole_ext.model.ranking import ItemFilter, RankedLists
from recbole_ext.semantic_id.tokenizer import ItemTokenizer

_BEAMS_AT_ONCE = 1 << 15


class GCB(TrainedRecommender):
    """Huang et al., "Generative Chain of Behavior for User Trajectory Prediction"."""

    def __init__(self, config: Config, dataset: Catalogue) -> None:
        super().__init__(config, dataset)
        self.tokenizer = ItemTokenizer(config)
        self.generator = StepGenerator(config, self.n_items)

    def prepare(self, dataset: EventDataset, train: Histories) -> None:
        self.tokenizer.fit(dataset, train)

    def batches(self, train: Histories) -> Batches:
        return WindowBatches(train, self.config, self.steps)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        return self.generator.loss(*self._history(interaction), interaction[FUTURE], self.tokenizer)

    def step_scores(self, interaction: Interaction) -> Iterator[Tensor]:
        return self.generator.score_all(*self._history(interaction), self.tokenizer)

    def rank(self, histories: Histories, topk: int, wanted: ItemFilter) -> RankedLists:
        history = self._history(self.interaction(histories))
        return RankedLists.stack(list(self.generator.rank(*history, topk, wanted, self.tokenizer)))

    def item_table(self, dataset: EventDataset) -> dict[str, np.ndarray]:
        codes, text = self.tokenizer.codes[1:].cpu().numpy(), dataset.item_text[1:]
        ids = {
            "item_id": dataset.items.tokens[1:],
            "semantic_id": np.array([" ".join(map(str, row)) for row in codes]),
        }
        return ids | {name: text[name].to_numpy() for name in text if name not in ids}

    def rows_at_once(self) -> int:
        return int(max(1, _BEAMS_AT_ONCE // self.config["beams"]))

    def _history(self, interaction: Interaction) -> tuple[Tensor, Tensor]:
        return interaction[self.ITEM_SEQ], interaction[self.ITEM_SEQ_LEN]
