name: pituitary
description: Endoscopic transsphenoidal pituitary surgery, with its anatomy, steps and instruments.
sources:
  - "Steps and instruments: Das et al., PitVis-2023, Medical Image Analysis 2025."
  - The 15 structures, their neighbourhoods, all relations and the workflow come from general knowledge, not from a data set.
  - Model-written. No clinician has reviewed it.

concepts:
  anatomy:  # From the nose to the sella.
    - septum
    - inferior_turbinate
    - middle_turbinate
    - superior_turbinate
    - nasal_floor
    - choana
    - sphenoethmoidal_recess
    - sphenoid_ostium
    - rostrum
    - sphenoid_sinus
    - sella_floor
    - clival_recess
    - planum
    - {name: left_carotid, aliases: [left_carotid_prominence]}
    - {name: right_carotid, aliases: [right_carotid_prominence]}
  step:
    - nasal_corridor_creation
    - anterior_sphenoidotomy
    - septum_displacement
    - sphenoid_sinus_clearance
    - sellotomy
    - durotomy
    - tumour_excision
    - haemostasis
    - synthetic_graft_placement
    - fat_graft_placement
    - gasket_seal_construct
    - dural_sealant
    - nasal_packing
    - debris_clearance
  instrument:
    - bipolar_forceps
    - cottle
    - cup_forceps
    - dural_scissors
    - freer_elevator
    - haemostatic_foam
    - irrigation_syringe
    - kerrisons
    - micro_doppler
    - nasal_cutting_forceps
    - pituitary_rongeurs
    - retractable_knife
    - ring_curette
    - spatula_dissector
    - stealth_pointer
    - suction
    - surgical_drill
    - tissue_glue
    - {name: instrument, description: "Any instrument, for detectors that do not tell them apart.", aliases: [tool]}

kinds:
  step:
    exclusive: true
    order:
      - nasal_corridor_creation
      - anterior_sphenoidotomy
      - septum_displacement
      - sphenoid_sinus_clearance
      - sellotomy
      - durotomy
      - tumour_excision
      - haemostasis
      - synthetic_graft_placement
      - fat_graft_placement
      - gasket_seal_construct
      - dural_sealant
      - nasal_packing
      - debris_clearance

workflow:
  nasal_corridor_creation: {duration: 1-7 min}
  anterior_sphenoidotomy: {duration: 4-18 min}
  septum_displacement: {duration: 0.5-3 min}
  sphenoid_sinus_clearance: {duration: 6-25 min, repeatable: true}
  sellotomy: {duration: 4-20 min}
  durotomy: {duration: 2-9 min, requires: sellotomy}
  tumour_excision: {duration: 10-40 min, requires: durotomy, repeatable: true}
  haemostasis: {duration: 2-12 min, anytime: true, repeatable: true}
  synthetic_graft_placement: {duration: 1-7 min, optional: true, requires: tumour_excision}
  fat_graft_placement: {duration: 1-7 min, optional: true, requires: tumour_excision}
  gasket_seal_construct: {duration: 2-12 min, optional: true, requires: tumour_excision}
  dural_sealant: {duration: 1-4 min, optional: true, requires: durotomy}
  nasal_packing: {duration: 0.5-3 min, optional: true}
  debris_clearance: {duration: 1-5 min, optional: true, anytime: true}

