name: cvs
description: The Critical View of Safety (CVS) in cholecystectomy, as three criteria and the relation that joins them.
sources:
  - "CVS criteria: as labelled in Cholec80-CVS (Ríos et al., Scientific Data 2023), after Strasberg."
  - Model-written. No clinician has reviewed it.

concepts:
  criterion:
    - {name: cvs_two_structures, description: Two and only two structures enter the gallbladder.}
    - {name: cvs_cystic_plate, description: The lower gallbladder is separated from the cystic plate.}
    - {name: cvs_hepatocystic_triangle, description: The hepatocystic triangle is cleared of fat and fibrous tissue.}

kinds:
  criterion: {derive: false}  # A criterion can be met while the CVS is not.

relations:
  cvs:
    description: The Critical View of Safety is achieved.
    aliases: [cvs_achieved]
    kind: cvs
    derive: all
    members: {criterion: [cvs_two_structures, cvs_cystic_plate, cvs_hepatocystic_triangle]}

aliases:
  cholec80-cvs:
    two_structures: cvs_two_structures
    cystic_plate: cvs_cystic_plate
    hepatocystic_triangle: cvs_hepatocystic_triangle
  endoscapes:
    c1: cvs_two_structures
    c2: cvs_hepatocystic_triangle
    c3: cvs_cystic_plate
