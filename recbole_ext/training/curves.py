"""Each epoch's loss and validation score, for TensorBoard and for Weights & Biases."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from recbole_ext.errors import InputError
from recbole_ext.settings.common import Settings
from recbole_ext.training.trainer import Epoch

FOLDER, WANDB_FOLDER = "tensorboard", "wandb"


@dataclass
class Curves:
    """A run may train several models, and each gets a folder of its name."""

    place: Callable[[str], Path]  # where a folder of this name goes
    settings: Settings
    stack: ExitStack
    wandb_run: Any = None
    _writers: dict[str, SummaryWriter] = field(default_factory=dict)

    def add_epoch(self, name: str, number: int, epoch: Epoch) -> None:
        if name not in self._writers:
            # A resumed run hides what an interrupted one wrote after its last checkpoint.
            writer = SummaryWriter(str(self.place(FOLDER) / name), purge_step=number)
            self._writers[name] = self.stack.enter_context(writer)
        values = {"train/loss": epoch.loss}
        if epoch.valid_score is not None:
            values[f"valid/{self.settings.valid_metric}"] = epoch.valid_score
        for tag, value in values.items():
            self._writers[name].add_scalar(tag, value, number)
        self._writers[name].flush()
        if self.wandb_run:
            self.wandb_run.log({f"{name}/{k}": v for k, v in (values | {"epoch": number}).items()})

    def add_test(self, metrics: Mapping[str, float]) -> None:
        if self.wandb_run:
            self.wandb_run.summary.update({f"test/{key}": value for key, value in metrics.items()})


def check_wandb(settings: Settings) -> None:
    if settings.log_wandb and not find_spec("wandb"):
        raise InputError("log_wandb needs wandb; run `pip install wandb`, or set log_wandb=false")


@contextmanager
def recording(place: Callable[[str], Path], settings: Settings) -> Iterator[Curves]:
    """A wandb run that the program has already begun is used, and left open."""
    check_wandb(settings)
    with ExitStack() as stack:
        curves = Curves(place, settings, stack)
        if settings.log_wandb:
            wandb, folder = import_module("wandb"), place(WANDB_FOLDER).parent
            curves.wandb_run = wandb.run or stack.enter_context(
                wandb.init(project=settings.wandb_project, dir=folder, config=settings.values())
            )
        yield curves
