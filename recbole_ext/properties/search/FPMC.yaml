# FPMC has no dropout; weight decay is its regularizer.
learning_rate: [0.001, 0.002, 0.005, 0.01]
embedding_size: [64, 128, 256]
weight_decay: [0.0, 1e-6, 1.4e-6, 1e-5]
