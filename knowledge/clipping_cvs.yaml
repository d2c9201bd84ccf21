name: clipping_cvs
description: Clipping of the cystic duct and artery, with the CVS as a prior and as a safety rule.
sources:
  - Model-written. No clinician has reviewed it.

include: [clipping, cvs]

relations:
  cvs_precedes_clipping:
    description: The CVS should be achieved before either structure is clipped.
    kind: context
    members:
      prior: [cvs, cvs_two_structures, cvs_cystic_plate, cvs_hepatocystic_triangle]
      action: [clipper_clip_cystic_duct, clipper_clip_cystic_artery, clipper, clip]

# Here these mean "met so far". CVS labels stop where clipping starts, so going off would give the clipping away.
latch: [criterion, cvs]

rules:
  clipping_without_cvs:
    description: The cystic duct or artery is clipped although the CVS has not been achieved.
    when: [clipper_clip_cystic_duct, clipper_clip_cystic_artery]
    requires: cvs
