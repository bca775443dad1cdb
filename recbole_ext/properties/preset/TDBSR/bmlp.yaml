# BMLP, the model that TDBSR extends: the paper's model without TEEM, the mask and IDEM.
preset: paper
use_teem: false
use_mask: false
use_idem: false
