"""Time GCB's `paper` preset beside plain `transformers`, with the same weights."""

import copy

from gcb_speed import our_evaluation, t5_decoding, t5_training, token_table
from timing import options, our_steps, per_second, prepared, report

if __name__ == "__main__":
    arguments = options(__doc__, "amazon-beauty")
    stages, split = prepared("GCB", arguments, preset="paper")
    model = stages.model
    t5, seconds = copy.deepcopy(model.lean.t5), arguments.seconds
    plain = t5, token_table(model), split, model.settings
    ours = per_second(our_evaluation(stages, split.valid.sample(100)), seconds)
    report("GCB (paper), users at 100 beams", ours, per_second(t5_decoding(*plain), seconds))
    ours = per_second(our_steps(model, split, len), seconds)
    report("GCB (paper), training targets", ours, per_second(t5_training(*plain), seconds))
