"""Time TDBSR's `paper` preset on a CPU, beside the literal equations that the tests keep."""

from timing import endless, options, our_steps, per_second, plain_steps, prepared, report

from tests import literal_tdbsr

if __name__ == "__main__":
    arguments = options(__doc__, "jd")
    stages, split = prepared("TDBSR", arguments, preset="paper", use_gpu=False)
    ours = per_second(our_steps(stages.model, split, len), arguments.seconds)
    stages, split = prepared("TDBSR", arguments, preset="paper", use_gpu=False)
    model = stages.model
    batches = endless(model.batches(split.train))
    steps = plain_steps(
        model, batches, lambda batch: (literal_tdbsr.loss(model, batch), len(batch))
    )
    report("TDBSR (paper), training targets", ours, per_second(steps, arguments.seconds))
