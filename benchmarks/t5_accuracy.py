"""Train GCB's `paper` preset on a short budget, and score a sample of the test users."""

import argparse

from recbole_ext.data.dataset import EventDataset
from recbole_ext.evaluation.evaluator import evaluate
from recbole_ext.hardware import tune_memory
from recbole_ext.pipeline import make_config
from recbole_ext.training.fitting import Fitter

SHORT = {"learning_rate": 0.002, "warmup_steps": 100, "decay_share": 0.6, "train_batch_size": 128}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_path", default="dataset")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--users", type=int, default=4000)
    settings = vars(parser.parse_args()) | SHORT | {"preset": "paper"}
    users = settings.pop("users")
    tune_memory()
    dataset = EventDataset(make_config("GCB", "amazon-beauty", config_dict=settings))
    split, fitter = dataset.build(), Fitter(dataset)
    model, _ = fitter.train(dataset.config, split.train, None, "fit")
    metrics = evaluate(model, split.test.sample(users)).metrics
    print(f"HR@10 {metrics['mhr@10']:.4f}, NDCG@10 {metrics['mndcg@10']:.4f} on {users:,} users")
    print(f"Training took {fitter.seconds['train']:.0f} s")
