"""The settings of every run, and those of every model that is trained."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from recbole_ext import limits
from recbole_ext.errors import InputError, did_you_mean
from recbole_ext.settings import types
from recbole_ext.settings.remarks import Remarks
from recbole_ext.settings.types import Count, FilePath, Interval, Name, Share, Weight, Whole

if TYPE_CHECKING:
    import torch

S = TypeVar("S", bound="Settings")


class Settings(BaseModel):
    """What is run, on which data, and how it is split and scored."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        protected_namespaces=(),
        use_attribute_docstrings=True,
        **types.STRICTNESS,
    )

    model: Name
    """The model's name."""
    model_class: Any = Field(exclude=True)
    """The class that is built for it, which follows from the name."""
    remarks: Any = Field(Remarks(), exclude=True)
    """What the log has to say about the values that these settings were made from."""
    dataset: Name
    """A folder under `data_path`, or a dataset to download."""

    # The run
    preset: Name | None = None
    """A named layer of settings from properties/preset, such as `paper`."""
    output_dir: FilePath | None = None
    """Where the run writes. By default, a new folder under `checkpoint_dir`."""
    checkpoint_dir: FilePath = "saved"
    """Where new run folders are made."""
    overwrite: bool = False
    """Replace the run that is in `output_dir`."""
    resume: bool = False
    """Go on with the run in `output_dir` from its last epoch."""
    refit: bool | None = None
    """Save a model that has also learnt the held-out events. By default, when split by date."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 2020
    """Seeds everything but the split, which is the same for every run."""
    use_gpu: bool = True
    """Use a CUDA device if there is one."""
    gpu_id: Whole | None = None
    """The CUDA device to use, if there is any."""
    show_progress: bool = True
    """Show progress bars, when standard error is a terminal."""
    state: types.LogLevel = "info"
    """The least level to log: info, warning or error. debug adds the defaults unlike RecBole's."""
    log_wandb: bool = False
    """Also send the training curves to Weights & Biases, which must be installed."""
    wandb_project: Name = "recbole"
    """The project that they go to."""

    # Files
    data_path: FilePath = "dataset"
    """The folder that holds one folder for each dataset."""
    cache_events: bool = True
    """Keep a large dataset's prepared events in the cache folder, for other runs and processes."""
    encoding: types.Encoding = "utf-8"
    """The text encoding of the atomic files."""
    field_separator: types.Separator = "\t"
    """Separates the columns of atomic files."""
    seq_separator: types.Separator = " "
    """Separates the values within a `token_seq` or `float_seq` field."""
    USER_ID_FIELD: Name = "user_id"
    """The column of user ids."""
    ITEM_ID_FIELD: Name = "item_id"
    """The column of item ids."""
    item_key: Name | None = None
    """The `.item` file's column of item ids, if it is not named as `ITEM_ID_FIELD`."""
    TIME_FIELD: Name | None = "timestamp"
    """The column of times, as numbers or ISO dates. Null takes file order."""
    RATING_FIELD: Name = "rating"
    """The column that `rating_behaviors` reads."""
    BEHAVIOR_FIELD: Name | None = "behavior"
    """The column of behaviors, used if the file has it. Null ignores it."""
    LIST_SUFFIX: Name = "_list"
    """Added to a column's name to name its values over a history, as in `item_id_list`."""
    ITEM_LIST_LENGTH_FIELD: Name = "item_length"
    """The field of a batch that holds each history's length."""
    target_behavior: types.Behavior | None = "buy"
    """The behavior to predict. Null predicts every event."""
    rating_behaviors: types.BehaviorIntervals | None = None
    """Behaviors made from ratings, as `{dislike: "[1,3]", like: "(3,5]"}`."""
    load_col: types.ColumnLists | None = None
    """`{item: [...]}` limits item text. With `inter`, only what it names loads, as in RecBole."""
    unload_col: types.ColumnLists | None = None
    """`{item: [...]}` leaves columns out, of item text and of features."""
    source_layout: types.ColumnNames | None = None
    """Written by `convert`: the log's own column names and time format, to read more of it."""

    # Filters, in the order that they apply
    rm_dup_inter: Literal["first", "last"] | None = None
    """Keep only the first or the last event of each user and item."""
    rm_dup_behavior: bool = False
    """Keep only the first event of each user, item and behavior."""
    val_interval: types.ValueRules | None = None
    """Keep rows by value, as `{rating: "[3,inf)", brand: [a, b]}`."""
    filter_inter_by_user_or_item: bool = False
    """Drop events whose user or item is not in the `.user` or `.item` file."""
    user_inter_num_interval: Interval | None = None
    """Keep users by their number of events, as `"[5,inf)"`."""
    item_inter_num_interval: Interval | None = None
    """Keep items likewise. The two filters repeat until both hold."""
    item_target_num_interval: Interval | None = None
    """Keep items by their number of target events, in one pass."""

    # The split
    split: Name = "leave_k_out"
    """`leave_k_out` holds out each user's last events, `date` a period, and `ratio` a share."""
    benchmark_filename: Annotated[types.Names, Field(min_length=2, max_length=3)] | None = None
    """`[train, valid, test]` or `[train, test]` uses files that RecBole's layout has split."""
    leave_out: Literal["valid_and_test", "valid_only", "test_only"] = "valid_and_test"
    """For `leave_k_out`: what a user's last events are held out for. It is RecBole's `LS`."""
    test_short_users: bool = False
    """For `leave_k_out`: as RecBole does, test users who have too few events to validate on."""
    user_target_num_interval: Interval | None = "[5,inf)"
    """For `leave_k_out` with a target behavior: test only users who have so many of it."""
    train_short_users: bool = True
    """For `leave_k_out`: train on users who are not tested. The papers drop them."""
    rm_held_out_items: bool = False
    """For `leave_k_out`: delete a user's auxiliary events on their held-out items."""
    split_ratios: types.Ratios = [0.8, 0.1, 0.1]
    """For `ratio`: the shares of training, validation and test targets. It is RecBole's `RS`."""
    split_by_user: bool = True
    """For `ratio`: divide each user's targets, or else all targets in time order."""
    valid_from: Name = "0.8"
    """For `date`: where validation starts, as a date or a share of the events."""
    test_from: Name = "0.9"
    """For `date`: where the test starts."""
    test_until: Name | None = None
    """For `date`: where the test ends. By default, after the last event."""

    # The task
    target_len: Annotated[int, Field(ge=1, le=limits.STEPS)] = 1
    """k, the number of future items to predict."""
    MAX_ITEM_LIST_LENGTH: types.Window = 50
    """The window: how many of a history's latest events a model reads."""
    topk: types.Cutoffs = [5, 10, 20]
    """The cut-offs of the metrics."""
    valid_metric: types.Metric = "mndcg@10"
    """Drives early stopping and every choice, under the `all` ranking."""
    metrics: types.MetricNames = []
    """Those of RecBole's ranking metrics to report beside HR and NDCG, as `[MRR, GiniIndex]`."""
    tail_ratio: types.Positive = 0.1
    """TailPercentage's tail: this share of the items or, above 1, those with so few events."""
    valid_mode: types.Mode = "full"
    """Rank among all items, or among N drawn uniformly (`uniN`) or by popularity (`popN`)."""
    test_mode: types.Mode = "full"
    """Likewise, for the test."""
    eval_batch_size: Count = 256
    """The most histories that are ranked at once."""
    ranker: bool = False
    """Order the model's candidates, and those of the rules, with a learnt second stage."""
    recommend_unknown_items: bool = True
    """Let the ranker and the rules list a history's items that are not in the catalogue."""

    # Item vectors, for GCB and the ranker
    item_vectors: Literal["auto", "text", "cooccurrence", "file", "random"] = "auto"
    """Where item vectors come from. `auto` takes a file, or else text, or else co-occurrence."""
    text_encoder: FilePath | None = None
    """A pretrained encoder, by hub name or folder, that is used beside TF-IDF."""
    item_vector_file: FilePath | None = None
    """An atomic file with item ids and one `float_seq` column."""
    vector_size: Annotated[int, Field(ge=1, le=4096)] | None = None
    """The width of item vectors. By default 384, falling to 64 as items pass 87,000."""
    whitening: Share = 0.5
    """0 keeps the vectors' principal components as they are, and 1 gives them equal variance."""

    @classmethod
    def of(cls: type[S], values: dict[str, Any]) -> S:
        """Read each value, which may be text, as its setting's type."""
        try:
            settings = cls(**{key: types.bool_as_text(value) for key, value in values.items()})
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            if key not in cls.model_fields:
                hint = did_you_mean(key, cls.names())
                raise InputError(f"{values['model']} has no setting {key}{hint}") from None
            raise types.invalid(key, values[key], error) from None
        settings.check()
        return settings

    @classmethod
    def names(cls) -> list[str]:
        """The names that a user can set."""
        return [key for key, field in cls.model_fields.items() if not field.exclude]

    def check(self) -> None:
        """Refuse values that do not go together."""
        cutoff = int(self.valid_metric.partition("@")[2])
        if cutoff not in self.topk:
            raise InputError(
                f"valid_metric is {self.valid_metric}, but topk lacks {cutoff}; change either"
            )
        if not self.split_ratios[0] or not any(self.split_ratios[1:]):
            raise InputError("split_ratios needs a share for training, and one to hold out")
        from_file = self.item_vectors == "file"
        if from_file != bool(self.item_vector_file) and self.item_vectors != "auto":
            raise InputError(
                "item_vector_file goes with item_vectors=file or auto, and file needs it"
            )

    def values(self) -> dict[str, Any]:
        """Every setting, as plain values that make the same settings again."""
        return self.model_dump()

    def replace(self: S, **changes: Any) -> S:
        return self.of(dict(self) | changes)

    def score(self, metrics: Mapping[str, float]) -> float:
        """`valid_metric` among these, with its sign turned if need be so that more is better."""
        return types.oriented(self.valid_metric, metrics[self.valid_metric])

    def loads_file(self, suffix: str) -> bool:
        """Whether `load_col` admits the `.user` or `.item` file."""
        return not self.load_col or "inter" not in self.load_col or suffix in self.load_col

    @property
    def has_test(self) -> bool:
        has_none = {
            "leave_k_out": self.leave_out == "valid_only",
            "ratio": not self.split_ratios[2],
        }
        return bool(self.benchmark_filename) or not has_none.get(self.split)

    @property
    def reads_event_columns(self) -> bool:
        """Whether the model may read more of an event than its item, behavior and time."""
        return False

    @property
    def saves_all_events(self) -> bool:
        return self.split == "date" if self.refit is None else self.refit

    @property
    def device(self) -> "torch.device":
        from recbole_ext.system.hardware import choose_device  # `convert` needs no torch.

        return choose_device(self.use_gpu, self.gpu_id)


