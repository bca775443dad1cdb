# RecBole's architecture, with the schedule that our own models get. Chosen on validation data.
hidden_dropout_prob: 0.1
attn_dropout_prob: 0.1
epochs: 10
train_batch_size: 512
learning_rate: 0.004
warmup_steps: 60
decay_share: 0.6
enable_amp: ~
