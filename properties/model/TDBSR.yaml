# TDBSR's default, chosen on validation data.

# The paper's parts. The first four switches are its ablations
use_teem: true            # TEEM, the tail item enhancement
use_hitm: true            # HITM, the mixer over the trend's events
use_abip: true            # ABIP, the mixer over the latest auxiliary events
use_idem: true            # IDEM, the scorer of diversity events
use_mask: true            # The mask generator. Without it, every event is trend
embedding_size: 64        # d, the width of item and behavior embeddings
tail_share: 0.05          # The share of items, rarest first, that TEEM enhances
tail_alpha: 0.3           # alpha, the rate of the context's moving average
tail_beta: 0.3            # beta, the context's share of a tail item's embedding
tail_reach: 2             # s, the neighbors on each side that make the context
tail_write_back: false    # Write the blend into the embedding table after each step
recent_items: 3           # f, the latest items that make the trend proxy
trend_threshold: 0.0      # gamma, the cosine to the proxy above which an event is trend
n_layers: 1               # N, the blocks of TIEB and FFEB
n_heads: 2                # H, FFEB's heads
token_inner_size: 16      # TIEB's hidden width
inner_size: 64            # FFEB's hidden width
intent_length: 5          # L', the events of each auxiliary behavior that ABIP reads
trend_weight: 0.8         # lambda, the trend's weight beside the diversity's
dropout_prob: 0.2         # Dropout on the pooled trend
loss_type: CE             # CE, or the paper's BCE

# Our additions
learn_trend_weight: true  # Learn lambda, starting from trend_weight
gate_bias: 3.0            # The gate's first logit for HITM against ABIP. At 3, ABIP starts with 5%
input_dropout_prob: 0.2   # Dropout on the events that HITM and IDEM read
tie_outputs: true         # Score by cosine to the item embeddings; IDEM then pools first
temperature: 0.08         # Divides that cosine
negatives: 8192           # Random items scored in a step, beside the batch's; or all, if twice as many
repeat_mixture: true      # Choose between the window's items and something new
repeat_size: 64           # The width of that chooser
repeat_layers: 1          # Its mixer blocks
auxiliary_ratio: 2.0      # Auxiliary events to predict in an epoch, for each target event

# Training
epochs: 7
learner: adamw
learning_rate: 0.005
weight_decay: 0.05
warmup_steps: 60
decay_share: 0.6
