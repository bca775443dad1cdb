learning_rate: [0.001, 0.002, 0.004, 0.008]
hidden_dropout_prob: [0.1, 0.2, 0.4]
mask_ratio: [0.2, 0.4]
