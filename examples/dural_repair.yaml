name: dural_repair
description: Closing a spinal durotomy, as in the SOSpine cadaver trials.
sources:
  - "Class names: SOSpine, USC Neurosurgery (CC BY 4.0)."
  - Model-written. No clinician has reviewed it.

concepts:
  instrument: [needle_driver, grasper]
  accessory: [needle, nerve_hook]  # Seen by the model; only the kind "instrument" has its motion forecast.
  anatomy: [durotomy]

relations:
  close_dura: {instrument: needle_driver, holds: needle, target: durotomy}
  hold_dura: {instrument: [grasper, nerve_hook], target: durotomy}
  pass_needle: {instrument: [needle_driver, grasper], holds: needle}
