name: cataract
description: Cataract surgery by phacoemulsification, with its 10 phases, instruments and anatomy.
sources:
  - "Phases: Schoeffmann et al., Cataract-101, ACM MMSys 2018."
  - Instruments, anatomy and durations are estimates from general knowledge. No data set has tested them.
  - Model-written. No clinician has reviewed it.

concepts:
  phase:  # In the order of Cataract-101's IDs.
    - incision
    - {name: viscous_agent_injection, aliases: [viscoelastic, viscoelasticum]}
    - {name: rhexis, aliases: [capsulorhexis, capsulorrhexis]}
    - hydrodissection
    - {name: phacoemulsification, aliases: [phacoemulsificiation, phaco]}
    - {name: irrigation_and_aspiration, aliases: [irrigation_aspiration]}
    - capsule_polishing
    - {name: lens_implant_setting_up, aliases: [lens_implantation]}
    - {name: viscous_agent_removal, aliases: [viscoelastic_suction]}
    - {name: tonifying_and_antibiotics, aliases: [tonifying_antibiotics]}
  instrument:
    - keratome
    - cannula
    - cystotome
    - capsulorhexis_forceps
    - phaco_handpiece
    - chopper
    - irrigation_aspiration_handpiece
    - lens_injector
  anatomy: [cornea, anterior_chamber, capsule, nucleus, cortex]

kinds:
  phase:
    exclusive: true
    order:
      - incision
      - viscous_agent_injection
      - rhexis
      - hydrodissection
      - phacoemulsification
      - irrigation_and_aspiration
      - capsule_polishing
      - lens_implant_setting_up
      - viscous_agent_removal
      - tonifying_and_antibiotics

workflow:
  incision: {duration: 10-35 s, involves: [keratome, cornea]}
  viscous_agent_injection:
    description: Before the rhexis, and again before the lens.
    repeatable: true
    duration: 15-50 s
    involves: [cannula, anterior_chamber]
  rhexis: {duration: 25-80 s, involves: [cystotome, capsulorhexis_forceps, capsule]}
  hydrodissection: {duration: 15-55 s, requires: rhexis, involves: [cannula, cortex]}
  phacoemulsification: {duration: 1.2-4.5 min, requires: rhexis, involves: [phaco_handpiece, chopper, nucleus]}
  irrigation_and_aspiration:
    repeatable: true
    duration: 30-120 s
    involves: [irrigation_aspiration_handpiece, cortex]
  capsule_polishing: {optional: true, duration: 8-35 s, involves: [cannula, capsule]}
  lens_implant_setting_up: {duration: 15-50 s, requires: phacoemulsification, involves: [lens_injector, capsule]}
  viscous_agent_removal:
    duration: 25-85 s
    requires: lens_implant_setting_up
    involves: [irrigation_aspiration_handpiece, anterior_chamber]
  tonifying_and_antibiotics: {duration: 20-75 s, involves: [cannula, cornea]}
