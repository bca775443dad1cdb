# The paper's model and settings; docs/tdbsr.md lists the departures.
# Where the paper gives a grid, the value is one of the grid's.
tail_write_back: true
n_layers: 3
token_inner_size: 64
trend_threshold: 0.2
loss_type: BCE
ranker: false
learn_trend_weight: false
gate_bias: 0.0
dropout_prob: 0.2
input_dropout_prob: 0.0
tie_outputs: false
repeat_mixture: false
auxiliary_ratio: 0
epochs: 300
train_batch_size: 512
learner: adam
learning_rate: 0.001
weight_decay: 0.0001
warmup_steps: 0
decay_share: 0
stopping_step: 19
