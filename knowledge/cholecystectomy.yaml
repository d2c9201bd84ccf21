name: cholecystectomy
description: Laparoscopic cholecystectomy with its triplets, phases, the CVS and the clipping safety rule.
sources:
  - "Phases: Twinanda et al., EndoNet, IEEE TMI 2017 (Cholec80)."
  - Requirements and durations are estimates from general knowledge.
  - Model-written. No clinician has reviewed it.

include: [cholect50, clipping_cvs]

concepts:
  phase:
    - preparation
    - {name: calot_triangle_dissection, aliases: [carlot_triangle_dissection]}
    - {name: clipping_cutting, aliases: [clipping_and_cutting]}
    - gallbladder_dissection
    - gallbladder_packaging
    - {name: cleaning_coagulation, aliases: [cleaning_and_coagulation]}
    - {name: gallbladder_retraction, aliases: [gallbladder_extraction]}

kinds:
  phase:
    exclusive: true
    order:
      - preparation
      - calot_triangle_dissection
      - clipping_cutting
      - gallbladder_dissection
      - gallbladder_packaging
      - cleaning_coagulation
      - gallbladder_retraction

workflow:
  preparation: {duration: 0.5-5 min}
  calot_triangle_dissection: {duration: 6-30 min}
  clipping_cutting: {duration: 1.5-6 min, requires: calot_triangle_dissection}
  gallbladder_dissection: {duration: 5-28 min, requires: clipping_cutting}
  gallbladder_packaging: {duration: 1-3 min, requires: gallbladder_dissection}
  cleaning_coagulation: {duration: 1-7 min, optional: true}
  gallbladder_retraction: {duration: 0.5-3 min, requires: gallbladder_packaging}

relations:  # What each phase usually involves. These carry messages and have no labels.
  exposing_the_triangle:
    kind: context
    members: {phase: calot_triangle_dissection, instrument: [grasper, hook], target: [cystic_duct, cystic_artery]}
  dividing_duct_and_artery:
    kind: context
    members: {phase: clipping_cutting, instrument: [clipper, scissors], target: [cystic_duct, cystic_artery]}
  freeing_the_gallbladder:
    kind: context
    members: {phase: gallbladder_dissection, instrument: [grasper, hook], target: [gallbladder, cystic_plate]}
  bagging_the_gallbladder:
    kind: context
    members: {phase: [gallbladder_packaging, gallbladder_retraction], instrument: grasper, target: specimen_bag}
  cleaning_the_liver_bed:
    kind: context
    members: {phase: cleaning_coagulation, instrument: [bipolar, irrigator], target: [liver, fluid]}
