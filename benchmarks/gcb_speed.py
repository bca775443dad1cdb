"""Time the default GCB beside `transformers`' T5, at the paper's size, on the same semantic IDs."""

import itertools

import torch
from timing import endless, options, our_steps, per_second, plain_steps, prepared, report
from transformers import T5Config, T5ForConditionalGeneration

from recbole_ext.data.batches import FUTURE, PrefixBatches, interaction_of
from recbole_ext.evaluation.evaluator import evaluate

WINDOW, BATCH, BEAMS, CODES = 20, 256, 100, 256


def token_table(model):
    """Each item's tokens. 0 pads and 1 ends."""
    codes = model.tokenizer.codes.clamp(max=CODES - 1)
    tokens = codes + 2 + CODES * torch.arange(codes.shape[1], device=codes.device)
    tokens[0] = 0
    return tokens


def plain_t5(tokens):
    sizes = {"d_model": 128, "d_ff": 1024, "d_kv": 64, "num_layers": 4, "num_heads": 6}
    config = T5Config(vocab_size=2 + CODES * tokens.shape[1], decoder_start_token_id=0, **sizes)
    return T5ForConditionalGeneration(config).to(tokens.device)


def t5_training(t5, tokens, split, settings):
    def loss_and_targets(batch):
        inputs = tokens[batch["item_id_list"]].flatten(1)
        labels = torch.nn.functional.pad(tokens[batch["item_id"]], (0, 1), value=1)
        return t5(input_ids=inputs, attention_mask=inputs > 0, labels=labels).loss, len(batch)

    return plain_steps(t5, endless(PrefixBatches(split.train, settings, 1)), loss_and_targets)


def t5_decoding(t5, tokens, split, settings, users=8):
    length = tokens.shape[1]
    for start in itertools.count(0, users):
        batch = interaction_of(split.valid.histories[start : start + users], settings)
        inputs = tokens[batch["item_id_list"].to(tokens.device)].flatten(1)
        search = {"num_beams": BEAMS, "num_return_sequences": BEAMS, "min_new_tokens": length}
        t5.eval().generate(inputs, attention_mask=inputs > 0, max_new_tokens=length, **search)
        yield users


def our_evaluation(stages, queries):
    while True:
        yield len(evaluate(stages, queries).ranks)


if __name__ == "__main__":
    arguments = options(__doc__, "amazon-beauty")
    stages, split = prepared("GCB", arguments)
    model = stages.model
    tokens, seconds = token_table(model), arguments.seconds
    t5 = plain_t5(tokens)
    padded = model.settings.replace(MAX_ITEM_LIST_LENGTH=WINDOW, train_batch_size=BATCH)
    ours = per_second(our_steps(model, split, lambda b: int(b[FUTURE].count_nonzero())), seconds)
    report(
        "GCB, training targets", ours, per_second(t5_training(t5, tokens, split, padded), seconds)
    )
    ours = per_second(our_evaluation(stages, split.valid.sample(4000)), seconds)
    report(
        "GCB, evaluated users", ours, per_second(t5_decoding(t5, tokens, split, padded), seconds)
    )
