# TDBSR on jd, beside the paper's model and the baselines. Budgets are cut to suit two CPU cores.
dataset: jd
models:
  - TDBSR
  - model: TDBSR:paper
    settings: &short {epochs: 6, learning_rate: 0.008, decay_share: 0.6, weight_decay: 0}
  - {model: "TDBSR:bmlp", settings: *short}
  - Recency
  - {model: SASRec, settings: {epochs: 12}}
  - {model: RepeatNet, settings: {epochs: 2, learning_rate: 0.005, train_batch_size: 64, history_events: all, MAX_ITEM_LIST_LENGTH: 20}}
