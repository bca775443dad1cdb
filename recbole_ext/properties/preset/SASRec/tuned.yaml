# Chosen on the validation data of Beauty, Cell Phones and ml-100k. The weight decay suits
# an epoch of about 50 steps; on larger data, lower it in proportion.
hidden_size: 128
n_layers: 1
hidden_dropout_prob: 0.3
attn_dropout_prob: 0.1
learner: adamw
learning_rate: 0.008
weight_decay: 1.5
