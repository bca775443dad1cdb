"""A second stage with one weight, for GCB's `evidence_weight`."""

import torch
from torch import Tensor

from recbole_ext.data.histories import Histories
from recbole_ext.model.base import Choices, MultiStepRecommender
from recbole_ext.ranking.second_stage import Candidates, SecondStage


class EvidenceSum(SecondStage):
    """The model's score, plus a weight times the sum of followers, likeness and lateness."""

    def __init__(self, model: MultiStepRecommender, choices: Choices) -> None:
        super().__init__(model, ("followers", "likeness", "lateness"), choices)
        self.reach = model.max_seq_length
        self._setting = model.chosen("evidence_weight")

    def visible(self, model: MultiStepRecommender, histories: Histories) -> Histories:
        return model.visible(histories.within(model.n_items, model.n_behaviors))

    def ranking_options(self) -> list[Choices]:
        weights = (0.0, 0.4, 1.0) if self._setting == "auto" else ()
        return [{"evidence_weight": weight} for weight in weights]

    def score(self, candidates: Candidates, cross_fitted: bool) -> Tensor:
        weight = (
            self.choices.get("evidence_weight", 0) if self._setting == "auto" else self._setting
        )
        evidence = torch.stack([values[:, :, 0] for values in candidates.values.values()])
        return candidates.log_probs + float(weight) * evidence.sum(dim=0)
