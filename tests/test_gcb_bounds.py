import pytest
import torch
from torch.testing import assert_close

from recbole_ext import InputError, Recommender
from tests.builders import untrained


@torch.no_grad()
def test_full_sort_predict_takes_a_few_rows_at_a_time(data_path, monkeypatch):
    model, split = untrained("GCB", "shop", data_path)
    batch = model.interaction(split.test.histories)[:20]
    whole, sizes, score = model.full_sort_predict(batch), [], model._exhaustive_scores
    monkeypatch.setattr(type(model), "beams_at_once", 31)
    monkeypatch.setattr(model, "_exhaustive_scores", lambda b: sizes.append(len(b)) or score(b))
    assert_close(model.full_sort_predict(batch), whole)
    assert sizes == [8, 8, 4]


def test_too_many_trajectories_are_refused(trained):
    recommender = Recommender.load(trained("GCB").output_dir)
    with pytest.raises(InputError, match="from 1 to 100"):
        recommender.trajectories([["i1", "i2"]], topk=101)
