# Settings of every run. A model's YAML may change their defaults.

# The run
preset: ~                 # A named layer of settings from properties/preset, such as paper
output_dir: ~             # Where the run writes. By default, a new folder under checkpoint_dir
checkpoint_dir: saved     # Where new run folders are made
overwrite: false          # Replace the run that is in output_dir
resume: false             # Go on with the run in output_dir from its last epoch
refit: false              # After evaluating, train again on all events, and save that model
seed: 2020                # Seeds everything but the split, which has no randomness
use_gpu: true             # Use a CUDA device if there is one
gpu_id: ~                 # The CUDA device to use, which must then exist
show_progress: true       # Progress bars, when standard error is a terminal
state: info               # The least level logged to standard error: debug, info, warning, error

# Files
data_path: dataset        # The folder that holds one folder for each dataset
encoding: utf-8           # The atomic files' text encoding
field_separator: "\t"     # Separates the columns of atomic files
seq_separator: " "        # Separates the values within a token_seq or float_seq field
USER_ID_FIELD: user_id    # The column of user ids
ITEM_ID_FIELD: item_id    # The column of item ids
TIME_FIELD: timestamp     # The column of times, as numbers or ISO dates. Null takes file order
RATING_FIELD: rating      # The column that rating_behaviors reads
BEHAVIOR_FIELD: behavior  # The column of behaviors, used if the file has it. Null ignores it
target_behavior: buy      # The behavior to predict. Null predicts every event
rating_behaviors: ~       # Behaviors made from ratings, as {dislike: "[1,3]", like: "(3,5]"}
load_col: ~               # {item: [...]} limits the item text columns. Needed columns always load
unload_col: ~             # {item: [...]} leaves item text columns out
benchmark_filename: ~     # [train, valid, test] uses files already split, in RecBole's layout

# Filters, in the order that they apply
rm_dup_inter: ~           # Keep only the first or the last event of each user and item
rm_dup_behavior: false    # Keep only the first event of each user, item and behavior
val_interval: ~           # Keep rows by value, as {rating: "[3,inf)", brand: [a, b]}
filter_inter_by_user_or_item: false  # Drop events whose user or item is not in .user or .item
user_inter_num_interval: ~   # Keep users by their number of events, as "[5,inf)"
item_inter_num_interval: ~   # Keep items likewise. The two repeat until both hold
item_target_num_interval: ~  # Keep items by their number of target events, in one pass
user_target_num_interval: "[5,inf)"  # With a target behavior, split only users with so many of it
rm_held_out_items: false  # Delete a user's auxiliary events on their held-out items

# The task
target_len: 1             # k, the number of future items to predict
MAX_ITEM_LIST_LENGTH: 50  # The window: how many of the latest events a model reads
topk: [5, 10, 20]         # The cut-offs K of the metrics
valid_metric: mndcg@10    # Drives early stopping and every choice, under the `all` ranking
eval_batch_size: 256      # The most histories ranked at once