relations:
  # Structures that lie together.
  lower_nasal_passage:
    kind: neighbourhood
    members: {neighbour: [nasal_floor, inferior_turbinate, septum, choana]}
  upper_nasal_passage:
    kind: neighbourhood
    members: {neighbour: [septum, middle_turbinate, superior_turbinate]}
  way_to_the_ostium:
    kind: neighbourhood
    members: {neighbour: [choana, superior_turbinate, sphenoethmoidal_recess, sphenoid_ostium]}
  sphenoid_face:
    kind: neighbourhood
    members: {neighbour: [sphenoid_ostium, rostrum, septum, sphenoid_sinus]}
  sinus_midline:
    kind: neighbourhood
    members: {neighbour: [sphenoid_sinus, planum, sella_floor, clival_recess]}
  beside_the_sella:
    kind: neighbourhood
    members: {neighbour: [sella_floor, left_carotid, right_carotid, clival_recess]}

  # What each step usually involves. These carry messages and have no labels.
  during_nasal_corridor_creation:
    kind: context
    members:
      step: nasal_corridor_creation
      instrument: [freer_elevator, nasal_cutting_forceps, suction]
      target: [inferior_turbinate, middle_turbinate, superior_turbinate]
  during_anterior_sphenoidotomy:
    kind: context
    members:
      step: anterior_sphenoidotomy
      instrument: [kerrisons, pituitary_rongeurs, suction]
      target: [sphenoid_ostium, sphenoethmoidal_recess, rostrum]
  during_septum_displacement:
    kind: context
    members:
      step: septum_displacement
      instrument: [cottle, freer_elevator, retractable_knife]
      target: [septum, rostrum]
  during_sphenoid_sinus_clearance:
    kind: context
    members:
      step: sphenoid_sinus_clearance
      instrument: [kerrisons, pituitary_rongeurs, surgical_drill, suction]
      target: [sphenoid_sinus, clival_recess]
  during_sellotomy:
    kind: context
    members:
      step: sellotomy
      instrument: [kerrisons, surgical_drill, stealth_pointer, spatula_dissector]
      target: [sella_floor]
  during_durotomy:
    kind: context
    members:
      step: durotomy
      instrument: [retractable_knife, dural_scissors, micro_doppler]
      target: [sella_floor]
  during_tumour_excision:
    kind: context
    members:
      step: tumour_excision
      instrument: [ring_curette, cup_forceps, pituitary_rongeurs, suction]
      target: [sella_floor]
  during_haemostasis:
    kind: context
    members:
      step: haemostasis
      instrument: [haemostatic_foam, bipolar_forceps, irrigation_syringe, suction]
      target: [sella_floor, sphenoid_sinus]
  during_synthetic_graft_placement:
    kind: context
    members:
      step: synthetic_graft_placement
      instrument: [cup_forceps, spatula_dissector]
      target: [sella_floor]
  during_fat_graft_placement:
    kind: context
    members:
      step: fat_graft_placement
      instrument: [cup_forceps, pituitary_rongeurs]
      target: [sella_floor]
  during_gasket_seal_construct:
    kind: context
    members:
      step: gasket_seal_construct
      instrument: [spatula_dissector, cup_forceps]
      target: [sella_floor, planum]
  during_dural_sealant:
    kind: context
    members:
      step: dural_sealant
      instrument: [tissue_glue]
      target: [sella_floor]
  during_nasal_packing:
    kind: context
    members:
      step: nasal_packing
      instrument: [freer_elevator, pituitary_rongeurs]
      target: [middle_turbinate, septum]
  during_debris_clearance:
    kind: context
    members:
      step: debris_clearance
      instrument: [suction]
      target: [choana, nasal_floor]

  # An instrument of any type is over a structure. Boxes alone label these.
  at_septum:
    kind: contact
    derive: overlap
    members:
      target: septum
      instrument: &any [
        instrument, bipolar_forceps, cottle, cup_forceps, dural_scissors, freer_elevator, haemostatic_foam,
        irrigation_syringe, kerrisons, micro_doppler, nasal_cutting_forceps, pituitary_rongeurs, retractable_knife,
        ring_curette, spatula_dissector, stealth_pointer, suction, surgical_drill, tissue_glue]
  at_inferior_turbinate: {kind: contact, derive: overlap, members: {target: inferior_turbinate, instrument: *any}}
  at_middle_turbinate: {kind: contact, derive: overlap, members: {target: middle_turbinate, instrument: *any}}
  at_superior_turbinate: {kind: contact, derive: overlap, members: {target: superior_turbinate, instrument: *any}}
  at_nasal_floor: {kind: contact, derive: overlap, members: {target: nasal_floor, instrument: *any}}
  at_choana: {kind: contact, derive: overlap, members: {target: choana, instrument: *any}}
  at_sphenoethmoidal_recess: {kind: contact, derive: overlap, members: {target: sphenoethmoidal_recess, instrument: *any}}
  at_sphenoid_ostium: {kind: contact, derive: overlap, members: {target: sphenoid_ostium, instrument: *any}}
  at_rostrum: {kind: contact, derive: overlap, members: {target: rostrum, instrument: *any}}
  at_sphenoid_sinus: {kind: contact, derive: overlap, members: {target: sphenoid_sinus, instrument: *any}}
  at_sella_floor: {kind: contact, derive: overlap, members: {target: sella_floor, instrument: *any}}
  at_clival_recess: {kind: contact, derive: overlap, members: {target: clival_recess, instrument: *any}}
  at_planum: {kind: contact, derive: overlap, members: {target: planum, instrument: *any}}
  at_left_carotid: {kind: contact, derive: overlap, members: {target: left_carotid, instrument: *any}}
  at_right_carotid: {kind: contact, derive: overlap, members: {target: right_carotid, instrument: *any}}

rules:
  instrument_at_carotid:
    description: An instrument is over a carotid prominence.
    when: [at_left_carotid, at_right_carotid]
