# Chosen on the validation data of Beauty, Cell Phones and ml-100k. It wants a GPU. The weight decay
# suits an epoch of about 50 steps; on larger data, lower it in proportion.
hidden_size: 128
hidden_dropout_prob: 0.2
mask_ratio: 0.4
ft_ratio: 0.9
epochs: 32
train_batch_size: ~
learner: adamw
learning_rate: 0.003
weight_decay: 1.0
eval_step: 2
