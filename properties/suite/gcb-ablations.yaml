# What each part of the default GCB is worth. Read the valid_ columns of table.csv.
dataset: amazon-beauty
target_len: 2
models:
  - GCB
  - {model: GCB, name: RQ-VAE IDs, settings: {quantizer: rqvae}}
  - {model: GCB, name: Random IDs and vectors, settings: {item_vectors: random}}
  - {model: GCB, name: Co-occurrence vectors, settings: {item_vectors: cooccurrence}}
  - {model: GCB, name: No reranking, settings: {rerank: false}}
  - {model: GCB, name: Lists read off chains, settings: {step_lists: chains, chain_beams: 100}}
  - {model: GCB, name: No semantic IDs, settings: {use_codes: false}}
