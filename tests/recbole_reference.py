"""Stock RecBole's data pipeline, as a reference. Only its NumPy patching is switched off."""

import warnings
from unittest import mock

from recbole.config import Config
from recbole.data.dataset import SequentialDataset

from recbole_ext.recbole.registry import stock


class StockConfig(Config):
    def compatibility_settings(self):
        pass

    def _load_cmd_line(self):
        return {}


def stock_dataset(name, data_path, **settings):
    defaults = {
        "data_path": str(data_path),
        "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
        "train_neg_sample_args": None,
    }
    with warnings.catch_warnings(), mock.patch.dict("os.environ"):
        warnings.simplefilter("ignore")
        return SequentialDataset(StockConfig(stock.SASRec, name, config_dict=defaults | settings))
