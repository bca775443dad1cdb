# GCB's default, chosen on validation data.

# Semantic IDs
item_vectors: auto        # text, cooccurrence, file or random. auto takes file, text, cooccurrence
text_encoder: ~           # A pretrained encoder, by hub name or folder, used beside TF-IDF
item_vector_file: ~       # An atomic file with item ids and one float_seq column
vector_size: ~            # The width of item vectors. By default 384, down to 64 as items pass 87,000
whitening: 0.5            # 0 keeps the vectors' principal components as they are; 1 levels them
neighbor_weight: 1.0      # The weight of an item's training neighbors in the vector that is coded
quantizer: kmeans         # kmeans (residual k-means) or rqvae
code_levels: 3            # Codes in an ID, before the one that separates collisions
codebook_size: 256        # The most codes on a level. Small catalogues use fewer
rqvae_steps: 1000         # The RQ-VAE's training steps

# Generator
generator: steps          # steps, our one-pass generator; or t5, the paper's
hidden_size: 128          # The width of inputs and states
n_layers: 2               # Encoder layers; T5 has as many in its decoder
n_heads: 2                # Attention heads
inner_size: 256           # The width of feed-forward layers
hidden_dropout_prob: 0.3  # Dropout inside the layers
beams: 100                # The width of the search for items; with T5, for whole chains
score_chains: false       # Also evaluate whole chains
history_events: auto      # With behaviors: read all events, target events, or the better of the two

# Only for generator: steps
decoder_size: 256         # The width of the code decoder
input_dropout_prob: 0.5   # Dropout on item inputs
id_dropout_prob: 0.4      # The share of items that lose their id embedding in a step
temperature: 0.07         # Divides the reranker's cosine
code_loss_weight: 0.3     # The weight of the code loss beside the reranker's
negatives: 1024           # Random items that the reranker scores in a step, beside the batch's own
rerank: true              # Rescore the beam's items. false gives generation alone
code_score_weight: 0.3    # The share of the codes' log-probability in a reranked score
evidence_weight: auto     # The weight in it of followers, likeness and lateness; auto tries three
step_lists: marginal      # marginal predicts each step directly; chains reads the lists off chains
chain_beams: 10           # The least width of the search for chains
use_codes: true           # false is a control with no semantic IDs, which scores every item

# Only for generator: t5
head_size: 64             # The width of an attention head
constrained: true         # Decode along the trie. false decodes freely, and drops invalid beams
train_examples: prefixes  # Train on every prefix, or only on each user's last k training items

# Training
epochs: 20
learner: adamw
learning_rate: 0.003
weight_decay: 0.05
warmup_steps: 60
decay_share: 0.6
eval_step: 4
