format: 1
name: repair
concepts:
  instrument: [driver, grasper]
  anatomy: [dura]
  phase: [inspect, close]
  check: [edges_seen]
relations:
  suture:
    members:
      instrument: [driver]
      target: [dura]
  hold:
    members:
      instrument: [grasper]
      target: [dura]
  safe_view:
    members:
      check: [edges_seen]
    derive: all
kinds:
  instrument: {}
  anatomy: {}
  phase:
    exclusive: true
    order: [inspect, close]
  check: {}
rules:
  blind_suture:
    when: [suture]
    requires: [safe_view]
latch: [safe_view]
