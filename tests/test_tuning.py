import os
from pathlib import Path
from types import SimpleNamespace

import optuna
import pytest

from recbole_ext import InputError, tune
from recbole_ext.training.fitting import Fitter


@pytest.fixture
def tried(monkeypatch):
    """The settings of each trial. Nothing is trained."""
    seen = []
    score = SimpleNamespace(score=0.5)
    monkeypatch.setattr(Fitter, "fit", lambda _, settings, split: seen.append(settings) or score)
    return seen


def test_a_range_follows_the_settings_type(data_path, tried):
    Path("s.yaml").write_text("code_score_weight: {low: 0, high: 1}\nbeams: {low: 1e1, high: 1e2}")
    tune("GCB", "shop", 4, "s.yaml", config_dict={"data_path": data_path})
    assert len({settings.code_score_weight for settings in tried} - {0, 1}) == 4
    assert all(10 <= settings.beams <= 100 for settings in tried)


def test_a_range_of_words_is_refused():
    Path("s.yaml").write_text("learner: {low: adam, high: sgd}")
    with pytest.raises(InputError, match=r"s\.yaml: learner is not a number"):
        tune("GCB", "d", 1, "s.yaml")


def test_a_shipped_space_is_cut_to_the_keys_that_apply(data_path, tried):
    best = tune("GCB", "shop", 2, config_dict={"data_path": data_path, "preset": "paper"})
    assert set(best.settings) == {"learning_rate", "hidden_dropout_prob"}
    assert [settings.generator for settings in tried] == ["t5", "t5"]


def test_the_same_command_resumes_in_a_folder_of_any_name(data_path, tried):
    folder = "50%25 off%" + "?a=b" * (os.name != "nt")
    for _ in range(2):
        tune("GCB", "shop", 2, config_dict={"data_path": data_path, "output_dir": folder})
    assert len(tried) == 2
    assert sorted(map(str, Path().rglob("*.db"))) == [str(Path(folder, "study.db"))]


def test_optunas_log_level_is_left_as_it_was(data_path, tried):
    optuna.logging.set_verbosity(optuna.logging.INFO)
    tune("GCB", "shop", 1, config_dict={"data_path": data_path})
    assert optuna.logging.get_verbosity() == optuna.logging.INFO
