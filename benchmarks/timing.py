"""What the timing scripts share."""

import argparse
import itertools
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from recbole_ext import tune_process
from recbole_ext.data.splits import load_split
from recbole_ext.runs.pipeline import make_settings
from recbole_ext.system.hardware import choose_device, describe
from recbole_ext.training.fitting import Fitter
from recbole_ext.training.trainer import Trainer


def options(description, dataset):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data_path", default="dataset")
    parser.add_argument("--dataset", default=dataset)
    parser.add_argument("--seconds", type=float, default=15, help="for each side of a ratio")
    tune_process()
    print_machine()
    return parser.parse_args()


def print_machine():
    hardware = describe(choose_device(use_gpu=True, gpu_id=None))
    print(f"{hardware['processor']}, {hardware['threads']} threads, torch {torch.__version__}")


def prepared(name, arguments, **changes):
    """The stages of a model that is ready to train, without a ranker, and the split."""
    changes |= {"data_path": arguments.data_path, "show_progress": False, "ranker": False}
    settings = make_settings(name, arguments.dataset, config_dict=changes)
    split = load_split(settings)
    return Fitter().prepare(settings, split.before_valid, {}), split


def per_second(work, seconds):
    """`work` yields how much each of its steps did. The first step only warms up."""
    next(work)
    started, done = perf_counter(), 0
    while perf_counter() - started < seconds:
        done += next(work)
    return done / (perf_counter() - started)


def endless(batches):
    for epoch in itertools.count():
        yield from batches.epoch(np.random.default_rng(epoch))


def our_steps(model, split, count):
    """Our trainer's steps, with the making of each batch. `count` gives a batch's targets."""
    trainer = Trainer(model.train())
    for batch in endless(model.batches(split.train)):
        trainer.step(batch, model.settings.learning_rate)
        yield count(batch)


def plain_steps(module, batches, loss_and_targets):
    """A plain float32 loop with Adam."""
    optimizer = torch.optim.Adam(module.train().parameters())
    for batch in batches:
        optimizer.zero_grad()
        loss, targets = loss_and_targets(batch.to(next(module.parameters()).device))
        loss.backward()
        optimizer.step()
        loss.item()
        yield targets


def report(what, ours, theirs):
    print(f"{what}: {ours:,.0f}/s against {theirs:,.1f}/s, {ours / theirs:,.1f} times", flush=True)
