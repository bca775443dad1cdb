# The TDBSR paper's four ablations of our default, all at half its epochs.
dataset: jd
epochs: 2
models:
  - TDBSR
  - {model: TDBSR, name: Without HITM, settings: {use_hitm: false}}
  - {model: TDBSR, name: Without ABIP, settings: {use_abip: false}}
  - {model: TDBSR, name: Without IDEM, settings: {use_idem: false}}
  - {model: TDBSR, name: Without TEEM, settings: {use_teem: false}}
