"""Take 5% of a dataset's items out of training, add them by their text, and score both kinds.

The users, histories and targets are the full dataset's. The comparison is a model trained on
everything, so the cost to the other targets counts the lost events as well as the new rivals.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_ext import Recommender, run, tune_process
from recbole_ext.data.sources.download import find_dataset
from recbole_ext.runs.pipeline import make_settings

TEXT = {"sep": "\t", "dtype": str, "keep_default_na": False}


def hit_rates(recommender, histories, targets, new):
    found = recommender.recommend(histories, topk=10, exclude_seen=False)
    hits = targets.merge(found, on=["user_id", "step", "item_id"], how="left")["rank"].notna()
    is_new = targets["item_id"].isin(new)
    return (
        f"{hits[is_new].mean():.4f} on {is_new.sum():,} new, {hits[~is_new].mean():.4f} on others"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full_run", type=Path, required=True, help="a GCB run's folder, at k=1")
    parser.add_argument("--output_dir", help="keep the reduced run here")
    arguments = parser.parse_args()
    tune_process()
    full = arguments.full_run
    settings = make_settings(None, None, [full / "config.yaml"])
    source, name = find_dataset(settings), settings.dataset
    catalogue = sorted(Recommender.load(full).items)
    new = np.random.default_rng(0).choice(catalogue, len(catalogue) // 20, replace=False)
    histories = full / "test_histories.inter"
    targets = pd.read_csv(full / "test_targets.tsv", **TEXT)
    targets["step"] = targets["step"].astype(int)

    # Cut from the test histories, each user's last event is at most the validation target; with
    # the test target after it, the reduced run holds out at least what the full run did.
    events = pd.read_csv(histories, **TEXT)
    latest = pd.to_numeric(events.iloc[:, -1]).max()
    last = targets[["user_id", "item_id"]].assign(timestamp=str(latest + 1))
    events = pd.concat([events, last.set_axis(events.columns, axis=1)])
    items = pd.read_csv(source / f"{name}.item", **TEXT)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, name)).mkdir()
        for table, suffix in ((events, "inter"), (items, "item")):
            kept = table[~table["item_id:token"].isin(new)]
            kept.to_csv(folder / f"{name}.{suffix}", sep="\t", index=False)
        unfiltered = {"user_inter_num_interval": None, "item_inter_num_interval": None}
        where = {"data_path": scratch, "output_dir": arguments.output_dir or Path(scratch, "run")}
        result = run(config_file_list=[full / "config.yaml"], config_dict=unfiltered | where)
        grown = Recommender.load(result.output_dir)
    print(
        "HR@10, trained on everything:", hit_rates(Recommender.load(full), histories, targets, new)
    )
    print("HR@10, before adding:", hit_rates(grown, histories, targets, new))
    grown.add_items(items[items["item_id:token"].isin(new)])
    print("HR@10, after adding:", hit_rates(grown, histories, targets, new))


if __name__ == "__main__":
    main()