class TrainingSettings(Settings):
    """The settings of a model that is trained by gradient descent."""

    largest_batch: ClassVar[int] = 2048  # unless `train_batch_size` is set

    epochs: Count | None = 300
    """The most passes over the training targets. GCB and TDBSR choose by the data's size."""
    train_minutes: types.Positive | None = None
    """The most time for gradient descent, shared by a run's trainings. The rate decays by then."""
    train_batch_size: Count | None = None
    """Targets a step. By default a 48th of them, from 32 to 2,048 (GCB 1,024; TDBSR 512)."""
    learner: types.Learner = "adam"
    """The optimizer: adam, adamw, muon, sgd, adagrad or rmsprop."""
    learning_rate: types.Positive = 0.001
    """The rate between warm-up and decay."""
    weight_decay: Weight = 0.0
    """Weight decay, as the optimizer defines it."""
    warmup_steps: Whole = 0
    """The steps over which the rate rises from zero."""
    decay_share: Share = 0.0
    """The last share of all steps, over which the rate falls to zero."""
    clip_grad_norm: types.GradientClipping | None = None
    """Gradient clipping, as `{max_norm: 5}`."""
    enable_amp: bool | None = None
    """Train in bfloat16. By default, where the device has it natively."""
    eval_step: Whole = 1
    """Epochs between validation checks. 0 makes none, and keeps the last epoch."""
    eval_after: Whole = 0
    """Epochs before the first check."""
    stopping_step: Whole = 10
    """Stop after more than this many checks without a gain."""
    valid_users: Count | None = None
    """Users in a check. By default, as many as cost under a tenth of training."""
