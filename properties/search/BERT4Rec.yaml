learning_rate: [0.001, 0.003, 0.01]
hidden_dropout_prob: [0.1, 0.2, 0.4]
mask_ratio: [0.2, 0.4]
