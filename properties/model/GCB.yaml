# GCB's default, chosen on validation data.

# Semantic IDs
item_vectors: auto        # text, cooccurrence, file or random. auto takes file, text, cooccurrence
text_encoder: ~           # A pretrained encoder, by hub name or folder, used beside TF-IDF
item_vector_file: ~       # An atomic file with item ids and one float_seq column
vector_size: 128          # The width of item vectors
whitening: 0.5            # 0 keeps the vectors' principal components as they are; 1 levels them
neighbor_weight: 1.0      # The weight of an item's training neighbors in the vector that is coded
quantizer: kmeans         # kmeans (residual k-means) or rqvae
code_levels: 3            # Codes in an ID, before the one that separates collisions
codebook_size: 256        # The most codes on a level. Small catalogues use fewer
rqvae_steps: 1000         # The RQ-VAE's training steps

# Generator
hidden_size: 128          # The width of item inputs and states
n_layers: 2               # Encoder layers
n_heads: 2                # Attention heads
inner_size: 256           # The width of feed-forward layers
decoder_size: 256         # The width of the code decoder
input_dropout_prob: 0.5   # Dropout on item inputs
hidden_dropout_prob: 0.3  # Dropout inside the encoder
id_dropout_prob: 0.3      # The share of items that lose their id embedding in a step
temperature: 0.07         # Divides the reranker's cosine
code_loss_weight: 0.3     # The weight of the code loss beside the reranker's
negatives: 1024           # Random items that the reranker scores in a step, beside the batch's own
beams: 100                # The width of the search for items
rerank: true              # Rescore the beam's items. false gives generation alone
code_score_weight: 0.0    # The share of the codes' log-probability in a reranked score
history_events: auto      # With behaviors: read all events, target events, or the better of the two

# Training
epochs: 24
learner: adamw
learning_rate: 0.003
weight_decay: 0.05
warmup_steps: 60
decay_share: 0.6
eval_step: 3
