# The rows of the GCB paper's Table 1 that can run here. Add GCB:paper if you have a GPU.
dataset: [amazon-beauty, amazon-cell-phones-accessories]
target_len: [1, 2, 3]
models:
  - {model: GCB, tuning: "about 20 trials on Beauty at k=1, and a search of the reranker's terms"}
  - {model: SASRec, tuning: "3 trials on Beauty at k=1"}
  - {model: FPMC, tuning: "3 trials on Beauty at k=1"}
  - {model: BERT4Rec, tuning: "3 trials on Beauty at k=1"}
  - Popularity
