name: carotid_injury
description: Controlling a carotid injury through the nose, as in the SOCAL cadaver trials.
sources:
  - "Class names: SOCAL, Kugener et al., JAMA Network Open 2022."
  - Model-written. No clinician has reviewed it.

concepts:
  instrument: [suction, grasper]
  material: [cottonoid, string, muscle]

relations:
  press_cottonoid: {instrument: [suction, grasper], material: [cottonoid, string]}
  place_muscle: {instrument: [suction, grasper], material: muscle}
