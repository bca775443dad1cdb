# The paper's model and settings; docs/gcb.md lists the departures.
# The paper gives no window or head size; these are TIGER's.
generator: t5
hidden_size: 128
n_layers: 4
n_heads: 6
inner_size: 1024
hidden_dropout_prob: 0.1
constrained: false
beams: 100
MAX_ITEM_LIST_LENGTH: 20
quantizer: rqvae
whitening: 0
neighbor_weight: 0
epochs: 300
train_batch_size: 256
learner: adam
learning_rate: 0.0001
weight_decay: 0
warmup_steps: 0
decay_share: 0
eval_after: 50
eval_step: 1
