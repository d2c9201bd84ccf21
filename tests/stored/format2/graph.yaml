format: 2
name: stored
concepts:
  phase: [access, repair]
  step: [exposure, suturing, gluing]
  instrument: [grasper]
  anatomy: [dura]
kinds:
  phase: {exclusive: true, order: [access, repair]}
  step: {exclusive: true}
relations:
  hold_dura: {instrument: grasper, target: dura}
workflow:
  access: {steps: [exposure], duration: 5-15 s}
  repair: {steps: [suturing], duration: 20 s (10-30)}
  suturing: {requires: [exposure], involves: [grasper], repeatable: true}
  gluing: {instead_of: suturing}
rules:
  early_hold: {when: hold_dura, requires: exposure}
