learning_rate: [0.001, 0.003, 0.008]
hidden_dropout_prob: [0.2, 0.3, 0.5]
attn_dropout_prob: [0.2, 0.5]
