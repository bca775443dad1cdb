# FPMC has no dropout; weight decay is its regularizer.
learning_rate: [0.001, 0.003, 0.01]
weight_decay: [0.0, 1e-6, 1e-5, 1e-4]
