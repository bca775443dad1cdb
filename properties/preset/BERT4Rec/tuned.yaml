# The best on the validation data of Beauty, Cell Phones and ml-100k together. The weight decay suits
# an epoch of about 50 steps; on larger data, lower it in proportion.
hidden_size: 128
n_layers: 1
hidden_dropout_prob: 0.2
mask_ratio: 0.4
ft_ratio: 0.9
epochs: 16
train_batch_size: ~
learner: adamw
learning_rate: 0.007
weight_decay: 0.6
eval_step: 2
