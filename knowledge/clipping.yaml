name: clipping
description: Clipping of the cystic duct and artery, without the CVS prior.
sources:
  - "Clipping graphs: the text of Hypergraph-Transformer (HGT) for Interactive Event Prediction, section V-C."
  - Model-written. No clinician has reviewed it.

include:
  - {graph: cholect50, only: [clipper_clip_cystic_duct, clipper_clip_cystic_artery]}
