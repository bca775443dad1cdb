# Settings of every model that is trained.

epochs: 300               # The most passes over the training targets
train_batch_size: ~       # Targets a step. By default a 48th of them, from 32 to 2,048 (TDBSR: 512)
learner: adam             # adam, adamw, sgd, adagrad or rmsprop
learning_rate: 0.001      # The rate between warm-up and decay
weight_decay: 0.0         # As the learner defines it
warmup_steps: 0           # Steps over which the rate rises from zero
decay_share: 0.0          # The last share of all steps, over which the rate falls to zero
clip_grad_norm: ~         # Gradient clipping, as {max_norm: 5}
enable_amp: ~             # Train in bfloat16. By default, where the device has it natively
eval_step: 1              # Epochs between validation checks. 0 makes none and keeps the last epoch
eval_after: 0             # Epochs before the first check
stopping_step: 10         # Stop after more than this many checks without a gain
valid_users: ~            # Users in a check. By default as many as cost under a tenth of training
