# FPMC reads one item of history. Its epochs are short, and it needs many.
MAX_ITEM_LIST_LENGTH: 1
epochs: 100
learning_rate: 0.003
decay_share: 0.6
eval_step: 10
