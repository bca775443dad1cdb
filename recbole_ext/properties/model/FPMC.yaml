# FPMC reads one item of history. The rest was chosen on validation data.
MAX_ITEM_LIST_LENGTH: 1
epochs: 60
learning_rate: 0.01
weight_decay: 1e-6
decay_share: 0.6
eval_step: 10
