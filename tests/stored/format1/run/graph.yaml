format: 1
name: dural_repair
concepts:
  instrument: [needle_driver, grasper]
  verb: [grasp, suture]
  anatomy: [durotomy]
relations:
  close_dura:
    members:
      instrument: [needle_driver]
      verb: [suture]
      target: [durotomy]
  hold_dura:
    members:
      instrument: [grasper, needle_driver]
      target: [durotomy]
kinds:
  instrument: {}
  verb: {}
  anatomy: {}
