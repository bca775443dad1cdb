# Chosen on the validation data of Beauty and Cell Phones.
embedding_size: 256
learning_rate: 0.002
weight_decay: 1.4e-6
