format: 2
name: stored
concepts:
  phase: [access, repair]
  step: [exposure, suturing, gluing]
  instrument: [grasper]
  anatomy: [dura]
relations:
  hold_dura:
    members:
      instrument: [grasper]
      target: [dura]
kinds:
  phase:
    exclusive: true
    order: [access, repair]
  step: {exclusive: true}
  instrument: {}
  anatomy: {}
rules:
  early_hold:
    when: [hold_dura]
    requires: [exposure]
workflow:
  access:
    steps: [exposure]
    duration: 5-15 s
  repair:
    steps: [suturing]
    duration: 20 s (10-30)
  suturing:
    repeatable: true
    requires: [exposure]
    involves: [grasper]
  gluing: {instead_of: suturing}
