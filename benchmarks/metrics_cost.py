"""Time an evaluation on ml-100k with none of RecBole's metrics, and with all eleven.

python benchmarks/metrics_cost.py
"""

from time import process_time

from recbole_ext import tune_process
from recbole_ext.data.splits import load_split
from recbole_ext.evaluation.evaluator import evaluate
from recbole_ext.runs.pipeline import make_settings
from recbole_ext.settings.types import RECBOLE_METRICS
from recbole_ext.training.fitting import Fitter

tune_process()  # Or else page faults, which vary, outweigh the metrics.
for model in ("SASRec", "GCB", "TDBSR"):
    plain = make_settings(model, "ml-100k", None, {"ranker": False, "show_progress": False})
    split = load_split(plain)
    stages = Fitter().prepare(plain, split.before_valid, {})
    times = {(): [], RECBOLE_METRICS: []}
    for metrics in [*times] * 9:
        stages.model.settings = plain.replace(metrics=metrics)
        started = process_time()
        evaluate(stages, split.test)
        times[metrics].append(process_time() - started)
    without, with_all = map(min, times.values())
    print(f"{model}: {without:.3f} s, and {with_all:.3f} s ({with_all / without - 1:+.1%})")
